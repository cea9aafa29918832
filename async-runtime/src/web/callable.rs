//! What `#[async_task(web)]` adds to a call.

use super::interceptor::InterceptorChain;
use super::{Exchange, Form, WebTask};
use crate::context::{Function, find_route};
use crate::task::TaskHandle;

/// One request to an annotated handler. It is not part of the public API.
#[derive(Debug)]
pub struct Callable(Exchange);

impl Callable {
    /// Creates a request to `function`.
    #[track_caller]
    pub fn new(function: &'static Function) -> Self {
        Self(Exchange::new(Form::Callable, Some(find_route(function))))
    }

    /// Returns the interceptors that wrap the function's body.
    pub fn get_interceptors(&self) -> InterceptorChain {
        InterceptorChain::new(&self.0)
    }

    /// Returns a task that resolves to the result of `call`.
    pub fn into_task<T: Send + 'static>(self, call: TaskHandle<T>) -> WebTask<T> {
        let has_own_timeout =
            self.0.route.as_ref().is_some_and(|route| route.policy.timeout.is_some());
        let task = WebTask::from_handle(self.0, call, Ok);
        if has_own_timeout { task.no_timeout() } else { task }
    }
}

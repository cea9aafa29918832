//! The `web` option: the call runs inside the interceptors, and produces a response.

use syn::{ReturnType, Type};

use super::wrapper::Wrapper;
use crate::emit::{Runtime, generated};

/// Makes the function return a `WebTask`, whose output both frameworks accept as a response.
pub(super) fn adapt_wrapper(wrapper: &mut Wrapper, is_async: bool, runtime: &Runtime) {
    let (root, submit) = (runtime.root(), &wrapper.submit);
    let run_method = if is_async { generated!(run_future) } else { generated!(run_blocking) };
    wrapper.submit = generated! {
        let request = #root::web::Callable::new(function);
        let interceptors = request.get_interceptors();
        let body = move || interceptors.#run_method(body);
        request.into_task({ #submit })
    };

    if let ReturnType::Type(_, output) = &mut wrapper.function.sig.output
        && let Type::Path(handle) = &**output
        && let Some(value) = handle.path.segments.last().map(|segment| &segment.arguments)
    {
        **output = syn::parse_quote!(#root::web::WebTask #value);
    }
}

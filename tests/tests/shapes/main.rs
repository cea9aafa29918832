//! Every shape of function that the attributes accept, run on one shared runtime.
//!
//! This is also the test that generated code passes strict lints in a user's crate, when it is
//! built by `cargo clippy`.
#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic, unused_qualifications)]

mod arguments;
mod attribute_order;
mod borrows;
mod failures;
mod generics;
mod hygiene;
mod jobs;
mod methods;
mod results;
mod tests;

use std::sync::Once;

use springtide::{Pool, Runtime, TaskHandle};

#[springtide::executor("named")]
fn named_pool() -> Pool {
    Pool::new().thread_name_prefix("named-")
}

/// Starts the runtime, which then runs until the process exits.
fn start_runtime() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let runtime =
            Runtime::builder().state(jobs::Greeting("hello")).state(jobs::Cache { size: 7 });
        std::mem::forget(runtime.start().unwrap());
    });
}

/// Makes a call and waits for its result.
fn call_and_join<T: Send + 'static>(call: impl FnOnce() -> TaskHandle<T>) -> T {
    start_runtime();
    call().join().unwrap()
}

fn get_thread_name() -> String {
    std::thread::current().name().unwrap_or_default().to_owned()
}

/// Some lints look only at exported functions.
pub mod public {
    /// Doubles a number.
    #[springtide::async_task]
    pub fn double(number: u32) -> u32 {
        number * 2
    }

    #[test]
    fn public_function_needs_no_extra_attributes() {
        assert_eq!(crate::call_and_join(|| double(2)), 4);
    }
}

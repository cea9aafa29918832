//! Generated code relies on no name that the user could have shadowed.
#![no_implicit_prelude]
#![forbid(unsafe_code)]
#![deny(warnings)]

#[::springtide::executor("mail")]
fn mail() -> ::springtide::Pool {
    ::springtide::Pool::new()
}

#[::springtide::async_task("mail", retry = 1)]
async fn first<T>(value: T, _text: &str, _maybe: ::std::option::Option<&str>) -> T {
    value
}

#[::springtide::scheduled(initial_delay = "1d")]
async fn later(_run: ::springtide::Run) {}

#[::springtide::main]
async fn main() {
    ::std::assert_eq!(first(1, "", ::std::option::Option::None).await.unwrap(), 1);
}

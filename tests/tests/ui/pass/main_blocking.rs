use std::process::ExitCode;

use springtide::{Pool, async_task};

#[springtide::executor]
fn mail() -> Pool {
    Pool::new()
}

#[async_task("mail")]
fn get_thread_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

#[springtide::main]
fn main() -> ExitCode {
    if get_thread_name().join().unwrap().starts_with("mail-") {
        return ExitCode::SUCCESS;
    }
    ExitCode::FAILURE
}

//! A service with a blocking `main` that never returns, for the tests of signals.

#[springtide::async_task]
async fn finish_late() {
    springtide::Handle::current().unwrap().shutting_down().await;
    println!("finished");
}

#[springtide::async_task]
async fn never_finish() {
    std::future::pending::<()>().await;
}

#[springtide::main]
fn main() {
    finish_late();
    if std::env::args().any(|argument| argument == "stuck") {
        never_finish();
    }
    println!("ready");
    loop {
        std::thread::park();
    }
}

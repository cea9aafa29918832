//! A service for the tests of signals. Its argument selects the behaviour.

use std::time::Duration;

use springtide::{CancelToken, Handle, Pool, Runtime, TaskHandle, async_task};

#[async_task("mail")]
fn send(number: u32) {
    // Nothing is sent before the signal, so the queue is full when it arrives.
    while !Handle::current().is_some_and(|runtime| runtime.is_shutting_down()) {
        CancelToken::current().sleep(Duration::from_millis(1));
    }
    println!("sent {number}");
}

#[async_task]
fn stuck_export() {
    println!("ready");
    loop {
        std::thread::park();
    }
}

#[async_task]
fn fail(number: u32) -> Result<(), String> {
    Err(format!("failure\n{number}"))
}

/// Submits more calls than the default pool accepts, while none of them can finish.
fn overload_default_pool() {
    #[async_task]
    fn wait_for_shutdown() {
        while !Handle::current().is_some_and(|runtime| runtime.is_shutting_down()) {
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    let rejected = (0..1_100_000).map(|_| wait_for_shutdown()).filter(TaskHandle::is_finished);
    let errors = rejected.map(|call| call.join().unwrap_err());
    println!("{} rejected", errors.filter(springtide::TaskError::is_rejected).count());
}

/// Makes calls with 64 KiB of arguments, none of which finishes, and prints the first rejection.
fn submit_until_rejected(call: fn() -> TaskHandle<()>) -> ! {
    let rejected = std::iter::repeat_with(call).find(TaskHandle::is_finished).unwrap();
    println!("{}", rejected.join().unwrap_err());
    std::process::exit(0)
}

#[async_task]
fn retain_payload_blocking(_payload: Vec<u8>) {
    loop {
        std::thread::park();
    }
}

#[async_task]
async fn retain_payload<T: Send + 'static>(_payload: T) {
    std::future::pending::<()>().await;
}

#[async_task]
async fn parse_report() {
    loop {
        std::thread::park();
    }
}

/// With a grace period of 1 s, this would finish only during a second one.
#[async_task]
async fn finish_after_grace_period(signal: impl Future<Output = ()>) {
    signal.await;
    tokio::time::sleep(Duration::from_millis(1900)).await;
}

#[springtide::main(runtime = Runtime::builder().executor("mail", Pool::new().max_size(1).queue_capacity(99)))]
async fn main() {
    let behaviour = std::env::args().nth(1).unwrap_or_default();
    let signal = (behaviour == "graceful").then(springtide::shutdown_signal);
    match &*behaviour {
        "many-failures" => return (0..1000).for_each(|number| drop(fail(number))),
        "overload" => return overload_default_pool(),
        "large-fn" => submit_until_rejected(|| retain_payload_blocking(vec![1; 64 << 10])),
        "large-async" => submit_until_rejected(|| retain_payload(vec![1_u8; 64 << 10])),
        #[expect(clippy::large_stack_arrays, reason = "the argument must be stored inline")]
        "large-inline" => submit_until_rejected(|| retain_payload([1_u8; 64 << 10])),
        "blocking-async" => drop(parse_report()),
        "ignores-signal" => {
            tokio::spawn(springtide::shutdown_signal());
            println!("ready");
        }
        "late-call" => {
            drop(finish_after_grace_period(springtide::shutdown_signal()));
            println!("ready");
        }
        "stuck" => drop(stuck_export()),
        _ => {
            (0..100).for_each(|number| drop(send(number)));
            println!("ready");
        }
    }
    if let Some(signal) = signal {
        signal.await;
        return println!("stopped gracefully: {:?}", fail(0).await.is_ok());
    }
    let shutdown_started = Handle::current().unwrap().shutting_down();
    tokio::spawn(async {
        shutdown_started.await;
        println!("draining");
    });
    std::future::pending::<()>().await;
}

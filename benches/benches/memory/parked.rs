//! The heap memory of a parked web request, without its connection: the future, its key, its
//! callbacks, its timer and its entries in the map and the runtime.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use springtide::web::Waiters;
use springtide_benches::Options;
use tokio::task::coop::unconstrained;

use crate::{count_allocated_bytes, print_result, run_in_application};

const REQUEST_COUNT: usize = 10_000;
const MAX_BYTES: usize = 512;
const TIMEOUT: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Published,
    Disconnected,
    TimedOut,
}

pub(crate) fn measure_all(options: &Options) {
    let rows = [
        ("parked-published", "that get a value", Outcome::Published),
        ("parked-disconnected", "whose clients disconnect", Outcome::Disconnected),
        ("parked-timeout", "that time out, with callbacks", Outcome::TimedOut),
    ];
    for (name, description, outcome) in rows.into_iter().filter(|row| options.select_row(row.0)) {
        let (bytes_each, retained_bytes) = run_in_application(|_, tokio| {
            let waiters = Waiters::new();
            // tokio's cooperative budget would stop most requests from registering their timers.
            let measure = || tokio.block_on(unconstrained(park_requests(&waiters, outcome)));
            // The first pass makes the allocations that happen once per runtime.
            measure();
            measure()
        });
        print_result(
            name,
            &format!("10,000 parked requests {description}: bytes each; bytes retained afterwards"),
            &format!("{bytes_each} B; {retained_bytes} B"),
            &format!("{MAX_BYTES} B; 0 B"),
            bytes_each <= MAX_BYTES && retained_bytes == 0,
        );
    }
}

/// Returns the bytes per parked request, and the bytes still allocated once all have completed.
async fn park_requests(waiters: &Waiters<String, String>, outcome: Outcome) -> (usize, usize) {
    let initial_bytes = count_allocated_bytes();
    let count_new_bytes = || count_allocated_bytes().saturating_sub(initial_bytes);

    let mut requests = Vec::with_capacity(REQUEST_COUNT);
    for index in 0..REQUEST_COUNT {
        let mut request = waiters.wait(index.to_string());
        if outcome == Outcome::TimedOut {
            request = request.timeout(TIMEOUT).on_timeout(String::new).on_completion(|| ());
        }
        assert!(Pin::new(&mut request).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        requests.push(request);
    }
    let bytes_each = count_new_bytes().div_ceil(REQUEST_COUNT);
    assert_eq!(waiters.len(), REQUEST_COUNT);

    for (index, request) in requests.into_iter().enumerate() {
        match outcome {
            Outcome::Published => {
                let key = index.to_string();
                assert_eq!(waiters.publish(&key, key.clone()), 1);
                assert_eq!(request.await.unwrap(), key);
            }
            Outcome::Disconnected => drop(request),
            Outcome::TimedOut => assert_eq!(request.await.unwrap(), ""),
        }
    }
    assert!(waiters.is_empty());
    (bytes_each, count_new_bytes())
}

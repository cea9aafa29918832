//! A burst of requests from a server thread that never yields.

use springtide::testing::TestRuntime;
use springtide::{Builder, Pool, async_task};
use springtide_tests::{Log, builder};

#[async_task(web)]
fn blocking(log: Log<usize>, number: usize) {
    log.push(number);
}

#[async_task(web)]
async fn asynchronous(log: Log<usize>, number: usize) {
    log.push(number);
}

fn build_single_thread_runtime() -> Builder {
    builder().executor("default", Pool::new().max_size(1))
}

#[springtide::test(clock = "real", runtime = build_single_thread_runtime())]
async fn starts_unpolled_request_when_server_never_yields(_: TestRuntime) {
    for handler in [blocking, asynchronous] {
        let log = Log::default();
        for first in (0..2000).step_by(10) {
            let _requests: Vec<_> = (first..first + 10).map(|n| handler(log.clone(), n)).collect();
            log.wait_for_len_blocking(first + 10);
        }
        assert_eq!(log.items(), (0..2000).collect::<Vec<_>>());
    }
}

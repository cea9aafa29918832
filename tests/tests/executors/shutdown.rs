//! The order of a shutdown.

use std::future::pending;
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::trigger::FixedRate;
use springtide::{CancelToken, Handle, Pool, ScheduleError, async_task};
use springtide_tests::{Log, builder};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

#[async_task("a")]
async fn ping(remaining_hops: u32, hops: Log<u32>) {
    sleep(SECOND).await;
    hops.push(remaining_hops);
    if remaining_hops > 0 {
        pong(remaining_hops - 1, hops);
    }
}

#[async_task("b")]
fn pong(remaining_hops: u32, hops: Log<u32>) {
    ping(remaining_hops, hops);
}

fn configure_two_pools() -> springtide::Builder {
    builder().executor("a", Pool::new().max_size(1)).executor("b", Pool::new().max_size(1))
}

#[springtide::test(runtime = configure_two_pools())]
async fn queued_and_follow_up_calls_finish(test: TestRuntime) {
    let hops = Log::default();
    for _ in 0..4 {
        ping(4, hops.clone());
    }
    assert!(test.shutdown().await.is_clean());
    assert_eq!(hops.items().len(), 20);
    assert!(ping(0, hops).await.unwrap_err().is_shutdown());
}

#[springtide::test(runtime = configure_two_pools())]
async fn begin_shutdown_stops_jobs_and_accepts_calls(test: TestRuntime) {
    let job = test.scheduler().schedule("tick", FixedRate::new(SECOND), |_| async {}).unwrap();
    test.advance(2 * SECOND).await;
    let signal = springtide::shutdown_signal();
    test.begin_shutdown();
    signal.await;

    ping(0, Log::default()).await.unwrap();
    test.advance(5 * SECOND).await;
    assert_eq!((job.snapshot().runs, job.next_run()), (3, None));
    assert_eq!(job.run_now(), Err(ScheduleError::ShuttingDown));
}

#[springtide::test(runtime = configure_two_pools())]
async fn aborts_and_reports_calls_only_after_grace_period(test: TestRuntime) {
    let a = test.executor("a").unwrap();
    let running = a.with_function_name("running").spawn(pending::<()>());
    let queued = a.with_function_name("queued").spawn_blocking(|| ());
    let signalled_at = Log::default();
    let log = signalled_at.clone();
    let export = move |_| {
        let runtime = Handle::current().unwrap();
        CancelToken::current().sleep(Duration::from_hours(1));
        log.push(runtime.now());
    };
    test.scheduler().schedule_blocking("export", FixedRate::new(SECOND), export).unwrap();
    test.settle().await;

    let start_time = test.now();
    let report = test.shutdown().await;
    let mut aborted: Vec<_> =
        report.cut_off().iter().map(|call| (call.function(), call.was_running())).collect();
    aborted.sort_unstable();
    assert_eq!(aborted, [("export", true), ("queued", false), ("running", true)]);
    assert!(running.await.unwrap_err().is_shutdown() && queued.await.unwrap_err().is_shutdown());
    assert!(signalled_at.wait_for_len_blocking(1)[0] >= start_time + 25 * SECOND);
}

#[springtide::test(runtime = configure_two_pools())]
async fn idle_runtime_stops_immediately(test: TestRuntime) {
    ping(1, Log::default());
    test.advance(10 * SECOND).await;
    assert_eq!(test.shutdown().await.elapsed(), Duration::ZERO);
}

#[springtide::test(clock = "real", runtime = configure_two_pools())]
async fn socket_from_one_pool_works_until_all_pools_drain(test: TestRuntime) {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let mut stream =
        test.executor("a").unwrap().spawn(TcpStream::connect(address)).await.unwrap().unwrap();
    let reader = test.executor("b").unwrap().spawn(async move { stream.read_u8().await });
    let writer = async {
        test.shutting_down().await;
        listener.accept().await.unwrap().0.write_u8(7).await.unwrap();
    };
    let (report, ()) = tokio::join!(test.shutdown(), writer);
    assert!(report.is_clean());
    assert_eq!(reader.await.unwrap().unwrap(), 7);
}

//! The manual and the real clock.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::trigger::FixedRate;
use springtide::{CancelToken, Run};
use springtide_tests::Log;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);

/// A round trip to a thread that is slow to respond, under a timeout that a jump would end.
async fn query_server() -> u8 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        std::thread::sleep(Duration::from_millis(5));
        std::io::copy(&mut stream.try_clone().unwrap(), &mut stream).unwrap();
    });
    let query = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_u8(7).await?;
        stream.read_u8().await
    };
    timeout(30 * SECOND, query).await.unwrap().unwrap()
}

#[springtide::test(clock = "manual", start = "2027-01-01T00:00:00Z")]
async fn manual_clock_stands_still_during_io(test: TestRuntime) {
    assert_eq!(query_server().await, 7);
    assert_eq!(test.now().to_string(), "2027-01-01T00:00:00Z");
    test.advance(MINUTE).await;
    assert_eq!(query_server().await, 7);
    assert_eq!(test.now().to_string(), "2027-01-01T00:01:00Z");
}

#[springtide::test(clock = "manual")]
async fn advance_waits_for_io_of_each_run(test: TestRuntime) {
    let (start, offsets) = (test.now(), Log::default());
    let (log, runtime) = (offsets.clone(), test.clone());
    let body = move |_: Run| {
        let (log, runtime) = (log.clone(), runtime.clone());
        async move {
            query_server().await;
            log.push(runtime.now().duration_since(start).as_secs());
        }
    };
    test.scheduler().schedule("poll", FixedRate::new(MINUTE), body).unwrap();
    test.advance(3 * MINUTE).await;
    assert_eq!(offsets.items(), [0, 60, 120, 180]);
}

#[springtide::test(clock = "manual")]
async fn manual_clock_moves_timers_only_in_advance_and_shutdown(test: TestRuntime) {
    let pool = test.executor("default").unwrap();
    let calls = [
        pool.spawn(async { sleep(10 * SECOND).await }),
        pool.spawn_blocking(|| _ = CancelToken::current().sleep(10 * SECOND)),
        pool.spawn(async { sleep(20 * SECOND).await }),
    ];
    let list_finished = || calls.each_ref().map(springtide::TaskHandle::is_finished);
    test.advance(9 * SECOND).await;
    assert_eq!(list_finished(), [false; 3]);
    test.advance(SECOND).await;
    assert_eq!(list_finished(), [true, true, false]);
    assert!(test.shutdown().await.is_clean());
}

#[springtide::test(clock = "real")]
async fn settle_waits_for_calls_and_their_children_on_real_clock(test: TestRuntime) {
    let (pool, results) = (test.executor("default").unwrap(), Log::default());
    let (own, log) = (pool.clone(), results.clone());
    pool.spawn_blocking(move || {
        own.spawn(query_server()).on_complete(move |result| log.push(result.clone().unwrap()));
    });
    test.settle().await;
    assert_eq!(results.items(), [7]);
}

#[springtide::test(clock = "real")]
async fn settle_returns_beside_a_call_that_never_ends(test: TestRuntime) {
    let call = test.executor("default").unwrap().spawn(async {
        loop {
            sleep(Duration::from_millis(1)).await;
        }
    });
    test.settle().await;
    assert!(call.cancel());
}

#[springtide::test(clock = "real")]
#[should_panic(expected = "use `clock = \"manual\"`")]
async fn advance_on_real_clock_names_the_fix(test: TestRuntime) {
    test.advance(SECOND).await;
}

#[springtide::test]
#[should_panic(expected = "within the years 1677 to 2262")]
async fn rejects_wall_clock_step_beyond_range(test: TestRuntime) {
    test.step_wall_clock(springtide::jiff::SignedDuration::from_hours(280 * 365 * 24)).await;
}

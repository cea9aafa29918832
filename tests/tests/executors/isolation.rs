//! A call inherits nothing from the previous call of its worker.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{CancelToken, Failure, async_task};
use springtide_tests::{Log, builder, get_failures};

const SECOND: Duration = Duration::from_secs(1);

#[async_task(timeout = "10s")]
async fn sleep_for(
    duration: Duration,
    tokens: Option<Log<CancelToken>>,
) -> Result<Duration, &'static str> {
    tokens.inspect(|tokens| tokens.push(CancelToken::current()));
    tokio::time::sleep(duration).await;
    if duration.is_zero() { Err("zero duration") } else { Ok(duration) }
}

#[async_task]
fn echo<T: Send + 'static>(value: T) -> T {
    value
}

#[springtide::test(runtime = builder())]
async fn outcome_is_independent_of_previous_call(test: TestRuntime) {
    let (mut random, mut unobserved_lines) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..200 {
        match random.u8(..5) {
            0 => assert_eq!(sleep_for(9 * SECOND, None).await.unwrap(), Ok(9 * SECOND)),
            1 => assert!(sleep_for(11 * SECOND, None).await.unwrap_err().is_timeout()),
            2 => {
                let call = sleep_for(SECOND, None);
                assert!(call.cancel() && call.await.unwrap_err().is_cancelled());
            }
            3 => unobserved_lines.push((sleep_for(Duration::ZERO, None), line!()).1),
            _ => assert_eq!((echo(7_u8).await.unwrap(), echo("7").await.unwrap()), (7, "7")),
        }
        test.settle().await;
    }
    assert_eq!(
        get_failures(&test).items().iter().map(Failure::line).collect::<Vec<_>>(),
        unobserved_lines
    );
}

#[springtide::test]
async fn stale_token_ignores_cancellation_of_next_call(test: TestRuntime) {
    let tokens = Log::default();
    sleep_for(SECOND, Some(tokens.clone())).await.unwrap().unwrap();
    test.settle().await;
    let next = sleep_for(SECOND, Some(tokens.clone()));
    test.settle().await;
    next.cancel();
    let cancelled: Vec<_> = tokens.items().iter().map(CancelToken::is_cancelled).collect();
    assert_eq!(cancelled, [false, true]);
}

#[springtide::test(runtime = builder())]
async fn reports_every_failure_of_detached_calls(test: TestRuntime) {
    let (mut random, mut expected) = (fastrand::Rng::with_seed(2), [0; 2]);
    for _ in 0..1000 {
        let duration = random.choice([0, 1, 20]).unwrap();
        expected[usize::from(duration == 20)] += usize::from(duration != 1);
        drop(sleep_for(duration * SECOND, None));
        tokio::time::sleep(SECOND / 8).await;
    }
    tokio::time::sleep(11 * SECOND).await;
    let failures = get_failures(&test).items();
    let timeouts =
        failures.iter().filter(|failure| failure.to_string().contains("timed out")).count();
    assert_eq!([failures.len() - timeouts, timeouts], expected);
}

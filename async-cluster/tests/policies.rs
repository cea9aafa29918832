//! Each policy's invariant under seeded workloads, in memory, on SQLite and on PostgreSQL.
//!
//! The PostgreSQL tests run with `--ignored`, which `.ci/steps/50-postgres.sh` passes.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use springtide::cluster::DurableCall;
use springtide::testing::TestRuntime;
use springtide::{Builder, CallContext, Pool, Retry, Runtime, State, TaskHandle, async_task};
use springtide_cluster::Cluster;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

#[derive(Clone, Copy, Debug)]
struct Attempt {
    key: u8,
    index: u32,
    number: u32,
    started_at: Instant,
    ended_at: Instant,
}

#[derive(Default)]
struct Recorder(Mutex<Vec<Attempt>>);

impl Recorder {
    async fn record_attempt(&self, key: u8, index: u32, number: u32, millis: u64) {
        let started_at = Instant::now();
        sleep(Duration::from_millis(millis)).await;
        let attempt = Attempt { key, index, number, started_at, ended_at: Instant::now() };
        self.0.lock().unwrap().push(attempt);
    }

    /// The attempts of each key, in the order of their starts.
    fn take_attempts(&self) -> Vec<Vec<Attempt>> {
        let mut attempts = std::mem::take(&mut *self.0.lock().unwrap());
        attempts.sort_by_key(|attempt| attempt.started_at);
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for attempt in attempts {
            by_key.entry(attempt.key).or_default().push(attempt);
        }
        by_key.into_values().collect()
    }
}

fn count_peak(attempts: &[Attempt]) -> usize {
    let count_at =
        |at| attempts.iter().filter(|it| (it.started_at..it.ended_at).contains(&at)).count();
    attempts.iter().map(|attempt| count_at(attempt.started_at)).max().unwrap()
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
}

type Pending = Pin<Box<dyn Future<Output = Outcome>>>;

trait Submit {
    /// Returns once the call is queued or stored.
    async fn submit(self) -> Pending;
}

impl Submit for TaskHandle<Result<(), u32>> {
    async fn submit(self) -> Pending {
        Box::pin(async {
            match self.await {
                Ok(result) => result.map_or(Outcome::Failed, |()| Outcome::Succeeded),
                Err(error) if error.is_cancelled() => Outcome::Cancelled,
                Err(error) => panic!("{error}"),
            }
        })
    }
}

impl Submit for DurableCall<()> {
    async fn submit(self) -> Pending {
        let stored = self.await.unwrap();
        Box::pin(async move {
            match stored.result().await {
                Ok(()) => Outcome::Succeeded,
                Err(error) if error.is_cancelled() => Outcome::Cancelled,
                Err(_) => Outcome::Failed,
            }
        })
    }
}

async fn wait_for_all(calls: Vec<Pending>) -> Vec<Outcome> {
    let wait = futures_util::future::join_all(calls);
    tokio::time::timeout(Duration::from_mins(1), wait).await.expect("every call ends")
}

fn create_builder() -> Builder {
    let builder = Runtime::builder().executor("single", Pool::new().max_size(1)).on_error(|_| ());
    builder.state(Recorder::default()).state(Semaphore::new(0))
}

async fn create_sqlite_builder() -> Builder {
    let directory = tempfile::TempDir::new().unwrap();
    let url = format!("sqlite://{}/calls.db", directory.path().display());
    create_builder().cluster(Cluster::connect(url).await.unwrap()).state(directory)
}

async fn create_postgres_builder() -> Builder {
    use springtide_cluster::sqlx::{self, AssertSqlSafe, Connection, PgConnection};

    let server = std::env::var("CLUSTER_TEST_POSTGRES").expect("run .ci/steps/50-postgres.sh");
    let name = format!("test_{}", fastrand::u64(..));
    let mut connection = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
    let create = AssertSqlSafe(format!("CREATE DATABASE {name} TEMPLATE template0"));
    sqlx::raw_sql(create).execute(&mut connection).await.unwrap();
    create_builder().cluster(Cluster::connect(format!("{server}/{name}")).await.unwrap())
}

/// The functions and the properties. `$group` must differ between in-memory and durable ones.
macro_rules! define_properties {
    ($group:literal, $($durable:ident)?) => {
        use super::*;

        #[async_task(key = key, max_concurrency = 1, $($durable)?)]
        async fn run_alone(key: u8, index: u32, millis: u64, #[inject] recorder: State<Recorder>) -> Result<(), u32> {
            recorder.record_attempt(key, index, 1, millis).await;
            Ok(())
        }

        pub(super) async fn one_at_a_time_starts_in_call_order(test: &TestRuntime, random: &mut Rng) {
            let mut calls = Vec::new();
            for index in 0..90 {
                calls.push(run_alone(random.u8(..6), index, random.u64(..8)).submit().await);
            }
            assert!(wait_for_all(calls).await.iter().all(|it| *it == Outcome::Succeeded));
            for attempts in test.state::<Recorder>().unwrap().take_attempts() {
                assert_eq!(count_peak(&attempts), 1);
                assert!(attempts.is_sorted_by_key(|attempt| attempt.index), "{attempts:?}");
            }
        }

        #[async_task(key = key, limit_group = $group, max_concurrency = 3, retry = 1, backoff = "10ms", $($durable)?)]
        async fn fail_once(key: u8, millis: u64, #[inject] recorder: State<Recorder>, #[inject] context: CallContext) -> Result<(), u32> {
            recorder.record_attempt(key, 0, context.attempt, millis).await;
            if context.attempt == 1 { Err(1) } else { Ok(()) }
        }

        #[async_task(key = key, limit_group = $group, $($durable)?)]
        async fn succeed(key: u8, millis: u64, #[inject] recorder: State<Recorder>) -> Result<(), u32> {
            recorder.record_attempt(key, 0, 1, millis).await;
            Ok(())
        }

        pub(super) async fn group_reaches_and_keeps_its_concurrency(test: &TestRuntime, random: &mut Rng) {
            let calls = (0..50).map(|_| [fail_once, succeed][random.usize(..2)](random.u8(..2), random.u64(40..120)).submit());
            let calls = futures_util::future::join_all(calls).await;
            assert!(wait_for_all(calls).await.iter().all(|it| *it == Outcome::Succeeded));
            for attempts in test.state::<Recorder>().unwrap().take_attempts() {
                assert_eq!(count_peak(&attempts), 3);
            }
        }

        #[async_task(key = key, rate_limit = "4/400ms", retry = 1, backoff = "1ms", $($durable)?)]
        async fn run_at_rate(key: u8, fails: bool, #[inject] recorder: State<Recorder>, #[inject] context: CallContext) -> Result<(), u32> {
            recorder.record_attempt(key, 0, context.attempt, 0).await;
            if fails { Err(context.attempt) } else { Ok(()) }
        }

        pub(super) async fn no_window_has_more_starts_than_the_rate(test: &TestRuntime, random: &mut Rng) {
            let mut calls = Vec::new();
            for _ in 0..30 {
                calls.push(run_at_rate(random.u8(..3), random.bool()).submit().await);
                sleep(Duration::from_millis(random.u64(..20))).await;
            }
            wait_for_all(calls).await;
            for attempts in test.state::<Recorder>().unwrap().take_attempts() {
                assert!(attempts.len() > 4);
                for window in attempts.windows(5) {
                    assert!(window[4].started_at - window[0].started_at >= Duration::from_millis(400));
                }
            }
        }

        #[async_task(key = key, debounce = "100ms", max_debounce = "300ms", $($durable)?)]
        async fn run_debounced(key: u8, index: u32, millis: u64, #[inject] recorder: State<Recorder>) -> Result<(), u32> {
            recorder.record_attempt(key, index, 1, millis).await;
            Ok(())
        }

        pub(super) async fn debounce_loses_no_update_and_never_overlaps(test: &TestRuntime, random: &mut Rng) {
            let (mut calls, mut last_indices, first_call_at) = (Vec::new(), BTreeMap::new(), Instant::now());
            for index in 0..60 {
                let key = random.u8(..3);
                last_indices.insert(key, index);
                calls.push(run_debounced(key, index, random.u64(..400)).submit().await);
                sleep(Duration::from_millis(random.u64(..30))).await;
            }
            let outcomes = wait_for_all(calls).await;
            let by_key = test.state::<Recorder>().unwrap().take_attempts();
            for attempts in &by_key {
                assert!(count_peak(attempts) <= 1 && attempts.is_sorted_by_key(|it| it.index));
                assert_eq!(attempts.last().unwrap().index, last_indices[&attempts[0].key]);
                // The database's clock has whole milliseconds.
                assert!(attempts[0].started_at - first_call_at >= Duration::from_millis(99));
            }
            let cancelled_count = outcomes.iter().filter(|it| **it == Outcome::Cancelled).count();
            assert!(cancelled_count > 0 && by_key.len() == 3);
            assert_eq!(cancelled_count + by_key.iter().map(Vec::len).sum::<usize>(), 60);
        }

        #[async_task("single", priority = 100, $($durable)?)]
        async fn occupy_executor(#[inject] barrier: State<Semaphore>) -> Result<(), u32> {
            barrier.acquire().await.unwrap().forget();
            Ok(())
        }

        #[async_task("single", priority = level, $($durable)?)]
        async fn run_by_priority(level: u32, #[inject] recorder: State<Recorder>) -> Result<(), u32> {
            recorder.record_attempt(0, level, 1, 0).await;
            Ok(())
        }

        #[async_task("single", priority = 3, $($durable)?)]
        async fn run_at_level_3(#[inject] recorder: State<Recorder>) -> Result<(), u32> {
            recorder.record_attempt(0, 3, 1, 0).await;
            Ok(())
        }

        pub(super) async fn priority_orders_the_functions_of_an_executor(test: &TestRuntime, random: &mut Rng) {
            let mut calls = vec![occupy_executor().submit().await];
            for _ in 0..30 {
                let call = if random.bool() { run_by_priority(random.u32(..7)) } else { run_at_level_3() };
                calls.push(call.submit().await);
            }
            test.state::<Semaphore>().unwrap().add_permits(1);
            wait_for_all(calls).await;
            let attempts = test.state::<Recorder>().unwrap().take_attempts().remove(0);
            let levels: Vec<_> = attempts.iter().rev().map(|attempt| attempt.index).collect();
            assert!(levels.len() == 30 && levels.is_sorted(), "{levels:?}");
        }

        /// An error is the milliseconds until the next attempt, or 0 for none.
        fn decide_retry(millis: &u32) -> Retry {
            if *millis == 0 { Retry::Never } else { Retry::After(Duration::from_millis((*millis).into())) }
        }

        #[async_task(retry_for = "1s", retry_if = decide_retry, $($durable)?)]
        async fn fail_always(key: u8, delay: u32, #[inject] recorder: State<Recorder>, #[inject] context: CallContext) -> Result<(), u32> {
            recorder.record_attempt(key, delay, context.attempt, 0).await;
            Err(delay)
        }

        pub(super) async fn retries_follow_retry_if_until_retry_for(test: &TestRuntime, random: &mut Rng) {
            let calls = (0..8).map(|key| fail_always(key, u32::from(key % 4) * random.u32(50..100)).submit());
            let calls = futures_util::future::join_all(calls).await;
            assert!(wait_for_all(calls).await.iter().all(|it| *it == Outcome::Failed));
            for attempts in test.state::<Recorder>().unwrap().take_attempts() {
                let (first, delay) = (attempts[0], Duration::from_millis(attempts[0].index.into()));
                assert_eq!(attempts.len() == 1, delay.is_zero(), "{attempts:?}");
                assert!(attempts.iter().zip(1..).all(|(attempt, number)| attempt.number == number));
                assert!(attempts.windows(2).all(|it| it[1].started_at - it[0].started_at >= delay));
                // The body reads the clock a little after its start is decided.
                assert!(attempts.last().unwrap().started_at - first.started_at < Duration::from_millis(1040));
            }
        }
    };
}

mod in_memory {
    define_properties!("in memory",);
}

mod durable {
    define_properties!("durable", durable);
}

macro_rules! define_tests {
    ($($property:ident),*) => {$(
        mod $property {
            use super::*;

            define_tests!(@test in_memory, "virtual", in_memory::$property, create_builder());
            define_tests!(@test on_test_clock, "virtual", durable::$property, create_builder().cluster(Cluster::create_in_memory().await));
            define_tests!(@test on_sqlite, "real", durable::$property, create_sqlite_builder().await);
            define_tests!(@test on_postgres, "real", durable::$property, create_postgres_builder().await, ignore = "needs PostgreSQL");
        }
    )*};
    (@test $name:ident, $clock:literal, $property:path, $builder:expr $(, $attribute:meta)?) => {
        #[springtide::test(clock = $clock, runtime = $builder)]
        $(#[$attribute])?
        async fn $name(test: TestRuntime) {
            for seed in 0..2 {
                $property(&test, &mut Rng::with_seed(seed)).await;
                assert_eq!(test.cluster().and_then(|cluster| cluster.problem()), None);
            }
        }
    };
}

define_tests!(
    one_at_a_time_starts_in_call_order,
    group_reaches_and_keeps_its_concurrency,
    no_window_has_more_starts_than_the_rate,
    debounce_loses_no_update_and_never_overlaps,
    priority_orders_the_functions_of_an_executor,
    retries_follow_retry_if_until_retry_for
);

//! Finding and controlling stored calls, and batches, on SQLite and on PostgreSQL.
//!
//! The PostgreSQL tests run with `--ignored`, which `.ci/steps/50-postgres.sh` passes.

/// Defines a test on each database for each of the `async fn(&ClusterHandle, &Fixture)`.
macro_rules! define_tests {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            define_tests!(@test on_sqlite, $scenario, false);
            define_tests!(@test on_postgres, $scenario, true, ignore = "needs PostgreSQL");
        }
    )*};
    (@test $name:ident, $scenario:ident, $is_postgres:literal $(, $attribute:meta)?) => {
        #[springtide::test(clock = "real", runtime = crate::fixture::create_builder($is_postgres).await)]
        $(#[$attribute])?
        async fn $name(test: springtide::testing::TestRuntime) {
            let (cluster, fixture) = (test.cluster().unwrap(), test.state().unwrap());
            let scenario = super::$scenario(&cluster, &fixture);
            tokio::time::timeout(crate::fixture::TIMEOUT, scenario).await.expect("the test ends");
            assert_eq!(cluster.problem(), None);
        }
    };
}

mod batches;
mod calls;
mod clock_steps;
mod deadlocks;
mod fixture;
mod search;

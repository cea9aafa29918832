//! A service with annotated jobs, for the tests of `TZ` and of jobs that block.

use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use springtide::{State, scheduled};
use springtide_tests::Latch;

/// More than `scheduling` would have tokio threads on most machines.
const BLOCKING_JOB_COUNT: usize = 8;

static BARRIER: Barrier = Barrier::new(BLOCKING_JOB_COUNT + 1);

#[scheduled(cron = "0 0 3 * * *")]
fn nightly() {}

macro_rules! define_blocking_jobs {
    ($($name:ident)*) => {$(
        #[scheduled(fixed_rate = "1h")]
        async fn $name() {
            BARRIER.wait();
        }
    )*};
}
define_blocking_jobs!(first second third fourth fifth sixth seventh eighth);

/// The other jobs block until this one's third run.
#[scheduled(fixed_delay = "10ms")]
fn tick(finished: State<Latch>) {
    static RUN_COUNT: AtomicUsize = AtomicUsize::new(0);
    if RUN_COUNT.fetch_add(1, SeqCst) == 2 {
        BARRIER.wait();
        finished.open();
    }
}

#[springtide::main(runtime = springtide::Runtime::builder().state(Latch::default()))]
async fn main() {
    springtide::Handle::current().unwrap().state::<Latch>().unwrap().wait().await;
}

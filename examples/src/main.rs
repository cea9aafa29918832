//! A five-second tour: a pool, a rejection, two jobs and a clean shutdown.

use std::thread::sleep;
use std::time::{Duration, Instant};

use springtide::{Pool, Run, Runtime, async_task, scheduled};
use tracing::info;

#[async_task("Thread2")]
fn simulate_work(seconds: u64) -> u64 {
    info!("the {seconds} s call starts");
    sleep(Duration::from_secs(seconds));
    seconds
}

#[async_task("Reject")]
fn occupy_only_thread() {
    info!("the first call on `Reject` runs");
    sleep(Duration::from_millis(500));
}

#[scheduled(cron = "*/2 * * * * *", zone = "UTC")]
fn log_every_even_second(run: Run) {
    info!("cron job, planned for {}", run.planned());
}

#[scheduled(fixed_delay = "1500ms")]
fn log_after_fixed_delay() {
    info!("fixed-delay job");
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_thread_names(true).with_target(false).init();
    let runtime = Runtime::builder()
        .executor("Thread2", Pool::new().core_size(5).queue_capacity(1).max_size(500))
        .executor("Reject", Pool::new().core_size(1).queue_capacity(0).max_size(1))
        .start()?;

    let start_time = Instant::now();
    let [slow, fast] = [3, 1].map(|seconds| {
        simulate_work(seconds).on_complete(move |_| info!("the {seconds} s call has ended"))
    });
    let total = slow.await? + fast.await?;
    info!("{total} s of work took {:.1?}", start_time.elapsed());

    let (first, second) = (occupy_only_thread(), occupy_only_thread());
    if let Err(error) = second.await {
        info!("the second call: {error}");
    }
    first.await?;

    runtime.shutdown().await;
    Ok(())
}

//! The shop's in-memory functions and jobs.

use std::f64::consts::TAU;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use springtide::jiff::Timestamp;
use springtide::{CallContext, Run, async_task, scheduled};
use tokio::time::sleep;

#[async_task("mail")]
async fn send_mail() -> Result<()> {
    sleep(pick_duration(250..650)).await;
    ensure!(fastrand::u8(..100) > 0, "550 mailbox unavailable");
    Ok(())
}

#[async_task("mail", timeout = "5s", retry = 2, backoff = "3s")]
async fn send_newsletter() -> Result<()> {
    sleep(pick_duration(400..1200)).await;
    ensure!(fastrand::u8(..5) > 0, "421 too many connections");
    Ok(())
}

#[async_task("reports")]
fn render_report(#[inject] context: CallContext) {
    for page in 1..=8 {
        thread::sleep(pick_duration(100..340));
        context.report_progress(page, 8, format!("page {page}"));
    }
}

#[async_task(key = product_id, debounce = "3s")]
async fn refresh_price(product_id: u32) {
    sleep(pick_duration(50..100) * (1 + product_id % 3)).await;
}

#[async_task]
async fn index_product() {
    sleep(pick_duration(80..400)).await;
}

/// The load is periodic, and its peaks exceed the capacity of `mail`.
#[scheduled(fixed_rate = "200ms")]
fn generate_load() {
    let seconds = Timestamp::now().as_duration().as_secs_f64();
    let compute_load = |period: f64| f64::midpoint(1.0, (seconds * TAU / period).sin());
    let call_randomly = |function: fn(), mean: f64| {
        (0..40).filter(|_| fastrand::f64() * 40.0 < mean).for_each(|_| function());
    };
    call_randomly(
        || drop(send_mail()),
        1.5 + 7.5 * compute_load(95.0) * (0.6 + 0.4 * compute_load(37.0)),
    );
    call_randomly(|| drop(send_newsletter()), 0.5);
    call_randomly(|| drop(refresh_price(fastrand::u32(..50))), 1.5);
    call_randomly(|| drop(render_report()), 0.15 + 0.75 * compute_load(130.0));
    call_randomly(
        || drop(index_product()),
        6.0 + 14.0 * compute_load(70.0) + 6.0 * compute_load(23.0),
    );
}

#[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
async fn billing() {
    sleep(pick_duration(1500..2500)).await;
}

#[scheduled(cron = "0 0 9-17 * * *", zone = "America/New_York", executor = "reports")]
fn sales_digest() {
    thread::sleep(pick_duration(500..900));
}

#[scheduled(cron = "0 */20 * * * *", zone = "UTC")]
async fn rebuild_sitemap() {
    sleep(pick_duration(600..1200)).await;
}

#[scheduled(fixed_delay = "3s")]
async fn expire_carts() {
    sleep(pick_duration(20..300)).await;
}

/// Now and then a run exceeds its period, and the next is skipped.
#[scheduled(fixed_rate = "4s")]
async fn sync_inventory() {
    sleep(if fastrand::u8(..7) == 0 {
        pick_duration(4200..7000)
    } else {
        pick_duration(600..2400)
    })
    .await;
}

/// The provider is down for 20 seconds of each minute.
#[scheduled(fixed_rate = "5s")]
async fn exchange_rates(run: Run) -> Result<()> {
    sleep(pick_duration(100..500)).await;
    if run.planned().as_second() % 60 < 20 {
        bail!("the rates provider returned 503 Service Unavailable");
    }
    Ok(())
}

pub(crate) fn pick_duration(millis: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(millis))
}

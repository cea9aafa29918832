//! The shop's durable functions, batches and stored schedules.

use std::time::Duration;

use anyhow::{Result, ensure};
use springtide::cluster::{Batch, ClusterHandle};
use springtide::trigger::{CronTrigger, FixedRate};
use springtide::{CallContext, async_task, parse_zone, scheduled};
use tokio::time::sleep;

use crate::in_memory::pick_duration;

/// The endpoint of `initech` is down, so its calls become dead.
#[async_task(durable, key = tenant, rate_limit = "2/s", retry = 2, backoff = "2s")]
async fn deliver_webhook(tenant: String, order_id: u32, signing_secret: String) -> Result<()> {
    sleep(pick_duration(100..600)).await;
    ensure!(!signing_secret.is_empty(), "tenant {tenant} has no signing secret");
    ensure!(
        tenant != "initech",
        "POST https://{tenant}.example/orders/{order_id} returned 502 Bad Gateway\n\
         upstream connect error or disconnect before headers"
    );
    Ok(())
}

#[scheduled(fixed_rate = "2s", cluster)]
async fn publish_orders() -> Result<()> {
    for _ in 0..fastrand::u8(1..6) {
        let tenant = if fastrand::u8(..12) == 0 {
            "initech"
        } else {
            ["acme", "globex"][fastrand::usize(..2)]
        };
        deliver_webhook(tenant.into(), fastrand::u32(10_000..99_999), "whsec_1".into()).await?;
    }
    Ok(())
}

#[async_task("mail", durable, max_concurrency = 3)]
async fn send_invoice(customer_id: u32) -> Result<()> {
    sleep(pick_duration(600..1600)).await;
    ensure!(fastrand::u8(..60) > 0, "550 customer {customer_id} has no mailbox");
    Ok(())
}

#[async_task("mail", durable)]
async fn send_billing_summary() {
    sleep(pick_duration(300..600)).await;
}

#[scheduled(fixed_rate = "40s", cluster)]
async fn start_invoice_batch() -> Result<()> {
    Batch::new()
        .add_calls((1..=60).map(send_invoice))
        .set_continuation(send_billing_summary())
        .await?;
    Ok(())
}

#[async_task(durable, timeout = "10m")]
async fn export_orders(tenant: String, #[inject] context: CallContext) {
    for page in 1..=40 {
        sleep(pick_duration(400..900)).await;
        context.report_progress(page * 500, 20_000, format!("orders of {tenant}"));
    }
}

pub(crate) async fn store_schedules(cluster: &ClusterHandle) -> Result<()> {
    for (tenant, seconds) in [("acme", 30), ("globex", 45)] {
        let trigger = FixedRate::new(Duration::from_secs(seconds));
        cluster
            .upsert_schedule(format!("export/{tenant}"), trigger, export_orders(tenant.into()))
            .await?;
    }
    for (tenant, cron, zone) in
        [("initech", "0 0 8 * * MON", "America/Chicago"), ("hooli", "0 30 6 1 * *", "Asia/Tokyo")]
    {
        let trigger = CronTrigger::parse(cron)?.in_zone(parse_zone(zone)?);
        cluster
            .upsert_schedule(format!("export/{tenant}"), trigger, export_orders(tenant.into()))
            .await?;
    }
    Ok(())
}

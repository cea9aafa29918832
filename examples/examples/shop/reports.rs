//! Sales reports: on request, and by mail on a schedule that each tenant edits.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use springtide::trigger::CronTrigger;
use springtide::{CallContext, State, async_task, parse_zone};
use springtide_cluster::sqlx;

use crate::database::dispatch;
use crate::error::ApiError;
use crate::mail::{Mail, Priority, is_valid_address, send_mail};
use crate::{Shop, get_cluster};

/// The tenant's sales in cents. A full pool or a timeout results in 503.
#[async_task("reports", web)]
pub(crate) async fn get_sales(
    Path(tenant_id): Path<i64>,
    #[inject] shop: State<Shop>,
) -> Result<Json<i64>, ApiError> {
    Ok(Json(sum_sales(&shop, tenant_id).await?))
}

#[derive(Deserialize)]
pub(crate) struct ReportSchedule {
    to: String,
    cron: String,
    zone: String,
}

pub(crate) async fn save_schedule(
    Path(tenant_id): Path<i64>,
    Json(schedule): Json<ReportSchedule>,
) -> Result<StatusCode, ApiError> {
    if !is_valid_address(&schedule.to) {
        return Err(ApiError::invalid("`to` must be a mail address"));
    }
    let zone = parse_zone(&schedule.zone).map_err(ApiError::invalid)?;
    let trigger = CronTrigger::parse(&schedule.cron).map_err(ApiError::invalid)?.in_zone(zone);
    let call = send_report(tenant_id, &schedule.to);
    get_cluster().upsert_schedule(format!("report/{tenant_id}"), trigger, call).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn delete_schedule(Path(tenant_id): Path<i64>) -> Result<StatusCode, ApiError> {
    let is_deleted = get_cluster().delete_schedule(format!("report/{tenant_id}")).await?;
    is_deleted.then_some(StatusCode::NO_CONTENT).ok_or_else(|| ApiError::not_found("schedule"))
}

#[async_task(durable, retry = 5)]
async fn send_report(
    tenant_id: i64,
    to: &str,
    #[inject] shop: State<Shop>,
    #[inject] context: CallContext,
) -> anyhow::Result<()> {
    let (cents, planned) =
        (sum_sales(&shop, tenant_id).await?, context.planned.unwrap_or_default());
    let mail = Mail { to: to.to_owned(), subject: format!("Sales at {planned}: {cents} cents") };
    // With the key, a repeated attempt sends no second mail.
    send_mail(mail, Priority::Bulk).unique(&context.call_id).await?;
    Ok(())
}

async fn sum_sales(shop: &Shop, tenant_id: i64) -> sqlx::Result<i64> {
    const SUM: &str =
        "SELECT CAST(coalesce(sum(cents), 0) AS BIGINT) FROM orders WHERE tenant_id = $1";
    dispatch!(&shop.database, pool => sqlx::query_scalar(SUM).bind(tenant_id).fetch_one(pool).await)
}

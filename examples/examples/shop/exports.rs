//! An export of a tenant's orders. Any replica streams its progress and serves its result.

use std::fmt::Write;

use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::json;
use springtide::web::{Event, SseEmitter};
use springtide::{CallContext, State, async_task};
use springtide_cluster::sqlx;

use crate::database::dispatch;
use crate::error::ApiError;
use crate::{Shop, get_cluster};

const PAGE_SIZE: i64 = 100;

/// The result is stored with the call, so it has at most 1 MiB. Write a larger one to a file store.
#[async_task("reports", durable, key = tenant_id, max_concurrency = 1)]
async fn export_orders(
    tenant_id: i64,
    #[inject] shop: State<Shop>,
    #[inject] context: CallContext,
) -> anyhow::Result<String> {
    const COUNT: &str = "SELECT count(*) FROM orders WHERE tenant_id = $1";
    const READ: &str = "SELECT id, cents, status FROM orders
        WHERE tenant_id = $1 AND id > $2 AND id <= $3 ORDER BY id";

    let mut csv = String::from("id,cents,status\n");
    dispatch!(&shop.database, pool => {
        let total: i64 = sqlx::query_scalar(COUNT).bind(tenant_id).fetch_one(pool).await?;
        for start in (0..total).step_by(PAGE_SIZE.try_into()?) {
            let end = total.min(start + PAGE_SIZE);
            let rows: Vec<(i64, i64, String)> =
                sqlx::query_as(READ).bind(tenant_id).bind(start).bind(end).fetch_all(pool).await?;
            for (id, cents, status) in rows {
                writeln!(csv, "{id},{cents},{status}")?;
            }
            context.report_progress(end.try_into()?, total.try_into()?, "exporting");
        }
    });
    Ok(csv)
}

/// Responds with the export's id.
pub(crate) async fn start_export(
    Path(tenant_id): Path<i64>,
) -> Result<(StatusCode, String), ApiError> {
    Ok((StatusCode::ACCEPTED, export_orders(tenant_id).await?.id().to_owned()))
}

pub(crate) async fn stream_progress(
    Path((tenant_id, id)): Path<(i64, String)>,
) -> Result<SseEmitter, ApiError> {
    check_owner(tenant_id, &id).await?;
    let (emitter, mut reports) = (SseEmitter::new(), get_cluster().watch_progress(&id));
    let sender = emitter.clone();
    tokio::spawn(async move {
        while let Some(Ok(progress)) = reports.next().await {
            let data = json!({ "completed": progress.completed, "total": progress.total });
            if sender.send(Event::new(data.to_string())).await.is_err() {
                break;
            }
        }
    });
    Ok(emitter)
}

/// Waits for the export to finish.
pub(crate) async fn download_export(
    Path((tenant_id, id)): Path<(i64, String)>,
) -> Result<String, ApiError> {
    check_owner(tenant_id, &id).await?;
    Ok(get_cluster().result(&id).await?)
}

async fn check_owner(tenant_id: i64, id: &str) -> Result<(), ApiError> {
    let call = get_cluster().find_call(id).await?;
    let is_own = call.is_some_and(|call| {
        call.function == "export_orders" && call.arguments["tenant_id"] == tenant_id
    });
    is_own.then_some(()).ok_or_else(|| ApiError::not_found("export"))
}

//! Nightly billing: one call for each tenant, and then a summary.

use springtide::cluster::Batch;
use springtide::{CallContext, Run, State, async_task, scheduled};
use springtide_cluster::{StoreIn, sqlx};

use crate::Shop;
use crate::database::dispatch;
use crate::mail::{Mail, Priority, send_mail};

const OPERATOR: &str = "billing@example.com";

/// The continuation's key makes a rerun store no second batch.
#[scheduled(cron = "${billing.cron}", zone = "${billing.zone}", cluster, rerun, retry = 5)]
async fn billing(shop: State<Shop>, run: Run) -> anyhow::Result<()> {
    const LIST: &str = "SELECT DISTINCT tenant_id FROM orders WHERE status = 'shipped'";

    let tenant_ids: Vec<i64> =
        dispatch!(&shop.database, pool => sqlx::query_scalar(LIST).fetch_all(pool).await?);
    if !tenant_ids.is_empty() {
        let members = tenant_ids.into_iter().map(bill_tenant);
        Batch::new()
            .add_calls(members)
            .set_continuation(send_summary().unique(run.planned()))
            .await?;
    }
    Ok(())
}

/// An order becomes `billed` in the transaction that stores its invoice, so it gets exactly one.
#[async_task(durable, retry = 5)]
async fn bill_tenant(tenant_id: i64, #[inject] shop: State<Shop>) -> anyhow::Result<()> {
    const BILL: &str = "UPDATE orders SET status = 'billed'
        WHERE tenant_id = $1 AND status = 'shipped' RETURNING id, email";

    dispatch!(&shop.database, pool => {
        let mut transaction = pool.begin().await?;
        let orders: Vec<(i64, String)> =
            sqlx::query_as(BILL).bind(tenant_id).fetch_all(&mut *transaction).await?;
        for (id, to) in orders {
            let mail = Mail { to, subject: format!("Invoice for order {id}") };
            send_mail(mail, Priority::Bulk).store_in(&mut transaction).await?;
        }
        Ok(transaction.commit().await?)
    })
}

#[async_task(durable, retry = 5)]
async fn send_summary(#[inject] context: CallContext) -> anyhow::Result<()> {
    let batch = context.read_batch().await?;
    let subject = format!("Billed {} of {} tenants", batch.succeeded, batch.total);
    send_mail(Mail { to: OPERATOR.to_owned(), subject }, Priority::Bulk).unique(&batch.id).await?;
    Ok(())
}

//! Triggers a poll when another replica announces calls through PostgreSQL's `NOTIFY`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use sqlx::postgres::PgListener;
use sqlx::{Executor, PgPool, Row};

use crate::context::Context;
use crate::health::Backoff;

/// Runs until it is dropped, or finds that the connections go through a transaction pooler.
pub(super) async fn run(context: Arc<Context>, pool: PgPool) {
    let mut backoff = Backoff::default();
    loop {
        let result = listen(&context, &pool, &mut backoff).await;
        context.is_listening.store(false, Ordering::Relaxed);
        match result {
            Ok(()) => {
                return tracing::info!(
                    "a connection pooler is in use, so the cluster polls for new calls"
                );
            }
            Err(error) => tracing::debug!(%error, "not listening for new calls"),
        }
        backoff.sleep().await;
    }
}

/// Returns `Ok` only behind a pooler, where `LISTEN` would subscribe its other clients instead.
async fn listen(context: &Context, pool: &PgPool, backoff: &mut Backoff) -> sqlx::Result<()> {
    let mut listener = PgListener::connect_with(pool).await?;
    if is_behind_pooler(&mut listener, pool).await? {
        return Ok(());
    }
    listener.listen(&context.database.namespace.format_channel()).await?;
    context.is_listening.store(true, Ordering::Relaxed);
    backoff.reset();
    loop {
        // `None` follows a reconnection, during which notifications were lost.
        let notification = listener.try_recv().await?;
        if notification.is_none_or(|notification| notification.payload() != context.replica_id) {
            context.signals.poll_requested.notify_one();
        }
    }
}

/// A session has one server process, which no other session shares. A pooler can look the same by
/// chance, so this takes several samples.
async fn is_behind_pooler(listener: &mut PgListener, pool: &PgPool) -> sqlx::Result<bool> {
    const SAMPLE_COUNT: usize = 10;

    let own_id = read_process_id(&mut *listener).await?;
    for _ in 0..SAMPLE_COUNT {
        if read_process_id(&mut *listener).await? != own_id
            || read_process_id(pool).await? == own_id
            || read_process_id(&mut *listener).await? != own_id
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn read_process_id<'a>(
    executor: impl Executor<'a, Database = sqlx::Postgres>,
) -> sqlx::Result<i32> {
    let rows = executor.fetch_all(sqlx::raw_sql("SELECT pg_backend_pid()")).await?;
    rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)
}

//! Webhooks. Each tenant has its own limits, so a slow endpoint delays no other.

use std::pin::Pin;

use springtide::{CallContext, Retry, State, async_task};

use crate::Shop;

/// An HTTP status other than a success.
#[derive(Debug)]
pub(crate) struct StatusError(pub(crate) u16);

pub(crate) type Response<'a> = Pin<Box<dyn Future<Output = Result<(), StatusError>> + Send + 'a>>;

/// One request to a tenant's endpoint. Implement it with your HTTP client.
pub(crate) trait WebhookEndpoint: Send + Sync {
    fn post(&self, tenant_id: i64, event: &str, idempotency_key: &str) -> Response<'_>;
}

fn classify_error(error: &StatusError) -> Retry {
    if matches!(error.0, 408 | 429 | 500..) { Retry::Backoff } else { Retry::Never }
}

#[async_task("webhooks", durable, key = tenant_id, max_concurrency = 2, rate_limit = "10/s", timeout = "30s", retry_for = "1d", backoff = "5s", max_backoff = "1h", retry_if = classify_error)]
pub(crate) async fn deliver_webhook(
    tenant_id: i64,
    event: &str,
    #[inject] shop: State<Shop>,
    #[inject] context: CallContext,
) -> Result<(), StatusError> {
    shop.webhook_endpoint.post(tenant_id, event, &context.call_id).await
}

pub(crate) struct LogEndpoint;

impl WebhookEndpoint for LogEndpoint {
    fn post(&self, tenant_id: i64, event: &str, idempotency_key: &str) -> Response<'_> {
        tracing::info!(tenant_id, event, idempotency_key, "posted webhook");
        Box::pin(async { Ok(()) })
    }
}

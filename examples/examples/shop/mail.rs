//! Mail, within the provider's rate for the whole cluster.

use std::pin::Pin;

use serde::{Deserialize, Serialize};
use springtide::{State, async_task};

use crate::Shop;

#[derive(Deserialize, Serialize)]
pub(crate) struct Mail {
    pub(crate) to: String,
    pub(crate) subject: String,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) enum Priority {
    Bulk = 0,
    /// A customer is waiting for it.
    Urgent = 10,
}

pub(crate) type Delivery<'a> = Pin<Box<dyn Future<Output = anyhow::Result<()>> + Send + 'a>>;

/// One attempt to deliver a mail. Implement it with your SMTP client.
pub(crate) trait Mailer: Send + Sync {
    fn deliver(&self, mail: Mail) -> Delivery<'_>;
}

#[async_task("mail", durable, rate_limit = "10/s", priority = priority as i64, timeout = "1m", retry_for = "1d", backoff = "5s", max_backoff = "1h")]
pub(crate) async fn send_mail(
    mail: Mail,
    priority: Priority,
    #[inject] shop: State<Shop>,
) -> anyhow::Result<()> {
    shop.mailer.deliver(mail).await
}

pub(crate) fn is_valid_address(address: &str) -> bool {
    address.contains('@') && address.len() <= 254 && !address.contains(char::is_control)
}

pub(crate) struct LogMailer;

impl Mailer for LogMailer {
    fn deliver(&self, mail: Mail) -> Delivery<'_> {
        tracing::info!(to = mail.to, subject = mail.subject, "sent mail");
        Box::pin(async { Ok(()) })
    }
}

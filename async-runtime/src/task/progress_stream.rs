//! A call's progress reports as a stream.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use super::{BoxFuture, Progress};

/// The progress reports of one call, until it ends. A slow reader skips to the latest report, so
/// nothing is buffered. It implements [`Stream`].
///
/// ```standalone_crate
/// use springtide::{CallContext, async_task};
///
/// #[async_task]
/// fn export(page_count: u64, #[inject] context: CallContext) {
///     for page in 1..=page_count {
///         context.report_progress(page, page_count, "exporting");
///     }
/// }
///
/// #[springtide::main]
/// async fn main() {
///     let (mut reports, mut completed) = (export(10).watch_progress(), 0);
///     while let Some(progress) = reports.next().await {
///         completed = progress.completed;
///     }
///     assert_eq!(completed, 10);
/// }
/// ```
#[must_use = "a stream does nothing unless it is polled"]
pub struct ProgressStream<T = Progress> {
    /// Resolves to the next item and the rest of the stream.
    next_item: Option<BoxFuture<'static, Option<(T, Self)>>>,
}

impl<T> ProgressStream<T> {
    pub(crate) fn new(next_item: impl Future<Output = Option<(T, Self)>> + Send + 'static) -> Self {
        Self { next_item: Some(Box::pin(next_item)) }
    }

    /// Waits for the next report, or `None` once the call has ended. It is cancel safe.
    pub async fn next(&mut self) -> Option<T> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

/// A stream that has ended.
impl<T> Default for ProgressStream<T> {
    fn default() -> Self {
        Self { next_item: None }
    }
}

impl<T> Stream for ProgressStream<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(next_item) = &mut self.next_item else { return Poll::Ready(None) };
        let (item, rest) = ready!(next_item.as_mut().poll(cx)).unzip();
        *self = rest.unwrap_or_default();
        Poll::Ready(item)
    }
}

impl<T> FusedStream for ProgressStream<T> {
    fn is_terminated(&self) -> bool {
        self.next_item.is_none()
    }
}

impl<T> fmt::Debug for ProgressStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProgressStream").field("is_terminated", &self.is_terminated()).finish()
    }
}

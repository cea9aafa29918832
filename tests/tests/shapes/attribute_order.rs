//! Combined with other attributes, in either order.

use springtide::async_task;
use tracing::instrument;

use crate::call_and_join;

fn get_span_name() -> Option<&'static str> {
    tracing::Span::current().metadata().map(tracing::Metadata::name)
}

#[test]
fn body_runs_in_instrument_span() {
    #[async_task]
    #[instrument]
    async fn above(text: &str) -> Option<&'static str> {
        tracing::Span::current().record("text", text);
        get_span_name()
    }
    #[tracing::instrument]
    #[async_task]
    async fn below(text: &str) -> Option<&'static str> {
        tracing::Span::current().record("text", text);
        get_span_name()
    }
    #[springtide::async_task]
    #[cfg_attr(true, tracing::instrument(ret))]
    fn blocking() -> Option<&'static str> {
        get_span_name()
    }
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    assert_eq!(call_and_join(|| above("a")), Some("above"));
    assert_eq!(call_and_join(|| below("a")), Some("below"));
    assert_eq!(call_and_join(blocking), Some("blocking"));
}

#[test]
fn function_disabled_by_cfg_is_not_registered() {
    // Start-up would fail on these executors.
    #[cfg(false)]
    #[async_task("missing")]
    fn choice() {}
    #[async_task("missing")]
    #[cfg(false)]
    fn choice() {}
    #[springtide::scheduled(fixed_rate = "1s", executor = "missing")]
    #[cfg(false)]
    fn choice() {}

    #[async_task]
    #[cfg(true)]
    #[track_caller]
    fn choice() -> u8 {
        1
    }
    assert_eq!(call_and_join(choice), 1);
}

//! `#[inject]`, `CallContext` and borrowed receivers.

use std::sync::Arc;

use springtide::testing::TestRuntime;
use springtide::{CallContext, State, async_task};
use springtide_tests::{Latch, Log};

use crate::create_builder;

#[derive(Debug)]
struct Mailer {
    host: &'static str,
}

#[async_task(retry = 2)]
async fn send(
    #[inject] mailer: State<Mailer>,
    to: &str,
    #[inject] context: CallContext,
    ids: Log<String>,
) -> Result<String, ()> {
    ids.push(context.call_id);
    if context.attempt < 3 { Err(()) } else { Ok(format!("{to} via {}", mailer.host)) }
}

fn create_mailer_builder() -> springtide::Builder {
    create_builder().state(Mailer { host: "smtp" })
}

#[springtide::test(runtime = create_mailer_builder())]
async fn injects_state_and_the_context_of_each_attempt() {
    let ids = Log::default();
    for _ in 0..2 {
        assert_eq!(send("ann", ids.clone()).await.unwrap().unwrap(), "ann via smtp");
    }
    let ids = ids.items();
    assert!(ids.len() == 6 && ids[0] == ids[2] && ids[2] != ids[3], "{ids:?}");
}

#[springtide::test(runtime = create_builder())]
async fn missing_state_is_an_error_that_names_it() {
    let message = send("ann", Log::default()).await.unwrap_err().to_string();
    assert!(message.contains("Mailer") && message.contains(".state(..)"), "{message}");
}

#[async_task]
async fn export(latch: Latch, #[inject] context: CallContext) {
    context.report_progress(1, 4, "é".repeat(600));
    latch.wait().await;
}

#[springtide::test(runtime = create_builder())]
async fn handle_shows_the_last_progress() {
    let latch = Latch::default();
    let call = export(latch.clone());
    latch.wait_for_arrivals(1).await;
    let progress = call.get_progress().unwrap();
    assert_eq!((progress.completed, progress.total, progress.message.len()), (1, 4, 1024));
}

#[async_task]
async fn count_pages(latch: Latch, #[inject] context: CallContext) {
    context.report_progress(0, 100, "");
    latch.wait().await;
    (1..=100).for_each(|page| context.report_progress(page, 100, ""));
}

#[springtide::test(runtime = create_builder())]
async fn progress_stream_skips_to_the_latest_report_and_ends_with_the_call() {
    let latch = Latch::default();
    let call = count_pages(latch.clone());
    let mut reports = call.watch_progress();
    assert_eq!(reports.next().await.unwrap().completed, 0);
    latch.open();
    call.await.unwrap();
    assert_eq!(reports.next().await.unwrap().completed, 100);
    assert_eq!(reports.next().await, None);

    let cancelled = export(Latch::default());
    let mut reports = cancelled.watch_progress();
    reports.next().await.unwrap();
    cancelled.cancel();
    assert_eq!(reports.next().await, None);
    assert_eq!(cancelled.watch_progress().next().await.unwrap().completed, 1);
}

#[springtide::jobs]
impl Mailer {
    #[async_task(retry = 1, key = self.host, max_concurrency = 1)]
    async fn describe(&self, suffix: &str) -> String {
        format!("{self:?} {} {suffix}", self.get_host().await.unwrap())
    }

    #[async_task]
    #[tracing::instrument]
    fn get_host(&self) -> &'static str {
        self.host
    }
}

#[springtide::test(runtime = create_mailer_builder())]
async fn method_runs_only_on_the_registered_value(test: TestRuntime) {
    let description = test.state::<Mailer>().unwrap().describe("!").await.unwrap();
    assert_eq!(description, r#"Mailer { host: "smtp" } smtp !"#);
    let error = Mailer { host: "other" }.get_host().await.unwrap_err();
    assert!(error.to_string().contains("other than the one given to `.state(..)`"), "{error}");
}

struct Counter<T>(T);

impl<T: Copy> Counter<T> {
    #[async_task(retry = 1)]
    async fn read(self: &Arc<Self>) -> T
    where
        T: Send + 'static,
    {
        Self::clone_value(self)
    }

    fn clone_value(self: &Arc<Self>) -> T {
        self.0
    }
}

#[springtide::test(runtime = create_builder())]
async fn borrowed_arc_works_on_any_value() {
    let counter = Arc::new(Counter(7));
    let calls = (counter.read(), counter.read());
    drop(counter);
    assert_eq!((calls.0.await.unwrap(), calls.1.await.unwrap()), (7, 7));
}

#[async_task(web)]
fn show_host(
    axum::extract::Path(id): axum::extract::Path<u32>,
    #[inject] mailer: State<Mailer>,
) -> String {
    format!("{id} {}", mailer.host)
}

#[springtide::test(runtime = create_mailer_builder())]
async fn injection_works_beside_extractors() {
    let _router: axum::Router = axum::Router::new().route("/{id}", axum::routing::get(show_host));
    assert_eq!(show_host(axum::extract::Path(3)).await.unwrap(), "3 smtp");
}

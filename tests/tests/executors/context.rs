//! Context that propagates from a caller to its call, and never leaks into the next call.

use std::cell::Cell;

use springtide::testing::TestRuntime;
use springtide::{Decorator, Pool};
use springtide_tests::builder;
use tracing::Span;

use crate::{join_calls, spawn_call};

thread_local!(static REQUEST: Cell<Option<u32>> = const { Cell::new(None) });

struct RequestDecorator;

impl Decorator for RequestDecorator {
    type Context = Option<u32>;

    fn capture(&self) -> Option<u32> {
        REQUEST.get()
    }

    /// It sets nothing for an empty context, so that a leaked value would be visible.
    fn scope(&self, request: &Option<u32>, call: &mut dyn FnMut()) {
        if request.is_none() {
            return call();
        }
        REQUEST.set(*request);
        call();
        REQUEST.set(None);
    }
}

#[springtide::test(clock = "real", runtime = builder().decorator(RequestDecorator).executor("one", Pool::new().max_size(1)))]
async fn clears_context_after_panic(test: TestRuntime) {
    let one = test.executor("one").unwrap();
    for is_async in [false, true] {
        REQUEST.set(Some(7));
        assert_eq!(spawn_call(&one, is_async, || REQUEST.get()).await.unwrap(), Some(7));
        assert!(spawn_call(&one, is_async, || panic!("with context")).await.is_err());
        REQUEST.set(None);
        assert_eq!(spawn_call(&one, is_async, || REQUEST.get()).await.unwrap(), None);
    }
}

#[springtide::test(clock = "real", runtime = builder().decorator(RequestDecorator))]
async fn futures_on_one_thread_keep_separate_contexts(test: TestRuntime) {
    let pool = test.executor("default").unwrap();
    let calls = (0..100).map(|request| {
        REQUEST.set(Some(request));
        pool.spawn(async {
            tokio::task::yield_now().await;
            REQUEST.get().unwrap()
        })
    });
    assert_eq!(join_calls(calls.collect::<Vec<_>>()).await, (0..100).collect::<Vec<_>>());
}

struct SkippingDecorator;

impl Decorator for SkippingDecorator {
    type Context = ();

    fn capture(&self) {}

    fn scope(&self, (): &(), _: &mut dyn FnMut()) {}
}

#[springtide::test(runtime = builder().decorator(SkippingDecorator))]
async fn fails_call_that_decorator_skips(test: TestRuntime) {
    for is_async in [false, true] {
        let error =
            spawn_call(&test.executor("default").unwrap(), is_async, || ()).await.unwrap_err();
        assert_eq!(error.panic_message(), Some("a decorator did not run the call"));
    }
}

#[springtide::test(clock = "real", runtime = builder().executor("one", Pool::new().max_size(1)))]
async fn propagates_caller_span(test: TestRuntime) {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let one = test.executor("one").unwrap();
    let span = tracing::info_span!("request");
    for is_async in [false, true] {
        let inside = span.in_scope(|| spawn_call(&one, is_async, || Span::current().id()));
        assert_eq!(inside.await.unwrap(), Some(span.id().unwrap()));
        assert_eq!(spawn_call(&one, is_async, || Span::current().id()).await.unwrap(), None);
    }
}

#[springtide::test(clock = "real", runtime = builder().executor("one", Pool::new().max_size(1)))]
async fn call_does_not_inherit_exhausted_coop_budget(test: TestRuntime) {
    use tokio::task::coop;

    let one = test.executor("one").unwrap();
    let calls = (0..2000).map(|n| {
        one.spawn(async move {
            let has_budget = coop::has_budget_remaining();
            while n % 300 == 299 && coop::has_budget_remaining() {
                coop::consume_budget().await;
            }
            has_budget
        })
    });
    assert!(join_calls(calls.collect::<Vec<_>>()).await.into_iter().all(|has_budget| has_budget));
}

#[springtide::test(clock = "real", runtime = builder().executor("each", springtide::ThreadPerCall::new()))]
async fn fn_can_spawn_on_application_runtime(test: TestRuntime) {
    for name in ["default", "each"] {
        let spawned = test.executor(name).unwrap().spawn_blocking(|| tokio::spawn(async { 7 }));
        assert_eq!(spawned.await.unwrap().await.unwrap(), 7);
    }
}

/// Appends its digit to the request.
struct AppendDigit(u32);

impl Decorator for AppendDigit {
    type Context = u32;

    fn capture(&self) -> u32 {
        self.0
    }

    fn scope(&self, digit: &u32, call: &mut dyn FnMut()) {
        let outer = REQUEST.replace(REQUEST.get().map(|request| request * 10 + digit));
        call();
        REQUEST.set(outer);
    }
}

#[springtide::test(runtime = builder().decorator(RequestDecorator).decorator(AppendDigit(2)).decorator(AppendDigit(3)))]
async fn first_decorator_is_outermost(test: TestRuntime) {
    let pool = test.executor("default").unwrap();
    REQUEST.set(Some(1));
    let calls = [false, true].map(|is_async| spawn_call(&pool, is_async, || REQUEST.get()));
    REQUEST.set(None);
    assert_eq!(join_calls(calls).await, [Some(123); 2]);
}

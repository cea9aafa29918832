//! Start-up reports all errors together. The invalid registrations need a separate test binary.
#![expect(dead_code, reason = "a function is checked even if nothing calls it")]
use springtide::{Inline, OnFull, Pool, State, async_task, scheduled};
use springtide_tests::builder;

#[async_task("mial")]
fn never_called<T: Send + 'static>(_: T) {}

#[async_task("caller")]
async fn cannot_run_on_its_caller() {}

#[async_task(timeout = "${no.such.key}")]
fn unresolved_placeholder() {}

struct Db;

#[scheduled(fixed_rate = "1s", executor = "inline")]
fn needs_state(_: State<Db>, _: State<u8>) {}

#[scheduled(fixed_rate = "1s", name = "needs_state", calendar = "holidays")]
fn duplicate_name() {}

#[springtide::executor("mail")]
fn mail() -> Pool {
    Pool::new()
}

#[test]
fn reports_every_error_with_location_and_fix() {
    let error = builder()
        .executor("mail", Pool::new())
        .executor("caller", Pool::new().on_full(OnFull::CallerRuns))
        .executor("inline", Inline)
        .executor("inverted", Pool::new().core_size(5).max_size(2))
        .executor("empty", Pool::new().max_size(0))
        .start()
        .unwrap_err();

    let expected: [&[&str]; 11] = [
        &[
            "`never_called` at tests/tests/startup_problems.rs:7",
            "no executor `mial`; did you mean `mail`?",
        ],
        &["`cannot_run_on_its_caller` at", ":10", "wait_for_room"],
        &["`unresolved_placeholder` at", "`timeout`", "no.such.key"],
        &["job `needs_state` at", ":18", "no state of type `startup_problems::Db`", ".state("],
        &["no state of type `u8`"],
        &["`inline` is inline", "give it a pool"],
        &["two jobs are named `needs_state`", ":18", ":21"],
        &["no calendar `holidays`"],
        &["`mail` is declared twice", ":24"],
        &["executor `inverted` at", "`core_size` (5) is above `max_size` (2)"],
        &["executor `empty` at", "`max_size` is 0"],
    ];
    for parts in expected {
        assert!(
            error.problems().iter().any(|message| parts.iter().all(|part| message.contains(part))),
            "{parts:?} in {error}"
        );
    }
    assert_eq!(error.problems().len(), expected.len(), "{error}");
    assert!(springtide::Handle::current().is_none());
}

//! `list_calls`, `count_calls` and `find_call`.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;
use springtide::cluster::{
    Batch, CallFilter, CallInfo, CallState, ClusterErrorKind, ClusterHandle,
};

use crate::fixture::{
    Fixture, HOUR, read_call, record_number, return_error, wait_at_barrier, wait_for_count,
    wait_until,
};

define_tests!(pages_equal_a_filtered_list, describes_a_call, refuses_invalid_filters);

const KEYS: [&str; 4] = ["a", r"\0", "\0", "'{calls}%é"];

/// Stores calls in every state, none of which then changes.
async fn store_calls_in_every_state(cluster: &ClusterHandle) -> Vec<CallInfo> {
    let mut ids = Vec::new();
    for (key, number) in KEYS.into_iter().cycle().zip(0..12) {
        ids.push(record_number(number).await.unwrap().id().to_owned());
        ids.push(return_error(key.into()).await.unwrap().id().to_owned());
        ids.push(wait_at_barrier(key, number).await.unwrap().id().to_owned());
        ids.push(record_number(number).delay(HOUR).await.unwrap().id().to_owned());
    }
    for (state, count) in
        [(CallState::Succeeded, 12), (CallState::Dead, 12), (CallState::Blocked, 8)]
    {
        wait_for_count(cluster, state, count).await;
    }
    assert!(cluster.cancel_call(ids.last().unwrap()).await.unwrap());
    cluster.pause_function("record_number").await.unwrap();
    ids.push(record_number(0).unique("a").await.unwrap().id().to_owned());
    ids.push(wait_at_barrier("a", 0).unique("a").delay(HOUR).await.unwrap().id().to_owned());
    let batch = Batch::new().add_calls((0..3).map(record_number));
    batch.set_continuation(record_number(0)).await.unwrap();
    let list = async || cluster.list_calls(CallFilter::default()).await.unwrap();
    wait_until(async || list().await.iter().filter(|it| it.progress.is_some()).count() == 4).await;

    let calls = list().await;
    assert!(calls.iter().rev().map(|call| &call.id).take(ids.len()).eq(&ids));
    assert_eq!(calls.len(), ids.len() + 4);
    assert!(CallState::ALL.iter().all(|&state| calls.iter().any(|call| call.state == state)));
    calls
}

fn create_random_filter(random: &mut Rng, calls: &[CallInfo]) -> CallFilter {
    let mut filter = CallFilter::default().with_limit(random.usize(1..20));
    let mut pick_call = |one_in: u8| random.choice(calls).filter(|_| random.u8(..one_in) == 0);
    filter.function = pick_call(2).map(|call| call.function.clone());
    filter.states = (0..3).filter_map(|_| Some(pick_call(3)?.state)).collect();
    filter.created_from = pick_call(4).map(|call| call.created_at);
    filter.created_before = pick_call(4).map(|call| call.created_at);
    filter.finished_from = pick_call(4).and_then(|call| call.finished_at);
    filter.finished_before = pick_call(4).and_then(|call| call.finished_at);
    filter.key = pick_call(1).and_then(|call| call.limit_key.clone());
    filter.batch_id = pick_call(1).and_then(|call| call.batch_id.clone());
    filter
}

fn is_match(filter: &CallFilter, call: &CallInfo) -> bool {
    let check_finish =
        |is_in_range: &dyn Fn(Timestamp) -> bool| call.finished_at.is_some_and(is_in_range);
    filter.function.as_ref().is_none_or(|name| *name == call.function)
        && (filter.states.is_empty() || filter.states.contains(&call.state))
        && (filter.key.is_none() || filter.key == call.limit_key || filter.key == call.unique_key)
        && (filter.batch_id.as_ref())
            .is_none_or(|id| call.batch_id.as_ref() == Some(id) && *id != call.id)
        && filter.created_from.is_none_or(|from| call.created_at >= from)
        && filter.created_before.is_none_or(|before| call.created_at < before)
        && filter.finished_from.is_none_or(|from| check_finish(&|at| at >= from))
        && filter.finished_before.is_none_or(|before| check_finish(&|at| at < before))
}

async fn pages_equal_a_filtered_list(cluster: &ClusterHandle, fixture: &Fixture) {
    let calls = store_calls_in_every_state(cluster).await;
    for seed in 0..100 {
        let mut filter = create_random_filter(&mut Rng::with_seed(seed), &calls);
        let expected: Vec<_> = calls.iter().filter(|it| is_match(&filter, it)).cloned().collect();
        assert_eq!(
            cluster.count_calls(filter.clone()).await,
            Ok(expected.len() as u64),
            "{filter:?}"
        );
        for page in expected.chunks(filter.limit) {
            assert_eq!(cluster.list_calls(filter.clone()).await.unwrap(), page, "{filter:?}");
            filter = filter.with_cursor(&page.last().unwrap().id);
        }
        assert_eq!(cluster.list_calls(filter).await, Ok(Vec::new()), "{seed}");
    }
    let counts = cluster.count_calls_by_function().await.unwrap();
    let find = |name: &str| {
        let it = counts.iter().find(|counts| counts.function == name).unwrap();
        (it.is_paused, [it.ready, it.delayed, it.blocked, it.pending, it.running, it.dead])
    };
    assert_eq!(find("record_number"), (true, [4, 11, 0, 1, 0, 0]));
    assert_eq!(find("wait_at_barrier"), (false, [0, 1, 8, 0, 4, 0]));
    assert_eq!(find("return_error"), (false, [0, 0, 0, 0, 0, 12]));

    let (status, functions) = cluster.read_status_and_counts().await.unwrap();
    let [queue] = &status.queues[..] else { panic!("expected one queue: {status:?}") };
    assert_eq!((queue.waiting, queue.limited, queue.running, queue.dead), (25, 8, 4, 12));
    assert!(functions.iter().all(|function| function.executor == queue.executor));
    assert!(functions.iter().map(|it| it.is_paused).eq(counts.iter().map(|it| it.is_paused)));
    fixture.barrier.add_permits(12);
}

async fn describes_a_call(cluster: &ClusterHandle, _: &Fixture) {
    let (message, started_at) = ("é".repeat(3000), Timestamp::now() - HOUR);
    let dead = return_error(message.clone()).unique("key").await.unwrap();
    dead.result().await.unwrap_err();
    let call = read_call(cluster, &dead.id().to_lowercase()).await;
    assert_eq!((&*call.id, &*call.function), (dead.id(), "return_error"));
    assert_eq!((call.state, call.attempts, call.result), (CallState::Dead, 1, None));
    assert_eq!(call.arguments, json!({ "message": message }));
    assert_eq!((call.error.as_ref(), &call.failed_attempts[0].error), (Some(&message), &message));
    assert_eq!(call.unique_key.as_deref(), Some("key"));
    assert!((started_at..=Timestamp::now()).contains(&call.created_at));

    let succeeded = record_number(7).await.unwrap();
    succeeded.result().await.unwrap();
    let call = read_call(cluster, succeeded.id()).await;
    assert_eq!((call.state, call.attempts), (CallState::Succeeded, 1));
    assert_eq!((call.result, call.error, call.run_at), (Some(json!(7)), None, None));
}

async fn refuses_invalid_filters(cluster: &ClusterHandle, _: &Fixture) {
    record_number(0).delay(HOUR).await.unwrap();
    let all = CallFilter::default;
    for (filter, expected) in [
        (all().with_limit(1001), "`limit` is 1001"),
        (all().with_cursor("last"), "`cursor` is \"last\""),
        (all().with_batch(""), "`batch_id` is \"\""),
    ] {
        let error = cluster.list_calls(filter).await.unwrap_err();
        assert_eq!(error.kind(), ClusterErrorKind::InvalidInput);
        assert!(error.to_string().contains(expected), "{error}");
    }
    for filter in [
        all().with_function("record_number\0"),
        all().with_key(""),
        all().with_created_before(Timestamp::MIN),
        all().with_created_from(Timestamp::MAX),
    ] {
        assert_eq!(cluster.cancel_calls(filter).await, Ok(0));
    }
    assert_eq!(cluster.find_call("no id").await, Ok(None));
    assert_eq!(cluster.cancel_call("no id").await, Ok(false));
}

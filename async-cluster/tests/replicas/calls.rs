//! Durable calls while nothing crashes.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::{TestCluster, assert_contains, assert_distinct, read_clock};
use crate::protocol::{Call, Command, DeadCall, Phase, StoreOptions};

pub(crate) fn saturated_replica_keeps_its_calls_and_its_limit(cluster: &mut TestCluster) {
    cluster.options.dead_after_secs = Some(5);
    let [first, ..] = cluster.start_replicas::<3>();
    cluster.execute(first, &Command::StoreMany(0..40, Some("go".into())));
    cluster.wait_for_events(6, "narrow", Phase::Started);
    sleep(Duration::from_secs(8));

    let started = cluster.list_starts("narrow");
    let count_starts = |replica| started.iter().filter(|event| event.replica == replica).count();
    assert_eq!([0, 1, 2].map(count_starts), [2, 2, 2]);
    let status = cluster.read_status(first);
    assert_eq!(status.replicas.len(), 3);
    assert_eq!(status.replicas.iter().filter(|(_, is_self)| *is_self).count(), 1);
    // A consumer that has stalled shows in the age of the oldest call.
    let queue = &status.queues["narrow"];
    assert_eq!((queue.waiting, queue.running, queue.dead), (34, 6, 0));
    assert!(queue.oldest_waiting >= Some(Duration::from_secs(7)), "{queue:?}");

    cluster.open_barrier("go");
    cluster.wait_for_events(40, "narrow", Phase::Finished);
    assert_distinct(&cluster.list_starts("narrow"));
    cluster.wait_until("an empty queue", |cluster| {
        cluster.read_status(first).queues["narrow"].running == 0
    });
    assert_eq!(cluster.read_status(first).queues["narrow"].oldest_waiting, None);
}

pub(crate) fn stores_one_call_for_each_key(cluster: &mut TestCluster) {
    let [a, b] = cluster.start_replicas();
    let key = "'; DROP TABLE calls; -- ü";
    let (id, is_new) = cluster
        .try_store_call(a, Call::Wide(1, Some("go".into())), StoreOptions::from_key(key))
        .unwrap();
    assert!(is_new);
    assert_eq!(
        cluster.try_store_call(b, Call::Wide(2, None), StoreOptions::from_key(key)),
        Ok((id.clone(), false))
    );
    cluster.open_barrier("go");
    assert_eq!(cluster.wait_for_result(b, &format!(" {} ", id.to_lowercase())), Ok(1));
    assert_eq!(
        cluster.try_store_call(a, Call::Wide(3, None), StoreOptions::from_key(key)),
        Ok((id, false))
    );
    assert_eq!(cluster.list_starts("wide").len(), 1);

    // A key belongs to one function.
    let text = "NUL \0, \"quotes\", \\u0000, 🌊";
    let (id, is_new) =
        cluster.try_store_call(a, Call::Echo(text.into(), 1), StoreOptions::from_key(key)).unwrap();
    assert!(is_new);
    assert_eq!(cluster.wait_for_result(b, &id), Ok(text.to_owned()));
    assert!(
        cluster.wait_for_result::<()>(a, "nonsense\0").unwrap_err().contains("there is no call")
    );
}

pub(crate) fn never_starts_delayed_call_early(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    let due: Vec<_> = (0..10)
        .map(|number| {
            let (made, delay) = (read_clock(), 100 + 110 * number);
            let options = StoreOptions::from_delay(delay.into());
            cluster.try_store_call(replica, Call::Wide(number, None), options).unwrap();
            made + i64::from(delay)
        })
        .collect();
    for event in cluster.wait_for_events(10, "wide", Phase::Started) {
        assert!(event.at >= due[usize::try_from(event.tag).unwrap()], "{event:?} of {due:?}");
    }

    let max_delay = StoreOptions::from_delay(u64::MAX);
    cluster.try_store_call(replica, Call::Narrow(0, None), max_delay).unwrap();
    let queue = &cluster.read_status(replica).queues["narrow"];
    assert_eq!((queue.waiting, queue.oldest_waiting), (1, None));
}

pub(crate) fn retries_kills_and_requeues_failing_call(cluster: &mut TestCluster) {
    let [a, b] = cluster.start_replicas();
    let [flaky, hangs] = [Call::Flaky, Call::Hang].map(|call| cluster.store_call(a, call));
    let (panics, _) = cluster.try_store_call(a, Call::Panic, StoreOptions::from_key("k")).unwrap();
    let error = cluster.wait_for_result::<()>(b, &flaky).unwrap_err();
    assert!(error.contains("is dead: still broken: a \u{fffd} in the text"), "{error}");
    assert!(cluster.wait_for_result::<()>(b, &panics).unwrap_err().contains("expected panic"));
    assert!(cluster.wait_for_result::<()>(b, &hangs).unwrap_err().contains("timed out after 1s"));

    let starts: Vec<_> =
        cluster.wait_for_events(3, "flaky", Phase::Started).iter().map(|event| event.at).collect();
    assert!(
        starts.len() == 3 && starts[1] - starts[0] >= 500 && starts[2] - starts[1] >= 1000,
        "{starts:?}"
    );
    assert!(cluster.wait_for_failure(&flaky).contains("still broken"));
    assert_eq!(cluster.list_failures("still broken").len(), 1, "only the death is reported");
    assert_eq!(cluster.read_status(b).queues["default"].dead, 3);
    let dead: Vec<DeadCall> = cluster.request(b, &Command::ListDeadCalls).unwrap();
    let dead = dead.iter().find(|call| call.id == flaky).unwrap();
    assert_eq!((&*dead.function, dead.attempts), ("flaky", 3));
    assert!(dead.error.starts_with("still broken"));

    cluster.open_barrier("repaired");
    assert_eq!(cluster.request(b, &Command::Requeue(flaky.clone())), Ok(true));
    assert_eq!(cluster.wait_for_result(a, &flaky), Ok(()));
    for command in
        [Command::Requeue(flaky.clone()), Command::Discard(flaky), Command::Requeue("\0".into())]
    {
        assert_eq!(cluster.request(b, &command), Ok(false));
    }
    assert_eq!(cluster.request(b, &Command::Discard(panics)), Ok(true));
    assert_eq!(cluster.read_status(b).queues["default"].dead, 1);
    let (_, is_new) = cluster.try_store_call(a, Call::Panic, StoreOptions::from_key("k")).unwrap();
    assert!(is_new, "a discarded call frees its key");
}

pub(crate) fn refuses_values_that_cannot_be_stored(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    for (call, options, expected_text) in [
        (Call::Echo("x".repeat(1 << 20), 1), StoreOptions::default(), "the limit is 1048576"),
        (
            Call::Optional("NaN".into(), "1".into()),
            StoreOptions::default(),
            "would arrive as another value",
        ),
        (Call::Invert("NaN".into()), StoreOptions::default(), "argument `value`"),
        (Call::Flaky, StoreOptions::from_key(""), "a key must have"),
        (Call::Flaky, StoreOptions::from_key("a\0"), "a key must have"),
        (Call::Flaky, StoreOptions::from_key(&"k".repeat(513)), "a key must have"),
    ] {
        let error = cluster.try_store_call(replica, call, options).unwrap_err();
        assert_contains(&error, expected_text);
    }
    assert_eq!(cluster.database.count_all_calls(), 0);

    // A call whose result cannot be kept has still succeeded, and must not run again.
    for (call, expected_text) in [
        (Call::Echo("x".into(), 1 << 20), "max_call_size"),
        (Call::Invert("0".into()), "its result"),
        (Call::Optional("1".into(), "NaN".into()), "would arrive as another value"),
    ] {
        let id = cluster.store_call(replica, call);
        let error = cluster.wait_for_result::<()>(replica, &id).unwrap_err();
        assert!(error.contains("succeeded, but") && error.contains(expected_text), "{error}");
        cluster.wait_for_failure(&id);
    }
    assert_eq!(cluster.database.count_finished("succeeded"), 3);

    let id = cluster.store_call(replica, Call::Invert("0.9090909090909091".into()));
    assert_eq!(cluster.wait_for_result(replica, &id), Ok(1.0 / 0.909_090_909_090_909_1));
}

pub(crate) fn keeps_and_reports_calls_that_this_build_cannot_run(cluster: &mut TestCluster) {
    let [old] = cluster.start_replicas();
    let later = || StoreOptions::from_delay(3_600_000);
    let ids = [1, 2, 3]
        .map(|number| cluster.try_store_call(old, Call::Wide(number, None), later()).unwrap().0);
    cluster.execute(old, &Command::ShutDown);

    let rewrite = |cluster: &TestCluster, id: &str, function: &str, arguments: &str| {
        cluster.database.execute(&format!(
            "UPDATE {{calls}} SET function_name = '{function}', arguments = '{arguments}', run_at = 0
             WHERE id = '{id}'"
        ));
    };
    rewrite(cluster, &ids[0], "newer", r#"{"number":1}"#);
    rewrite(cluster, &ids[1], "wide", r#"{"number":"two"}"#);
    rewrite(cluster, &ids[2], "wide", r#"{"number":3,"dry_run":true}"#);

    let [replica] = cluster.start_replicas();
    assert!(cluster.wait_for_failure("does not have").contains("name = \"newer\""));
    cluster.wait_for_failure("cannot decode");
    let format_condition =
        |text| format!("state = 'delayed' AND failure_count = 0 AND error LIKE '%{text}%'");
    cluster.wait_until("both to be delayed", |cluster| {
        ["`number`", "`dry_run`"].map(|text| cluster.database.count_calls(&format_condition(text)))
            == [1, 1]
    });
    assert_eq!(cluster.read_status(replica).queues["unknown function: newer"].waiting, 1);
    assert!(cluster.list_starts("wide").is_empty());

    // As if a build that understands them had arrived. An `Option` that is missing is `None`.
    for (id, number) in ids.iter().zip(1..) {
        rewrite(cluster, id, "wide", &format!(r#"{{"number":{number}}}"#));
        assert_eq!(cluster.wait_for_result(replica, id), Ok(number));
    }
}

/// As when a function is removed while all its calls wait for its `rate_limit`.
pub(crate) fn reports_blocked_calls_of_unknown_function(cluster: &mut TestCluster) {
    drop(cluster.connect(&cluster.database.url).unwrap());
    cluster.database.execute(
        "INSERT INTO {calls} (id, function_name, arguments, state, run_at, limit_scope, limit_key)
         VALUES ('01MBTZAVHKFQ5JGB4CBWPYNFSQ', 'removed', '{}', 'blocked', 0, 'function removed', '')",
    );
    cluster.start_replicas::<1>();
    assert_contains(&cluster.wait_for_failure("does not have"), "name = \"removed\"");
}

pub(crate) fn prunes_succeeded_calls_but_not_dead_ones(cluster: &mut TestCluster) {
    cluster.options.keep_finished_secs = Some(2);
    let [replica] = cluster.start_replicas();
    cluster
        .database
        .execute("INSERT INTO {replicas} (id, last_seen_at, max_seen_at) VALUES ('old', 0, 0)");
    let dead = cluster.store_call(replica, Call::Panic);
    cluster.wait_for_result::<()>(replica, &dead).unwrap_err();
    let (id, _) =
        cluster.try_store_call(replica, Call::Wide(1, None), StoreOptions::from_key("k")).unwrap();
    let finished = cluster.wait_for_events(1, "wide", Phase::Finished)[0].at;

    assert_eq!(cluster.wait_for_result(replica, &id), Ok(1));
    cluster.wait_until("the call to be pruned", |cluster| {
        cluster.database.count_finished("succeeded") == 0
    });
    assert!(read_clock() - finished >= 2000);
    let count_old_replicas = "SELECT count(*) FROM {replicas} WHERE id = 'old'";
    cluster.wait_until("the old replica to be pruned", |cluster| {
        cluster.database.fetch_number(count_old_replicas) == 0
    });
    assert_eq!(cluster.database.count_finished("dead"), 1);
    assert!(
        cluster
            .try_store_call(replica, Call::Wide(2, None), StoreOptions::from_key("k"))
            .unwrap()
            .1,
        "the key is free again"
    );
}

pub(crate) fn stores_unawaited_calls_at_shutdown(cluster: &mut TestCluster) {
    let [first] = cluster.start_replicas();
    cluster.execute(first, &Command::StoreMany(0..500, None));
    cluster.execute(first, &Command::ShutDown);
    assert_eq!(cluster.database.count_all_calls(), 500);
    assert_eq!(cluster.database.count_calls("state = 'running'"), 0);
    assert!(
        cluster
            .try_store_call(first, Call::Flaky, StoreOptions::default())
            .unwrap_err()
            .contains("runtime")
    );

    let [second] = cluster.start_replicas();
    cluster.wait_for_events(500, "narrow", Phase::Finished);
    assert_distinct(&cluster.list_starts("narrow"));
    assert_eq!(cluster.read_status(second).replicas.len(), 1, "the first has left");
    assert_eq!(cluster.list_failures(""), [""; 0]);
}

/// A replica that finishes calls quickly claims more than it has permits for.
pub(crate) fn releases_prefetched_calls_to_idle_replica(cluster: &mut TestCluster) {
    let [first] = cluster.start_replicas();
    cluster.execute(first, &Command::StoreMany(0..2, Some("short".into())));
    cluster.wait_for_events(2, "narrow", Phase::Started);
    cluster.execute(first, &Command::StoreMany(2..100, None));
    cluster.wait_until("the short calls", |cluster| cluster.database.count_all_calls() == 100);
    sleep(Duration::from_secs(1));
    cluster.execute(first, &Command::StoreMany(100..104, Some("long".into())));
    cluster.wait_until("the long calls", |cluster| cluster.database.count_all_calls() == 104);
    cluster.open_barrier("short");
    cluster.wait_for_events(102, "narrow", Phase::Started);

    cluster.start_replicas::<1>();
    assert_distinct(&cluster.wait_for_events(104, "narrow", Phase::Started));
}

pub(crate) fn releases_unstarted_calls_behind_blocking_ones(cluster: &mut TestCluster) {
    const CALL_COUNT: u32 = 200;
    cluster.environment.push(("TOKIO_WORKER_THREADS", "2".to_owned()));
    let [first] = cluster.start_replicas();
    (0..CALL_COUNT)
        .for_each(|number| cluster.drop_call(first, Call::Block(number), StoreOptions::default()));
    cluster.wait_for_events(1, "block", Phase::Started);

    let [second] = cluster.start_replicas();
    let starts = cluster.wait_for_events(CALL_COUNT as usize, "block", Phase::Started);
    assert_distinct(&starts);
    let second_count = starts.iter().filter(|event| event.replica == second).count();
    assert!(second_count >= 20, "the second replica ran {second_count} calls");
}

/// All parents are stored before any runs, on an executor with two permits.
pub(crate) fn parents_await_children_on_one_executor(cluster: &mut TestCluster) {
    let [producer] = cluster.start_replicas();
    cluster.execute(producer, &Command::BeginShutdown);
    for call in (0..600).map(Call::Parent).chain((0..50).map(Call::BlockingParent)) {
        cluster.drop_call(producer, call, StoreOptions::default());
    }
    cluster.execute(producer, &Command::ShutDown);

    cluster.start_replicas::<1>();
    // In steps, so that the timeout detects a deadlock and not a slow machine.
    for count in (100..=1300).step_by(100) {
        cluster.wait_until(&format!("{count} parents and children"), |cluster| {
            cluster.database.count_finished("succeeded") >= count
        });
    }
    assert_eq!(cluster.database.count_finished("succeeded"), 1300);
    assert_distinct(&cluster.list_starts("narrow"));
}

pub(crate) fn runs_awaited_calls_during_shutdown(cluster: &mut TestCluster) {
    // Longer than the test waits for a reply.
    cluster.write_config("fan_out = '0s'\n[shutdown]\ngrace = '10m'");
    let [replica] = cluster.start_replicas();
    cluster.wait_until("the job's calls", |cluster| cluster.database.count_all_calls() == 6);
    cluster.wait_for_events(2, "narrow", Phase::Started);
    cluster.store_call(replica, Call::Narrow(99, None));
    cluster.execute(replica, &Command::BeginShutdown);
    cluster.open_barrier("go");
    cluster.execute(replica, &Command::ShutDown);

    cluster.wait_for_events(1, "fan_out", Phase::Finished);
    cluster.wait_for_failure("will not run before this runtime has shut down");
    assert_eq!(
        cluster.database.count_finished("succeeded"),
        6,
        "the unawaited call is not claimed"
    );
}

pub(crate) fn refused_outcome_stops_no_other_call(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    cluster.database.add_check("finished_calls", "text_check", "{row}error LIKE '%forbidden%'");
    cluster.database.add_check("finished_calls", "function_check", "{row}function_name = 'invert'");
    cluster.database.add_check("calls", "argument_check", "{row}arguments LIKE '%invalid%'");

    let blocked = cluster.store_call(replica, Call::Invert("2".into()));
    cluster.execute(replica, &Command::StoreMany(0..50, None));
    cluster.drop_call(replica, Call::Echo("invalid".into(), 1), StoreOptions::default());
    cluster.execute(replica, &Command::StoreMany(50..100, None));
    let error = cluster.run_call::<()>(replica, Call::Fail("forbidden".into())).unwrap_err();
    assert_contains(&error, "is dead: the database refused");
    assert_contains(
        &cluster.wait_for_failure("could not store a call of `echo`"),
        "argument_check",
    );
    cluster.wait_until("the other calls", |cluster| {
        cluster.database.count_finished("succeeded") == 100
    });
    cluster.wait_until("a health problem", |cluster| {
        cluster.read_problem(replica).is_some_and(|problem| problem.contains("function_check"))
    });
    assert_eq!(cluster.run_call(replica, Call::Wide(1, None)), Ok(1));

    cluster.database.drop_check("finished_calls", "function_check");
    assert_contains(
        &cluster.wait_for_result::<f64>(replica, &blocked).unwrap_err(),
        "succeeded, but",
    );
    cluster.wait_until("health to return", |cluster| cluster.read_problem(replica).is_none());
}

pub(crate) fn stores_any_text_in_latin1_database(cluster: &mut TestCluster) {
    let encoding = "SELECT count(*) WHERE current_setting('server_encoding') = 'LATIN1'";
    assert_eq!(cluster.database.fetch_number(encoding), 1);
    let [replica] = cluster.start_replicas();
    assert_contains(&cluster.run_call::<()>(replica, Call::Fail("5 €".into())).unwrap_err(), "5 €");
    let (id, _) = cluster
        .try_store_call(replica, Call::Echo("€".into(), 2), StoreOptions::from_key("€"))
        .unwrap();
    assert_eq!(cluster.wait_for_result(replica, &id), Ok("€€".to_owned()));
}

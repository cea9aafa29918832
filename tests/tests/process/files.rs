//! Configuration files in their common formats and spellings.

use std::time::Duration;

use springtide::{Builder, ExecutorKind, Limits, OnFull, Pool, Runtime, StartError, scheduled};
use springtide_tests::builder;

use crate::lock_runtime;

#[scheduled(cron = "${app.billing.cron:-}")]
fn billing() {}

fn start_with(builder: Builder, name: &str, text: &str) -> Result<Runtime, StartError> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    std::fs::write(&path, text).unwrap();
    builder.executor("mail", Pool::new().core_size(2).max_size(4)).config_file(path).start()
}

#[test]
fn every_spelling_configures_same_pool() {
    let _runtime_guard = lock_runtime();
    let files = [
        (
            "springtide.toml",
            "[executors.mail]\nmax_size = 10\nkeep_alive = '30s'\non_full = 'discard_oldest'",
        ),
        (
            "springtide.toml",
            "\u{feff}[Executors.MAIL]\r\nmax-size = \" 10 \"\r\nkeepAlive = 30000\r\nonFull = 'DiscardOldest'\r\n",
        ),
        (
            "Springtide.TOML",
            "executors.mail = { maxPoolSize = 10.0, keepAliveSeconds = 30, rejectedExecutionHandler = 'DiscardOldestPolicy' }",
        ),
        (
            "app.toml",
            "port = 80\n[web]\nroot = '/'\n[springtide.executors.mail]\nmax_size = 10\nkeep_alive = 'PT30S'\non_full = 'discard-oldest'",
        ),
        (
            "app.toml",
            "[database]\nurl = 'x'\n[executors.mail]\nmax_size = '${size:10}'\nkeep_alive = '30 s'\non_full = 'DISCARD_OLDEST'",
        ),
        (
            "application.yml",
            "\u{feff}server:\r\n  port: 80\r\nspringtide:\r\n  jobs:\r\n  executors:\r\n    Mail:\r\n      on-full: discard oldest\r\n      pool:\r\n        max-size: '10'\r\n        keep-alive: 30s\r\n",
        ),
        (
            "application.yaml",
            "---\nspringtide.executors.mail.max-size: 10\nspringtide.executors.mail:\n  keep_alive: 30s # comment\n  on_full: discard_oldest\n",
        ),
        (
            "merged.yml",
            "shared: &shared\n  max_size: 3\n  keep_alive: 30s\nspringtide.executors.mail:\n  <<: *shared\n  max_size: 10\n  on_full: discard_oldest\n",
        ),
    ];
    for (name, text) in files {
        let runtime =
            start_with(builder(), name, text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let mail = runtime.executor("mail").unwrap();
        let limits = Limits {
            core_size: Some(2),
            max_size: Some(10),
            queue_capacity: None,
            keep_alive: Some(Duration::from_secs(30)),
        };
        assert_eq!((mail.limits(), mail.on_full()), (limits, OnFull::DiscardOldest), "{text}");
    }
}

#[test]
fn environment_overrides_file_which_overrides_code() {
    let _runtime_guard = lock_runtime();
    let variables = [
        ("SPRINGTIDE__EXECUTORS__MAIL__MAX_SIZE", "30"),
        ("SPRINGTIDE_WEB_SERVICE_HOST", "injected"),
    ];
    let runtime = start_with(
        builder().environment(variables),
        "a.toml",
        "[executors.mail]\nmax_size = 10\ncore_size = 3",
    )
    .unwrap();
    let limits = runtime.executor("mail").unwrap().limits();
    assert_eq!((limits.core_size, limits.max_size), (Some(3), Some(30)));
}

#[test]
fn configuration_adds_executors_and_changes_their_kind() {
    let _runtime_guard = lock_runtime();
    let text =
        "[executors.reports]\n[executors.mail2]\nkind = 'pool'\n[executors.mail]\nkind = 'inline'";
    let runtime = start_with(builder(), "a.toml", text).unwrap();
    let kinds = ["reports", "mail2", "mail"].map(|name| runtime.executor(name).unwrap().kind());
    assert_eq!(kinds, [ExecutorKind::Pool, ExecutorKind::Pool, ExecutorKind::Inline]);
}

#[test]
fn accepts_key_referenced_by_placeholder() {
    let _runtime_guard = lock_runtime();
    for (name, text) in [
        ("springtide.toml", "app.billing.cron = '@daily'"),
        ("app.yml", "app:\n  billing:\n    cron: '@daily'\nspringtide:\n"),
    ] {
        let runtime = start_with(builder(), name, text).unwrap();
        assert!(runtime.scheduler().job("billing").unwrap().next_run().is_some());
    }
    for (name, text) in [("springtide.toml", ""), ("empty.yml", "# nothing yet\n")] {
        drop(start_with(builder(), name, text).unwrap());
    }
}

#[test]
fn error_states_file_key_and_fix() {
    let _runtime_guard = lock_runtime();
    let invalid_files = [
        (
            "[executors.mail]\nmax_sise = 1",
            "`executors.mail.max_sise`: there is no key `max_sise`; did you mean `max_size`?",
        ),
        ("[executors.mial]\nmax_size = 1", "nothing uses an executor `mial`; did you mean `mail`?"),
        ("[executors.mailExecutor]\nmax_size = 3", "did you mean `mail`?"),
        ("[jobs.billing]\ninitial_delay = '1h'", "a cron trigger has no `initial_delay`"),
        ("[executers.mail]\nmax_size = 1", "did you mean `executors`?"),
        ("[jobs.biling]\nenabled = false", "there is no job `biling`; did you mean `billing`?"),
        ("[jobs.billing]\ncorn = '@daily'", "did you mean `cron`?"),
        ("[jobs.billing]\ncron = '0 0 25 * * *'", "hour"),
        ("[jobs.billing]\nzone = 'Europe/Berln'", "Europe/Berlin"),
        ("[jobs.billing]\nfixed_rate = 0", "is zero"),
        ("[jobs.billing]\ncron = '@daily'\nfixed_rate = '1h'", "keep one"),
        ("[jobs.billing]\nexecutor = 'mial'", "did you mean `mail`?"),
        ("[executors.mail]\nmax_size = -1", "`-1` is not a count"),
        ("[executors.mail]\nmax_size = '1,000'", "`1,000` is not a count"),
        ("[executors.mail]\nmax_size = 1", "`core_size` (2) is above `max_size` (1)"),
        ("[executors.mail]\nmax_size = 5\nmaxPoolSize = 6", "one setting with two values"),
        ("[executors.mail]\non_full = 'block'", "`caller_runs`"),
        ("[executors]\nmax_size = 1", "needs the executor's name"),
        ("[shutdown]\ngrace = 'soon'", "`shutdown.grace`"),
        ("timeout = '1s'", "there is no section `timeout`"),
        ("[executors.mail", "line 1"),
    ];
    for (text, expected) in invalid_files {
        let error = start_with(builder(), "springtide.toml", text).unwrap_err();
        let [message] = error.problems() else { panic!("{text}: {error}") };
        assert!(
            message.contains("springtide.toml") && message.contains(expected),
            "{text}: {message}"
        );
    }
}

#[test]
fn error_states_variable_or_path() {
    let _runtime_guard = lock_runtime();
    let get_start_error = |builder: Builder| builder.start().unwrap_err().to_string();
    let variable = |name| get_start_error(builder().environment([(name, "many")]));
    assert!(
        variable("SPRINGTIDE__EXECUTORS__DEFAULT__MAX_SIZE")
            .contains("`SPRINGTIDE__EXECUTORS__DEFAULT__MAX_SIZE`: `many` is not a count")
    );
    assert!(variable("SPRINGTIDE_EXECUTORS_DEFAULT_MAX_SIZE").contains("separated by two"));
    let misplaced_section = "[executors.mail]\nmax_size = 3\n[springtide.shutdown]\ngrace = '1s'";
    assert!(
        start_with(builder(), "app.toml", misplaced_section)
            .unwrap_err()
            .to_string()
            .contains("move it there")
    );
    assert!(
        get_start_error(builder().config_file("missing.toml"))
            .contains("missing.toml: cannot read")
    );
    assert!(get_start_error(builder().config_file("app.ini")).contains(".yml or .properties"));
}

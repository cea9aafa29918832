//! The spans of runs, and the log lines of failures.

use std::io;
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Runtime, async_task, scheduled};
use springtide_tests::Log;

/// The lines of every test in this process, since a failure is logged on any thread.
fn list_lines(function: &str) -> Vec<String> {
    struct Writer(Log<String>);
    impl io::Write for Writer {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(String::from_utf8_lossy(bytes).into_owned());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    static LINES: std::sync::OnceLock<Log<String>> = std::sync::OnceLock::new();
    let lines = LINES.get_or_init(|| {
        let lines = Log::default();
        let written = lines.clone();
        tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(move || Writer(written.clone()))
            .init();
        lines
    });
    lines.items().into_iter().filter(|line| line.contains(&format!("`{function}`"))).collect()
}

#[async_task(retry = 30, backoff = "1ms", multiplier = 1)]
async fn charge() -> Result<(), &'static str> {
    Err("declined")
}

#[springtide::test(runtime = Runtime::builder())]
async fn failures_are_logged_in_the_span_of_the_call_at_a_limited_rate(test: TestRuntime) {
    list_lines("charge");
    tracing::info_span!("request", order = 7).in_scope(charge);
    test.advance(Duration::from_secs(1)).await;
    let lines = list_lines("charge");
    assert_eq!(lines.len(), 11, "{lines:?}");
    assert!(lines.iter().all(|it| it.contains("request{order=7}") && it.contains("declined")));
    assert!(lines[0].contains("WARN") && lines[0].contains("attempt 1 of"), "{lines:?}");
    assert!(lines[10].contains("ERROR"), "{lines:?}");
    assert_eq!(test.take_failures().len(), 1);
}

#[scheduled(initial_delay = "1s", retry = 1)]
fn sweep() -> Result<(), &'static str> {
    Err("locked")
}

#[springtide::test(runtime = Runtime::builder(), jobs = ["sweep"])]
async fn each_attempt_of_a_run_has_a_span(test: TestRuntime) {
    list_lines("sweep");
    test.advance(Duration::from_secs(2)).await;
    let lines: Vec<_> =
        list_lines("sweep").into_iter().filter(|it| it.contains("locked")).collect();
    assert_eq!((lines.len(), test.take_failures().len()), (2, 1), "{lines:?}");
    for (line, attempt) in lines.iter().zip(["attempt=1}", "attempt=2}"]) {
        assert!(line.contains(r#"job{function="sweep" id="#) && line.contains(attempt), "{line}");
    }
}

//! Signals and standard error, on real processes.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

struct Service {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Service {
    fn start(behaviour: &str, grace: &str) -> Self {
        Self::start_program(env!("CARGO_BIN_EXE_service"), behaviour, grace)
    }

    fn start_program(program: &str, behaviour: &str, grace: &str) -> Self {
        let mut command = Command::new(program);
        command.arg(behaviour).env("SPRINGTIDE__SHUTDOWN__GRACE", grace);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Sends the signal once the service has printed `line`.
    fn signal_after(&mut self, line: &str, signal: &str) {
        assert!(self.lines.any(|printed| printed.unwrap() == line));
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the exit, and returns the exit code, the remaining output and standard error.
    fn wait_for_exit(self) -> (Option<i32>, Vec<String>, String) {
        let lines = self.lines.map(Result::unwrap).collect();
        let output = self.child.wait_with_output().unwrap();
        (output.status.code(), lines, String::from_utf8(output.stderr).unwrap())
    }
}

fn count_sent(lines: &[String]) -> usize {
    lines.iter().filter(|line| line.starts_with("sent")).count()
}

#[test]
fn signal_drops_main_body_and_drains_full_queue() {
    for signal in ["TERM", "INT"] {
        let mut service = Service::start("unaware", "1h");
        service.signal_after("ready", signal);
        let (code, lines, stderr_text) = service.wait_for_exit();
        assert_eq!((code, count_sent(&lines), &*stderr_text), (Some(0), 100, ""));
    }
}

#[test]
fn main_that_awaits_signal_finishes_and_can_make_calls() {
    let mut service = Service::start("graceful", "1h");
    service.signal_after("ready", "TERM");
    let (code, lines, _) = service.wait_for_exit();
    assert_eq!((code, count_sent(&lines)), (Some(0), 100));
    assert!(lines.contains(&"stopped gracefully: true".to_owned()));
}

#[test]
fn signal_drains_calls_while_main_blocks() {
    let mut service = Service::start_program(env!("CARGO_BIN_EXE_blocking_service"), "", "1h");
    service.signal_after("ready", "TERM");
    assert_eq!(service.wait_for_exit(), (Some(0), vec!["finished".to_owned()], String::new()));
}

#[test]
fn stuck_call_is_reported_and_does_not_prevent_exit() {
    let mut service = Service::start("stuck", "100ms");
    service.signal_after("ready", "TERM");
    let (code, _, stderr_text) = service.wait_for_exit();
    assert_eq!(code, Some(1), "work was lost");
    assert!(
        stderr_text.contains("aborting `stuck_export` on `default` (1 running)"),
        "{stderr_text}"
    );
}

#[test]
fn second_signal_exits_process() {
    let mut service = Service::start("stuck", "1h");
    service.signal_after("ready", "TERM");
    service.signal_after("draining", "TERM");
    assert_eq!(service.wait_for_exit().0, Some(143));
}

#[test]
fn rate_limits_failures_on_stderr_without_subscriber() {
    let (_, _, stderr_text) = Service::start("many-failures", "1h").wait_for_exit();
    let lines: Vec<_> = stderr_text.lines().collect();
    assert_eq!(lines.len(), 11, "{stderr_text}");
    assert!(
        lines[0].contains("`fail` on executor `default` failed: failure")
            && lines[0].contains("service.rs")
    );
    assert!(lines[10].contains("990 more failures of `fail`"));
}

#[test]
fn startup_error_is_printed_and_fails_process() {
    let (code, _, stderr_text) = Service::start("many-failures", "whenever").wait_for_exit();
    assert_eq!(code, Some(1));
    assert!(stderr_text.contains("SPRINGTIDE__SHUTDOWN__GRACE"), "{stderr_text}");
}

#[test]
fn overloaded_default_pool_rejects_within_memory_limit() {
    // 512 stacks of 2 MiB count against the cap, which leaves about 400 MB for the queue.
    let capped = r#"ulimit -d 1450000 && exec "$0" overload"#;
    let mut command = Command::new("sh");
    command.args(["-c", capped, env!("CARGO_BIN_EXE_service")]);
    // On a busy machine, the million queued calls can exceed the default grace period.
    let output = command.env("SPRINGTIDE__SHUTDOWN__GRACE", "10m").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{} rejected\n", 100_000 - 512));
}

#[test]
fn aborts_main_that_exceeds_grace_period() {
    let mut service = Service::start("ignores-signal", "100ms");
    service.signal_after("ready", "TERM");
    let (code, _, stderr_text) = service.wait_for_exit();
    assert!(code == Some(1) && stderr_text.contains("`main` has not returned"), "{stderr_text}");
}

#[test]
fn main_and_calls_share_one_grace_period() {
    let mut service = Service::start("late-call", "1s");
    service.signal_after("ready", "TERM");
    let (_, _, stderr_text) = service.wait_for_exit();
    assert!(stderr_text.contains("aborting `finish_after_grace_period`"), "{stderr_text}");
}

#[test]
fn blocking_main_that_loses_work_fails_process() {
    let mut service =
        Service::start_program(env!("CARGO_BIN_EXE_blocking_service"), "stuck", "100ms");
    service.signal_after("ready", "TERM");
    assert_eq!(service.wait_for_exit().0, Some(1));
}

#[cfg(target_os = "linux")]
#[test]
fn rejects_calls_with_large_arguments_near_memory_limit() {
    for (option, limit_name) in [("-v", "RLIMIT_AS"), ("-d", "RLIMIT_DATA")] {
        for behaviour in ["large-fn", "large-async", "large-inline"] {
            let script = format!(r#"ulimit {option} {} && exec "$0" {behaviour}"#, 3 << 20);
            let arguments = ["-c", &script, env!("CARGO_BIN_EXE_service")];
            let output = Command::new("sh").args(arguments).output().unwrap();
            let message = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success(), "{behaviour} under {limit_name}: {output:?}");
            let expected = format!("of 3072 MiB, {limit_name})");
            assert!(
                message.contains("near its memory limit") && message.contains(&expected),
                "{message}"
            );
        }
    }
}

#[test]
fn logs_the_async_function_that_blocks_its_thread() {
    let mut service = Service::start("blocking-async", "1ms");
    let mut stderr_text = BufReader::new(service.child.stderr.take().unwrap()).lines();
    let line = stderr_text.next().unwrap().unwrap();
    service.child.kill().unwrap();
    assert!(line.contains("`parse_report` on executor `default`"), "{line}");
    assert!(line.contains("has blocked its tokio thread"), "{line}");
    service.wait_for_exit();
}

fn run_job_service(zone: &str) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_job_service")).env("TZ", zone).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn annotated_jobs_that_block_delay_no_other_job() {
    for zone in ["Europe/Berlin", ":Europe/Berlin", "UTC", "", "CET-1CEST,M3.5.0,M10.5.0/3"] {
        assert_eq!(run_job_service(zone), (Some(0), String::new()), "TZ={zone}");
    }
}

#[test]
fn invalid_tz_is_a_start_up_error_for_a_cron_job_without_zone() {
    for (zone, expected) in
        [("Europe/Berln", "Europe/Berlin"), ("\"Europe/Berlin\"", "quotation marks")]
    {
        let (code, stderr_text) = run_job_service(zone);
        assert_eq!(code, Some(1));
        assert!(
            ["`nightly`", "`TZ`", expected].iter().all(|part| stderr_text.contains(part)),
            "{stderr_text}"
        );
    }
}

use std::future::pending;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedRate, Once};
use springtide::{JobOptions, metrics::publish};
use tokio::time::sleep;

use crate::client::Client;
use crate::{MINUTE, SECOND, SPECIAL_CHARACTERS, create_builder, create_history_scheduler};

#[track_caller]
pub(crate) fn assert_contains_lines(text: &str, lines: &str) {
    for line in lines.lines().map(str::trim) {
        assert!(text.lines().any(|present| present == line), "no `{line}` in\n{text}");
    }
}

#[springtide::test(runtime = create_builder())]
async fn uses_micrometer_names_for_executors(test: TestRuntime) {
    let mail = test.executor("mail").unwrap();
    mail.try_spawn(async { Err::<(), _>("bounced") }).await.unwrap().unwrap_err();
    mail.spawn(sleep(3 * SECOND)).await.unwrap();
    (0..7).for_each(|_| drop(mail.spawn(pending::<()>())));

    let response = Client::new(&test).get("/metrics").await;
    assert_eq!(response.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    assert_contains_lines(
        &response.text,
        r#"# TYPE executor_completed_tasks_total counter
        executor_completed_tasks_total{name="mail"} 2
        executor_failed_tasks_total{name="mail"} 1
        executor_rejected_tasks_total{name="mail"} 2
        executor_active_threads{name="mail"} 2
        executor_queued_tasks{name="mail"} 3
        executor_queue_remaining_tasks{name="mail"} 0
        executor_pool_core_threads{name="mail"} 0
        executor_pool_max_threads{name="mail"} 2
        # TYPE executor_run_time_seconds histogram
        executor_run_time_seconds_bucket{name="mail",le="2.097152"} 1
        executor_run_time_seconds_bucket{name="mail",le="4.194304"} 2
        executor_run_time_seconds_bucket{name="mail",le="+Inf"} 2
        executor_run_time_seconds_sum{name="mail"} 3
        executor_run_time_seconds_count{name="mail"} 2"#,
    );
}

#[springtide::test(runtime = create_builder(), jobs = ["billing", "import"])]
async fn exports_only_jobs_with_history(test: TestRuntime) {
    let (often, slow) = (FixedRate::new(10 * SECOND), |_| sleep(MINUTE));
    create_history_scheduler(test.scheduler()).schedule(SPECIAL_CHARACTERS, often, slow).unwrap();
    test.scheduler().schedule("anonymous", often, slow).unwrap();
    test.job("billing").run_now().unwrap();
    test.advance(25 * SECOND).await;

    let page = Client::new(&test).get("/metrics").await.text;
    assert!(!page.contains("anonymous"));
    assert_contains_lines(
        &page,
        r#"tasks_scheduled_execution_seconds_count{name="billing",code_function="billing",code_namespace="api",outcome="SUCCESS"} 1
        tasks_scheduled_execution_seconds_sum{name="billing",code_function="billing",code_namespace="api",outcome="SUCCESS"} 2
        tasks_scheduled_execution_seconds_count{name="import",code_function="import",code_namespace="api",outcome="ERROR"} 3
        tasks_scheduled_last_success_seconds{name="billing"} 946684802
        tasks_scheduled_last_success_seconds{name="import"} 0
        tasks_scheduled_skipped_total{name="<b>\"a\\b\"</b>\n&name=/../?#% é"} 2"#,
    );
}

#[springtide::test(runtime = create_builder())]
async fn counts_queue_wait_as_lateness_and_queue_timeout_as_error(test: TestRuntime) {
    let mail = test.executor("mail").unwrap();
    (0..2).for_each(|_| drop(mail.spawn(sleep(4 * SECOND))));
    let options = JobOptions::new().executor("mail").keep_history();
    for (name, options) in [("late", options.clone()), ("timed_out", options.timeout(SECOND))] {
        let scheduler = test.scheduler().with_options(options).unwrap();
        scheduler.schedule(name, FixedRate::new(MINUTE), |_| async {}).unwrap();
    }
    test.advance(MINUTE).await;
    assert_contains_lines(
        &Client::new(&test).get("/metrics").await.text,
        r#"tasks_scheduled_lateness_seconds_sum{name="late"} 4
        tasks_scheduled_execution_seconds_count{name="timed_out",code_function="timed_out",code_namespace="",outcome="ERROR"} 1
        tasks_scheduled_execution_seconds_count{name="timed_out",code_function="timed_out",code_namespace="",outcome="SUCCESS"} 1"#,
    );
}

#[springtide::test(runtime = create_builder())]
async fn publishes_each_duration_once(test: TestRuntime) {
    let (recorder, mail) = (DebuggingRecorder::new(), test.executor("mail").unwrap());
    let read_new_times = |metric: &str| {
        metrics::with_local_recorder(&recorder, || publish(&test));
        let all = recorder.snapshotter().snapshot().into_vec().into_iter();
        let times = all.filter(|(key, ..)| key.key().name() == metric).flat_map(|(.., value)| {
            let DebugValue::Histogram(times) = value else { panic!("{metric} is no histogram") };
            times
        });
        let times: Vec<f64> = times.map(f64::from).collect();
        (times.len(), format!("{:.3}", times.iter().sum::<f64>().abs()))
    };

    let mut random = fastrand::Rng::with_seed(6);
    for calls in [3, 0, 1, 5] {
        let times: Vec<_> = (0..calls).map(|_| random.u32(1..90_000) * SECOND / 1000).collect();
        for &time in &times {
            mail.spawn(async move { sleep(time).await }).await.unwrap();
        }
        let total = times.iter().sum::<std::time::Duration>().as_secs_f64();
        assert_eq!(read_new_times("executor.run.time"), (calls, format!("{total:.3}")));
    }

    // A new job with an old one's name starts with empty counters.
    for runs in [3, 1] {
        let scheduler = create_history_scheduler(test.scheduler());
        let job = scheduler.schedule("job", Once::after(60 * MINUTE), |_| sleep(SECOND)).unwrap();
        for _ in 0..runs {
            job.run_now().unwrap();
            test.advance(SECOND).await;
        }
        assert_eq!(read_new_times("tasks.scheduled.execution"), (runs, format!("{runs}.000")));
        job.cancel();
    }
}

#[springtide::test(runtime = create_builder())]
async fn the_facade_resets_the_gauges_of_a_cancelled_job(test: TestRuntime) {
    let recorder = DebuggingRecorder::new();
    let publish_all = || metrics::with_local_recorder(&recorder, || publish(&test));
    let read_paused = || {
        let mut all = recorder.snapshotter().snapshot().into_vec().into_iter();
        all.find(|(key, ..)| key.key().name() == "tasks.scheduled.paused").unwrap().3
    };
    let scheduler = create_history_scheduler(test.scheduler());
    let job = scheduler.schedule("job", Once::after(MINUTE), |_| async {}).unwrap();
    job.pause();
    publish_all();
    assert_eq!(read_paused(), DebugValue::Gauge(1.0.into()));

    // A snapshot resets the recorder's gauges, so this sets the value again.
    publish_all();
    job.cancel();
    publish_all();
    assert_eq!(read_paused(), DebugValue::Gauge(0.0.into()));
}

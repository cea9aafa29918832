//! When each kind of trigger fires.

use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate, Once, TriggerContext};
use springtide::{Calendar, Cron, Dialect, JobOptions, JobStatus, ScheduleError};
use springtide_tests::{Log, builder, get_failures, get_thread_name, parse_timestamp};

use crate::{DAY, HOUR, MINUTE, RecordingJob, SECOND, create_cron_trigger};

#[springtide::test]
async fn rate_counts_from_start_and_delay_from_end(test: TestRuntime) {
    let rate = RecordingJob::with_options(
        &test,
        FixedRate::new(10 * SECOND),
        JobOptions::new(),
        3 * SECOND,
    );
    let delay = RecordingJob::with_options(
        &test,
        FixedDelay::new(10 * SECOND),
        JobOptions::new(),
        3 * SECOND,
    );
    test.advance(40 * SECOND).await;
    assert_eq!(rate.get_start_offsets(), [0, 10, 20, 30, 40]);
    assert_eq!(delay.get_start_offsets(), [0, 13, 26, 39]);
}

#[springtide::test]
async fn fixed_rate_does_not_drift(test: TestRuntime) {
    let period = std::time::Duration::from_nanos(333_333_337);
    let rate = RecordingJob::new(&test, FixedRate::new(period));
    test.advance(10 * MINUTE).await;
    assert_eq!(
        rate.planned(),
        (0..1800).map(|step| rate.origin + period * step).collect::<Vec<_>>()
    );
    assert!(rate.runs.items().iter().all(|run| run.started() >= run.planned()));
}

#[springtide::test]
async fn applies_start_times_and_runs_past_ones_immediately(test: TestRuntime) {
    let (past, future) = (test.now() - DAY, test.now() + 25 * SECOND);
    let period = 20 * SECOND;
    let expected = [
        (RecordingJob::new(&test, FixedRate::new(period).starting_at(future)), vec![25, 45]),
        (RecordingJob::new(&test, FixedRate::new(period).starting_at(past)), vec![0, 20, 40]),
        (RecordingJob::new(&test, FixedRate::new(period).initial_delay(15 * SECOND)), vec![15, 35]),
        (RecordingJob::new(&test, FixedDelay::new(period).starting_at(future)), vec![25, 45]),
        (RecordingJob::new(&test, FixedDelay::new(period).starting_at(past)), vec![0, 20, 40]),
        (RecordingJob::new(&test, Once::at(future)), vec![25]),
        (RecordingJob::new(&test, Once::at(past)), vec![0]),
        (RecordingJob::new(&test, Once::after(7 * SECOND)), vec![7]),
    ];
    test.advance(50 * SECOND).await;
    for (recorder, starts) in expected {
        assert_eq!(recorder.get_start_offsets(), starts);
    }
}

#[springtide::test(runtime = builder())]
async fn custom_trigger_receives_last_run_and_can_end_job(test: TestRuntime) {
    let (observed, origin) = (Log::default(), test.now());
    let log = observed.clone();
    let trigger = move |context: &TriggerContext| {
        let times = [context.last_planned(), context.last_started(), context.last_finished()];
        log.push(times.map(|time| time.map(|time| time.duration_since(origin).as_secs())));
        match log.items().len() {
            1 => Some(context.now() - 5 * SECOND),
            2 => Some(context.now() + MINUTE),
            _ => None,
        }
    };
    let recorder = RecordingJob::with_options(&test, trigger, JobOptions::new(), 2 * SECOND);
    test.advance(HOUR).await;
    assert_eq!(
        observed.items(),
        [[None; 3], [Some(-5), Some(0), Some(2)], [Some(62), Some(62), Some(64)]]
    );
    assert_eq!(recorder.job.snapshot().status, JobStatus::Finished);
}

#[springtide::test(runtime = builder())]
async fn faulty_trigger_is_reported_and_ends_only_its_job(test: TestRuntime) {
    let constant_time = test.now();
    let stuck = RecordingJob::new(&test, move |_: &TriggerContext| Some(constant_time));
    let panics = RecordingJob::new(&test, |context: &TriggerContext| {
        assert!(context.last_planned().is_none(), "in a trigger");
        Some(context.now())
    });
    let healthy = RecordingJob::new(&test, FixedRate::new(SECOND));
    test.advance(2 * SECOND).await;
    assert_eq!([&stuck, &panics, &healthy].map(|recorder| recorder.planned().len()), [1, 1, 3]);
    assert_eq!(get_failures(&test).items().len(), 2);
}

#[springtide::test(clock = "real", runtime = builder()
    .executor("full", springtide::Pool::new().max_size(1).queue_capacity(0)))]
async fn timer_thread_runs_no_user_code(test: TestRuntime) {
    test.executor("full").unwrap().spawn(std::future::pending::<()>());
    let threads = Log::default();
    for executor in ["scheduling", "full"] {
        let (trigger_threads, run_threads) = (threads.clone(), threads.clone());
        let trigger = move |context: &TriggerContext| {
            trigger_threads.push(get_thread_name());
            context.last_planned().is_none().then(|| context.now())
        };
        let scheduler =
            test.scheduler().with_options(JobOptions::new().executor(executor)).unwrap();
        scheduler
            .schedule_blocking(executor, trigger, move |_| run_threads.push(get_thread_name()))
            .unwrap();
    }
    assert!(threads.wait_for_len(5).await.iter().all(|name| name != "springtide-timer"));
}

#[springtide::test(clock = "real")]
async fn no_run_starts_early_on_real_clock(test: TestRuntime) {
    let early = Log::default();
    let (by_rate, by_cron) = (early.clone(), early.clone());
    let is_early = |run: springtide::Run| springtide::jiff::Timestamp::now() < run.planned();
    let scheduler = test.scheduler();
    scheduler
        .schedule_blocking("cron", create_cron_trigger("* * * * * *", "UTC"), move |run| {
            by_cron.push((true, is_early(run)));
        })
        .unwrap();
    scheduler
        .schedule_blocking("rate", FixedRate::new(SECOND / 100), move |run| {
            by_rate.push((false, is_early(run)));
        })
        .unwrap();
    while !early.wait_for_len(early.items().len() + 1).await.iter().any(|&(is_cron, _)| is_cron) {}
    assert!(early.items().iter().all(|&(_, is_early)| !is_early));
}

fn configure_business_calendar() -> springtide::Builder {
    let weekend = Calendar::new().exclude("SAT").unwrap().exclude("SUN").unwrap();
    builder().calendar(
        "business",
        weekend.exclude_yearly(12, 24).exclude_date("2027-12-28".parse().unwrap()),
    )
}

fn create_business_day_options() -> JobOptions {
    JobOptions::new().calendar("business").zone(springtide::jiff::tz::TimeZone::UTC)
}

#[springtide::test(start = "2027-12-23T08:00:00Z", runtime = configure_business_calendar())]
async fn calendar_excludes_days_for_every_trigger(test: TestRuntime) {
    let quartz = |text| {
        springtide::trigger::CronTrigger::new(Cron::parse_as(text, Dialect::Quartz).unwrap())
    };
    let zero = std::time::Duration::ZERO;
    let daily = RecordingJob::with_options(
        &test,
        create_cron_trigger("0 0 9 * * *", "UTC"),
        create_business_day_options(),
        zero,
    );
    let rate =
        RecordingJob::with_options(&test, FixedRate::new(DAY), create_business_day_options(), zero);
    let delay = RecordingJob::with_options(
        &test,
        FixedDelay::new(DAY),
        create_business_day_options(),
        zero,
    );
    let from_the_24th = RecordingJob::with_options(
        &test,
        quartz("0 0 9 24C * ?").in_zone(springtide::jiff::tz::TimeZone::UTC),
        create_business_day_options(),
        zero,
    );
    test.advance_to(parse_timestamp("2027-12-29T12:00:00Z")).await;

    let days = |recorder: &RecordingJob| {
        recorder.planned().iter().map(|time| time.strftime("%d %H").to_string()).collect::<Vec<_>>()
    };
    assert_eq!(days(&daily), ["23 09", "27 09", "29 09"]);
    assert_eq!(days(&rate), ["23 08", "27 08", "29 08"]);
    assert_eq!(days(&delay), ["23 08", "27 00", "29 00"]);
    assert_eq!(days(&from_the_24th), ["27 09"]);

    let missing_calendar =
        test.scheduler().schedule("no calendar", quartz("0 0 9 24C * ?"), |_| async {});
    assert!(
        matches!(missing_calendar, Err(ScheduleError::Invalid(message)) if message.contains("needs a calendar"))
    );
    let misspelt =
        test.scheduler().with_options(JobOptions::new().calendar("busines")).unwrap_err();
    assert!(misspelt.to_string().contains("did you mean `business`?"));
}

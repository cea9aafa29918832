//! Many concurrent jobs on one timer.

use std::collections::BTreeSet;
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate, Once};
use springtide::{CustomExecutor, Job, JobOptions, Run, Task, scheduled};
use springtide_tests::{Log, builder};

use crate::{HOUR, MINUTE, create_cron_trigger};

#[springtide::test]
async fn runs_match_upcoming_under_random_control_commands(test: TestRuntime) {
    let (mut random, runs) = (fastrand::Rng::with_seed(4), Log::default());
    let add_job = |number: usize| {
        let runs = runs.clone();
        let body = move |run: Run| {
            runs.push((number, run.planned(), run.started()));
            async {}
        };
        test.scheduler()
            .schedule(number.to_string(), create_cron_trigger("0 0 * * * *", "UTC"), body)
            .unwrap()
    };
    let mut jobs: Vec<_> = (0..700).map(add_job).collect();
    for _ in 0..8 {
        for _ in 0..300 {
            let (number, period) = (random.usize(..jobs.len()), random.u32(20..90) * MINUTE);
            let job = &jobs[number];
            match random.u8(..6) {
                0 => job.pause(),
                1 => job.resume(),
                2 => job.reschedule(FixedRate::new(period).initial_delay(period)).unwrap(),
                3 => job.reschedule(FixedDelay::new(period).initial_delay(period)).unwrap(),
                4 => job.reschedule(FixedRate::new(HOUR).starting_at(test.now() + period)).unwrap(),
                _ => {
                    job.cancel();
                    jobs[number] = add_job(number);
                }
            }
        }
        let (before, until) = (runs.items().len(), test.now() + HOUR);
        let list_upcoming_runs = |(number, job): (usize, &Job)| {
            let now = test.now();
            job.upcoming(until, 10).into_iter().map(move |at| (number, at, at.max(now)))
        };
        let expected: BTreeSet<_> = jobs.iter().enumerate().flat_map(list_upcoming_runs).collect();
        test.advance(HOUR).await;
        let actual = runs.items().split_off(before);
        let (count, actual) = (actual.len(), BTreeSet::from_iter(actual));
        assert_eq!(actual.symmetric_difference(&expected).next(), None);
        assert!(count == expected.len() && count > 300, "{count}");
    }
}

#[springtide::test(clock = "real")]
async fn commands_racing_with_timer_neither_stop_job_nor_repeat_run(test: TestRuntime) {
    let (mut random, short_period) = (fastrand::Rng::with_seed(5), Duration::from_micros(500));
    let add_job = |number: usize| {
        let runs = Log::default();
        let log = runs.clone();
        let body = move |run: Run| log.push(run.planned());
        let name = number.to_string();
        (
            test.scheduler().schedule_blocking(name, FixedRate::new(short_period), body).unwrap(),
            runs,
        )
    };
    let mut jobs: Vec<_> = (0..20).map(add_job).collect();
    for _ in 0..20 {
        for _ in 0..500 {
            let number = random.usize(..jobs.len());
            let (job, _) = &jobs[number];
            match random.u8(..8) {
                0..4 => {
                    job.pause();
                    job.resume();
                }
                4 | 5 => job.reschedule(FixedRate::new(short_period)).unwrap(),
                6 => job.reschedule(FixedDelay::new(short_period)).unwrap(),
                _ => {
                    job.cancel();
                    jobs[number] = add_job(number);
                }
            }
        }
        for (_, runs) in &jobs {
            let planned = runs.wait_for_len_blocking(runs.items().len() + 2);
            assert!(planned.is_sorted_by(|&earlier, &later| earlier + short_period / 2 <= later));
        }
    }
}

#[springtide::test(runtime = builder().executor("immediate", CustomExecutor::new(Task::run)))]
async fn applies_command_issued_after_timer_entry_expired(test: TestRuntime) {
    let (runs, hourly) = (Log::default(), FixedRate::new(HOUR).initial_delay(HOUR));
    let (scheduler, log) = (test.scheduler().clone(), runs.clone());
    let add_job = move |name: &'static str, trigger: FixedRate| {
        let log = log.clone();
        scheduler.schedule_blocking(name, trigger, move |_| log.push(name)).unwrap()
    };
    // This job fires first, and runs on the timer's thread before the others fire.
    let on_timer = test.scheduler().with_options(JobOptions::new().executor("immediate")).unwrap();
    let (others, add_job_later) = (test.scheduler().clone(), add_job.clone());
    let control_jobs = move |_| {
        let job = |name| others.job(name).unwrap();
        job("paused").pause();
        job("resumed").pause();
        job("resumed").resume();
        job("postponed").reschedule(FixedRate::new(HOUR).initial_delay(2 * HOUR)).unwrap();
        job("cancelled").cancel();
        add_job_later("replacement", FixedRate::new(HOUR).initial_delay(2 * HOUR));
    };
    on_timer.schedule_blocking("controller", Once::after(HOUR), control_jobs).unwrap();
    for name in ["paused", "resumed", "postponed", "cancelled"] {
        add_job(name, hourly);
    }
    test.advance(2 * HOUR).await;
    assert_eq!(runs.items(), ["resumed"; 2]);
    test.advance(HOUR).await;
    let last: BTreeSet<_> = runs.items().drain(2..).collect();
    assert_eq!((runs.items().len(), last), (5, ["replacement", "postponed", "resumed"].into()));
}

#[scheduled(fixed_rate = "1h", initial_delay = "1h")]
#[scheduled(fixed_rate = "2h", initial_delay = "1h")]
fn two_rates() {}

#[springtide::test(clock = "real", jobs = ["two_rates"])]
async fn triggers_of_one_job_share_start_time(test: TestRuntime) {
    let job = test.scheduler().job("two_rates").unwrap();
    assert_eq!(job.upcoming(test.now() + 3 * HOUR + MINUTE, 10).len(), 3);
}

use super::*;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MINUTELY: &str = "rate 60000 after 60000";

/// One schedule with the part of the database that concerns it.
struct TestSchedule {
    trigger: TriggerSpec,
    record: ScheduleRecord,
}

impl TestSchedule {
    fn create(text: &str, missed: Missed, overlap: Overlap) -> Self {
        let record = ScheduleRecord { missed, overlap, ..ScheduleRecord::new("report/7", 0) };
        let mut schedule = Self { trigger: TriggerSpec::parse(text).unwrap(), record };
        schedule.upsert(0, text);
        schedule
    }

    fn create_default(text: &str) -> Self {
        Self::create(text, Missed::default(), Overlap::default())
    }

    fn upsert(&mut self, now: i64, text: &str) {
        (self.record.now, self.trigger) = (now, TriggerSpec::parse(text).unwrap());
        Planner::set_trigger(&self.trigger, &mut self.record).update_due_time();
    }

    fn apply<'a, T>(&'a mut self, now: i64, update: impl FnOnce(&mut Planner<'a>) -> T) -> T {
        self.record.now = now;
        let mut planner = Planner::new(&self.trigger, &mut self.record);
        let result = update(&mut planner);
        planner.update_due_time();
        result
    }

    /// As the driver does, it ignores a schedule that is not due.
    fn poll(&mut self, now: i64) -> Vec<i64> {
        if self.record.due_at.is_none_or(|due_at| due_at > now) {
            return Vec::new();
        }
        let planned_times = self.apply(now, Planner::advance);
        assert!(self.record.due_at.is_none_or(|due_at| due_at > now), "{:?}", self.record);
        planned_times
    }

    fn finish_call(&mut self, now: i64) {
        (self.record.has_unfinished_call, self.record.last_finished_at) = (false, Some(now));
    }

    /// Polls at each due time from `start` to `end`, with calls that finish at once.
    fn run_between(&mut self, start: i64, end: i64) -> Vec<i64> {
        let mut planned_times = Vec::new();
        while let Some(now) = self.record.due_at.map(|at| at.max(start)).filter(|at| *at <= end) {
            let stored = self.poll(now);
            if self.record.has_unfinished_call {
                self.finish_call(now);
            }
            planned_times.extend(stored);
        }
        planned_times
    }
}

#[test]
fn day_of_downtime_follows_missed_policy() {
    let (now, latest_hundred) = (DAY + 10 * SECOND, (1341..=1440).map(|it| it * MINUTE));
    let cases = [
        (Missed::RunOnce, vec![DAY]),
        (Missed::Skip, vec![]),
        (Missed::RunAll, latest_hundred.collect()),
    ];
    for (missed, expected) in cases {
        let mut schedule = TestSchedule::create(MINUTELY, missed, Overlap::Skip);
        assert_eq!(schedule.run_between(now, now + 40 * SECOND), expected);
        assert_eq!(schedule.record.missed_count, 1440 - expected.len() as u64);
        assert_eq!(schedule.record.due_at, Some(DAY + MINUTE));
    }
}

#[test]
fn catches_up_behind_call_that_downtime_interrupted() {
    let mut schedule = TestSchedule::create_default(MINUTELY);
    assert_eq!(schedule.poll(MINUTE), [MINUTE]);
    assert!(schedule.poll(DAY).is_empty());
    schedule.finish_call(DAY + SECOND);
    assert_eq!(schedule.run_between(DAY + SECOND, DAY + 59 * SECOND), [DAY]);
}

#[test]
fn applies_overlap_policy_until_call_finishes() {
    let cases = [
        (Overlap::Skip, vec![1, 4], 2),
        (Overlap::Queue, vec![1, 2, 4], 1),
        (Overlap::Allow, vec![1, 2, 3, 4], 0),
    ];
    for (overlap, expected_minutes, skipped_count) in cases {
        let mut schedule = TestSchedule::create(MINUTELY, Missed::RunOnce, overlap);
        let mut planned: Vec<_> = (1..=3).flat_map(|it| schedule.poll(it * MINUTE)).collect();
        schedule.finish_call(3 * MINUTE + SECOND);
        planned.extend(schedule.run_between(0, 4 * MINUTE));
        assert_eq!(planned.iter().map(|at| at / MINUTE).collect::<Vec<_>>(), expected_minutes);
        assert_eq!(schedule.record.skipped_count, skipped_count);
    }
}

#[test]
fn fixed_delay_counts_from_end_of_call() {
    let mut schedule = TestSchedule::create_default("delay 3600000 from now");
    assert_eq!(schedule.poll(0), [0]);
    assert!(schedule.poll(2 * HOUR).is_empty());
    schedule.finish_call(2 * HOUR + 7);
    assert_eq!(schedule.run_between(0, 4 * HOUR), [3 * HOUR + 7]);
}

#[test]
fn unchanged_upsert_moves_no_occurrence() {
    let texts =
        [MINUTELY, "delay 60000 after 60000", "once 0 after 60000", "cron spring UTC 0 * * * * *"];
    for text in texts {
        let mut expected = TestSchedule::create_default(text);
        let (mut schedule, mut planned) = (TestSchedule::create_default(text), Vec::new());
        for now in (0..=10 * MINUTE).step_by(25_000) {
            planned.extend(schedule.run_between(0, now));
            schedule.upsert(now, text);
        }
        assert_eq!(planned, expected.run_between(0, 10 * MINUTE), "{text}");
        assert!(!planned.is_empty());
    }
}

#[test]
fn new_trigger_has_missed_nothing_and_repeats_nothing() {
    let mut schedule = TestSchedule::create_default("cron spring UTC 0 0 * * * *");
    assert_eq!(schedule.run_between(0, HOUR), [HOUR]);
    schedule.upsert(HOUR, "cron spring UTC 0 */30 * * * *");
    assert_eq!(schedule.record.due_at, Some(90 * MINUTE));
    schedule.upsert(HOUR + MINUTE, "rate 600000 from now");
    assert_eq!(schedule.record.due_at, Some(70 * MINUTE));
    schedule.upsert(DAY + SECOND, "cron spring UTC 0 0 * * * *");
    assert_eq!(schedule.run_between(0, DAY + HOUR), [DAY + HOUR]);
    // The occurrence that both triggers have is due, and has not been stored.
    schedule.upsert(DAY + 2 * HOUR + 5, "cron spring UTC 0 0 */2 * * *");
    assert_eq!(schedule.poll(DAY + 2 * HOUR + 5), [DAY + 2 * HOUR]);
}

#[test]
fn pause_skips_periodic_occurrences_and_delays_single_run() {
    for (text, expected) in [(MINUTELY, HOUR + MINUTE), ("once 0 at 60000", MINUTE)] {
        let mut schedule = TestSchedule::create_default(text);
        schedule.apply(0, Planner::pause);
        assert_eq!(schedule.record.due_at, None);
        schedule.apply(SECOND, Planner::request_run);
        assert_eq!(schedule.run_between(0, HOUR), [SECOND]);
        schedule.apply(HOUR + 1, Planner::resume);
        assert_eq!(schedule.run_between(HOUR + 1, HOUR + MINUTE), [expected]);
    }
}

#[test]
fn continues_after_clock_is_set_back() {
    let cases = [
        ("cron spring UTC 0 */5 * * * *", 9 * HOUR + 5 * MINUTE),
        ("cron spring UTC 0 0 10 * * *", DAY + 10 * HOUR),
        ("rate 600000 from now", 9 * HOUR + 10 * MINUTE),
    ];
    for (text, expected) in cases {
        let mut schedule = TestSchedule::create_default(text);
        assert_eq!(schedule.run_between(0, 10 * HOUR).last(), Some(&(10 * HOUR)));
        assert!(schedule.apply(9 * HOUR, Planner::advance).is_empty());
        assert_eq!(schedule.record.due_at, Some(expected), "{text}");
    }
}

#[test]
fn accounts_for_every_occurrence_once() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let missed = random.choice([Missed::RunOnce, Missed::Skip, Missed::RunAll]).unwrap();
        let overlap = random.choice([Overlap::Skip, Overlap::Queue, Overlap::Allow]).unwrap();
        let mut schedule = TestSchedule::create(MINUTELY, missed, overlap);
        schedule.record.jitter = random.choice([0, 20 * SECOND, 3 * MINUTE]).unwrap();
        let (mut now, mut planned) = (0, Vec::new());
        for _ in 0..200 {
            let max_gap = if random.u8(..20) == 0 { 5 * HOUR } else { MINUTE };
            now += random.i64(1..max_gap);
            if random.bool() {
                schedule.finish_call(now);
            }
            let was_busy = schedule.record.has_unfinished_call;
            let stored = schedule.apply(now, Planner::advance);
            let max_count = usize::from(!was_busy);
            assert!(overlap == Overlap::Allow || stored.len() <= max_count, "{seed}");
            assert!(stored.iter().all(|at| *at <= now && at % MINUTE == 0), "{seed}");
            planned.extend(stored);
        }
        let record = &schedule.record;
        assert!(planned.is_sorted_by(|left, right| left < right), "{seed}");
        assert!(record.pending.0.len() <= MAX_REPLAYED);
        let accounted = record.call_count + record.skipped_count + record.missed_count;
        let passed_count = record.next_planned_at.unwrap() / MINUTE - 1;
        assert_eq!(
            accounted + record.pending.0.len() as u64,
            passed_count.unsigned_abs(),
            "{seed}"
        );
    }
}

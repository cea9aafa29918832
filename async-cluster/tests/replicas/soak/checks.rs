//! Compares a soak's history with the manual's guarantees.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::JOBS;
use super::faults::Timeline;
use super::record::{Attempt, Kind, Record, Stored, WorkId};
use super::workload::{
    BATCH_SIZE, FUNCTIONS, KINDS, MAX_ATTEMPTS, MAX_CONCURRENCY, MAX_STARTS_PER_SECOND,
    always_fails, get_debounce_key, get_limit_key,
};
use crate::harness::TestCluster;
use crate::protocol::Event;

/// By how many milliseconds two replicas' readings of one moment can differ, through rounding.
const CLOCK_TOLERANCE: i64 = 2;
/// By how many milliseconds a preempted body can record its start late.
const START_TOLERANCE: i64 = 50;
/// After this many deaths of its replica, a call is dead.
const MAX_INTERRUPTIONS: i64 = 5;

/// A row of `finished_calls`.
#[derive(Debug)]
struct FinishedCall {
    state: String,
    failure_count: i64,
    interruption_count: i64,
}

pub(super) struct History<'a> {
    timeline: &'a Timeline,
    stored: Vec<Stored>,
    /// Each with its replica.
    attempts: HashMap<WorkId, Vec<(usize, Attempt)>>,
    rows: HashMap<WorkId, Vec<FinishedCall>>,
    /// For each job or schedule and planned time, its runs or its distinct calls.
    occurrences: BTreeMap<(String, i64), HashSet<String>>,
    /// The calls that the schedules have counted, and those that they have stored.
    scheduled_call_counts: (i64, i64),
}

impl<'a> History<'a> {
    pub(super) fn collect(cluster: &TestCluster, timeline: &'a Timeline) -> Self {
        let records = cluster.filter_log(|replica, _, event| match event {
            Event::Soak(record) => Some((replica, record.clone())),
            _ => None,
        });
        let (mut stored, mut attempts) = (Vec::new(), HashMap::<_, Vec<(usize, Attempt)>>::new());
        for (replica, record) in records {
            match record {
                Record::Stored(calls) => stored.push(calls),
                Record::Started(attempt) => {
                    let ended_at = timeline.kills.get(&replica).copied().unwrap_or(i64::MAX);
                    let attempt = Attempt { ended_at, ..attempt };
                    attempts.entry(attempt.id).or_default().push((replica, attempt));
                }
                Record::Ended(attempt) => {
                    let others = attempts.entry(attempt.id).or_default();
                    others.retain(|it| (it.0, it.1.started_at) != (replica, attempt.started_at));
                    others.push((replica, attempt));
                }
            }
        }
        let scheduled_call_counts = (
            cluster
                .database
                .fetch_number("SELECT CAST(sum(call_count) AS bigint) FROM {schedules}"),
            (cluster.database).fetch_number("SELECT count(schedule_id) FROM {finished_calls}"),
        );
        let (rows, occurrences) = (fetch_finished_calls(cluster), collect_occurrences(cluster));
        Self { timeline, stored, attempts, rows, occurrences, scheduled_call_counts }
    }

    pub(super) fn format_summary(&self) -> String {
        let count_rows = |kind| self.rows.keys().filter(|id| id.0 == kind).count();
        let rows = self.rows.values().flatten();
        format!(
            "{} faults, {} recovered calls, {} occurrences, rows: {:?}",
            self.timeline.fault_count,
            rows.filter(|row| row.interruption_count > 0).count(),
            self.occurrences.len(),
            KINDS.map(|kind| (kind, count_rows(kind))),
        )
    }

    /// One line for each check that fails.
    pub(super) fn list_violations(&self) -> Vec<String> {
        let checks = [
            ("a function was not exercised", self.find_unused_functions()),
            ("an acknowledged call was lost", self.find_lost_calls()),
            ("the last debounced call was lost", self.find_lost_updates()),
            ("a call or unique key was stored twice", self.find_duplicate_calls()),
            ("an occurrence was stored or run twice", self.find_duplicate_occurrences()),
            ("`retry` was exceeded", self.find_excess_attempts()),
            ("`max_concurrency` was exceeded", self.find_excess_concurrency()),
            ("runs of a job overlapped", self.find_overlapping_runs()),
            ("`rate_limit` was exceeded", self.find_excess_starts()),
            ("a continuation preceded a member", self.find_early_continuations()),
        ];
        let format_failure = |(description, cases): (_, Vec<String>)| {
            Some(format!("{description}, {} times, such as: {}", cases.len(), cases.first()?))
        };
        checks.into_iter().filter_map(format_failure).collect()
    }

    fn get_attempts(&self, id: WorkId) -> &[(usize, Attempt)] {
        self.attempts.get(&id).map_or(&[], Vec::as_slice)
    }

    fn has_succeeded(&self, id: WorkId) -> bool {
        self.get_attempts(id).iter().any(|(_, attempt)| attempt.has_succeeded)
    }

    fn list_acknowledged_calls(&self) -> impl Iterator<Item = (WorkId, &Stored)> {
        (self.stored.iter())
            .flat_map(|it| it.numbers.iter().map(move |number| (WorkId(it.kind, *number), it)))
    }

    /// The attempts of each key, in the order of their starts.
    fn group_attempts(&self, kind: Kind, get_key: fn(i64) -> i64) -> Vec<Vec<(usize, Attempt)>> {
        let mut groups = BTreeMap::<_, Vec<(usize, Attempt)>>::new();
        for (id, attempts) in self.attempts.iter().filter(|(id, _)| id.0 == kind) {
            groups.entry(get_key(id.1)).or_default().extend(attempts);
        }
        for group in groups.values_mut() {
            group.sort_by_key(|it| it.1.started_at);
        }
        groups.into_values().collect()
    }

    fn find_unused_functions(&self) -> Vec<String> {
        let is_unused = |kind: &Kind| {
            !self.list_acknowledged_calls().any(|(id, _)| id.0 == *kind && self.has_succeeded(id))
        };
        KINDS.into_iter().filter(is_unused).map(|kind| format!("{kind:?}")).collect()
    }

    /// Each call must have a row, in a final state that its attempts explain.
    fn find_lost_calls(&self) -> Vec<String> {
        let is_explained = |id: WorkId, row: &FinishedCall| match &*row.state {
            "succeeded" => self.has_succeeded(id),
            "cancelled" => id.0 == Kind::Debounced,
            _ if row.interruption_count >= MAX_INTERRUPTIONS => true,
            _ => {
                always_fails(id.0, id.1)
                    && i64::try_from(self.get_attempts(id).len()).unwrap() >= MAX_ATTEMPTS
            }
        };
        let check = |(id, _)| match self.rows.get(&id) {
            Some(rows) if is_explained(id, &rows[0]) => None,
            rows => Some(format!("{id:?} has rows {rows:?}, attempts {:?}", self.get_attempts(id))),
        };
        self.list_acknowledged_calls().filter_map(check).collect()
    }

    /// A call may be replaced only by one that was not acknowledged before it was made.
    fn find_lost_updates(&self) -> Vec<String> {
        let calls: HashMap<_, _> =
            self.list_acknowledged_calls().filter(|(id, _)| id.0 == Kind::Debounced).collect();
        let mut latest_run_by_key = HashMap::new();
        for (id, rows) in self.rows.iter().filter(|(id, _)| id.0 == Kind::Debounced) {
            if rows[0].state != "cancelled" {
                let acknowledged_at = calls.get(id).map_or(i64::MAX, |it| it.acknowledged_at);
                let latest = latest_run_by_key.entry(get_debounce_key(id.1)).or_insert(0);
                *latest = acknowledged_at.max(*latest);
            }
        }
        let check = |(id, call): (WorkId, &Stored)| {
            let latest = latest_run_by_key.get(&get_debounce_key(id.1)).copied();
            (latest < Some(call.made_at - CLOCK_TOLERANCE))
                .then(|| format!("{call:?}; the last call that ran was acknowledged at {latest:?}"))
        };
        calls.into_iter().filter_map(check).collect()
    }

    fn find_duplicate_calls(&self) -> Vec<String> {
        let duplicates = self.rows.iter().filter(|(_, rows)| rows.len() > 1);
        duplicates.map(|duplicate| format!("{duplicate:?}")).collect()
    }

    fn find_duplicate_occurrences(&self) -> Vec<String> {
        let (counted, stored) = self.scheduled_call_counts;
        let mismatch = (counted != stored).then(|| format!("{counted} counted, {stored} stored"));
        let duplicates = self.occurrences.iter().filter(|(_, calls)| calls.len() > 1);
        duplicates.map(|duplicate| format!("{duplicate:?}")).chain(mismatch).collect()
    }

    /// Only a recovery or a shutdown adds an attempt to those of `retry`.
    fn find_excess_attempts(&self) -> Vec<String> {
        let is_excessive = |(id, rows): &(&WorkId, &Vec<FinishedCall>)| {
            let attempts = self.get_attempts(**id).iter();
            let attempts = attempts.filter(|it| !self.timeline.shutdowns.contains(&it.0));
            let count = i64::try_from(attempts.count()).unwrap() - rows[0].interruption_count;
            let is_retried = matches!(id.0, Kind::Retried | Kind::Member);
            rows[0].failure_count.max(count) > if is_retried { MAX_ATTEMPTS } else { 1 }
        };
        let format_call = |(id, rows): (&WorkId, _)| {
            format!("{id:?} has rows {rows:?}, attempts {:?}", self.get_attempts(*id))
        };
        self.rows.iter().filter(is_excessive).map(format_call).collect()
    }

    /// An attempt whose call was recovered runs outside the limit. An overloaded machine can
    /// cause that too, so the row decides, not the timeline.
    fn find_excess_concurrency(&self) -> Vec<String> {
        let groups = self.group_attempts(Kind::Keyed, get_limit_key).into_iter();
        let find_in_group = |mut attempts: Vec<(usize, Attempt)>| {
            attempts.retain(|(_, attempt)| {
                let row = self.rows.get(&attempt.id).map(|rows| &rows[0]);
                row.is_none_or(|row| i64::from(attempt.number) > row.interruption_count)
            });
            find_overlaps(attempts, MAX_CONCURRENCY)
        };
        groups.flat_map(find_in_group).collect()
    }

    /// A run on a replica that is unreachable can continue without its lease.
    fn find_overlapping_runs(&self) -> Vec<String> {
        let mut runs = self.group_attempts(Kind::Job, |_| 0).concat();
        runs.retain(|(replica, run)| {
            !is_affected(&self.timeline.takeovers, *replica, &(run.started_at..run.ended_at))
        });
        find_overlaps(runs, 1)
    }

    /// A window is measured on the database's clock, so a forward step ends it.
    fn find_excess_starts(&self) -> Vec<String> {
        let mut violations = Vec::new();
        for mut attempts in self.group_attempts(Kind::Rated, get_limit_key) {
            // A freeze can separate a start from its record.
            attempts.retain(|(replica, Attempt { started_at, .. })| {
                let period = started_at - START_TOLERANCE..*started_at;
                !is_affected(&self.timeline.freezes, *replica, &period)
            });
            for window in attempts.windows(MAX_STARTS_PER_SECOND + 1) {
                let (first, last) = (window[0].1.started_at, window[window.len() - 1].1.started_at);
                // The first start's claim may be a window older than the start.
                let has_step = |step| intersects(step, &(first - 1000..last));
                if last - first < 1000 - START_TOLERANCE
                    && !self.timeline.forward_steps.iter().any(has_step)
                {
                    violations.push(format!("{} starts from {first} to {last}", window.len()));
                }
            }
        }
        violations
    }

    /// Before a continuation starts, each member must have had the attempts that its row records.
    fn find_early_continuations(&self) -> Vec<String> {
        let mut violations = Vec::new();
        for (id, attempts) in self.attempts.iter().filter(|(id, _)| id.0 == Kind::Continuation) {
            let started_at = attempts.iter().map(|it| it.1.started_at).min().unwrap();
            let is_complete = |member: &WorkId| {
                let Some([row, ..]) = self.rows.get(member).map(Vec::as_slice) else {
                    return member.0 == Kind::AddedMember;
                };
                let mut earlier = (self.get_attempts(*member).iter())
                    .filter(|it| it.1.ended_at <= started_at + CLOCK_TOLERANCE);
                if row.state == "succeeded" {
                    earlier.any(|it| it.1.has_succeeded)
                } else {
                    i64::try_from(earlier.count()).unwrap() >= row.failure_count
                }
            };
            let members = (id.1..id.1 + BATCH_SIZE)
                .flat_map(|it| [WorkId(Kind::Member, it), WorkId(Kind::AddedMember, it)]);
            violations.extend(members.filter(|member| !is_complete(member)).map(|member| {
                format!("{id:?} at {started_at}; {member:?}: {:?}", self.get_attempts(member))
            }));
        }
        violations
    }
}

/// `attempts` are in the order of their starts.
fn find_overlaps(attempts: Vec<(usize, Attempt)>, limit: usize) -> Vec<String> {
    let (mut running, mut violations) = (Vec::<(usize, Attempt)>::new(), Vec::new());
    for (replica, attempt) in attempts {
        running.retain(|it| it.1.ended_at > attempt.started_at + CLOCK_TOLERANCE);
        running.push((replica, attempt));
        violations.extend((running.len() > limit).then(|| format!("{running:?}")));
    }
    violations
}

fn intersects(left: &Range<i64>, right: &Range<i64>) -> bool {
    left.start <= right.end && right.start <= left.end
}

fn is_affected(faults: &[(usize, Range<i64>)], replica: usize, period: &Range<i64>) -> bool {
    faults.iter().any(|(victim, fault)| *victim == replica && intersects(fault, period))
}

fn fetch_finished_calls(cluster: &TestCluster) -> HashMap<WorkId, Vec<FinishedCall>> {
    let mut calls = HashMap::<_, Vec<_>>::new();
    for (kind, function) in KINDS.into_iter().zip(FUNCTIONS) {
        let rows: Vec<(Vec<u8>, _, _, _)> = cluster.database.fetch_rows(&format!(
            "SELECT arguments, state, failure_count, interruption_count FROM {{finished_calls}}
             WHERE function_name = '{function}'"
        ));
        for (arguments, state, failure_count, interruption_count) in rows {
            let arguments: HashMap<&str, i64> = serde_json::from_slice(&arguments).unwrap();
            let call = FinishedCall { state, failure_count, interruption_count };
            calls.entry(WorkId(kind, arguments["number"])).or_default().push(call);
        }
    }
    calls
}

fn collect_occurrences(cluster: &TestCluster) -> BTreeMap<(String, i64), HashSet<String>> {
    let mut occurrences = BTreeMap::<_, HashSet<_>>::new();
    for name in JOBS {
        for (index, run) in cluster.list_starts(name).into_iter().enumerate() {
            let description = format!("run {index} on replica {}", run.replica);
            occurrences.entry((name.to_owned(), run.tag)).or_default().insert(description);
        }
    }
    let lines = cluster.filter_log(|_, _, event| match event {
        Event::Log(line) => line.strip_prefix("occurrence ").map(str::to_owned),
        _ => None,
    });
    for line in lines {
        let [id, planned, call_id] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        let occurrence = (id.to_owned(), planned.parse().unwrap());
        occurrences.entry(occurrence).or_default().insert(call_id.to_owned());
    }
    occurrences
}

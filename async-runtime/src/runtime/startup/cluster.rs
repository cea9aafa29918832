//! Checks what is marked `cluster` or `durable`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use springtide_schedule::Overlap;
use springtide_schedule::rules::Recurrence;

use crate::cluster::function::DurableEntry;
use crate::config::{Section, Settings, values};
use crate::context::{FunctionSpec, JobSpec};
use crate::executor::{Dispatcher, ExecutorKind, OnFull};
use crate::scheduler::{JobOptions, Schedule};

/// The width of `shedlock.name`. A function has the same limit as a job.
const MAX_NAME_LENGTH: usize = 64;

/// Checks a `cluster` job, and returns its minimum hold time.
pub(super) fn check_job(
    spec: &JobSpec,
    overlap: Overlap,
    section: &Section<'_>,
    has_cluster: bool,
) -> Duration {
    if !has_cluster {
        section.add_error(
            "it is marked `cluster`, but the runtime has none; add `.cluster(..)` to the builder",
        );
    }
    if overlap == Overlap::Allow {
        section.add_error(
            "the runs of a `cluster` job never overlap; set `overlap` to `skip` or `queue`",
        );
    }
    check_name(spec.name, section);
    section
        .get(&["min_hold", "lock_at_least_for"], spec.min_hold, values::parse_duration)
        .unwrap_or_default()
}

/// For a `cluster` job that has no zone, in a cluster that has recorded none.
pub(super) fn check_zone_is_unused(
    options: &JobOptions,
    schedules: &[Schedule],
    section: &Section<'_>,
) {
    let is_cron = |schedule: &Schedule| matches!(schedule.recurrence(), Some(Recurrence::Cron(_)));
    if options.calendar.is_some() || schedules.iter().any(is_cron) {
        section.add_error(
            "it has no `zone`, and the system's zone has no name that the cluster could record for the other replicas; set `zone`, or the variable `TZ`",
        );
    }
}

pub(super) fn check_function(spec: &FunctionSpec, section: &Section<'_>, has_cluster: bool) {
    if !has_cluster {
        section.add_error(
            "it is `durable`, but the runtime has no cluster; add `.cluster(..)` to the builder",
        );
    }
    check_name(spec.name, section);
}

/// Returns an error if durable calls cannot run on an executor.
pub(super) fn check_executor(dispatcher: &Arc<Dispatcher>) -> Result<(), String> {
    if dispatcher.kind == ExecutorKind::Inline || dispatcher.on_full == OnFull::CallerRuns {
        return Err(format!(
            "executor `{}` runs calls on their caller, but a durable call has none; give it a pool without `OnFull::CallerRuns`",
            dispatcher.name
        ));
    }
    Ok(())
}

/// Calls are stored by name, so two functions with one name would run each other's.
pub(super) fn check_unique_names(settings: &Settings) {
    let mut specs: Vec<_> =
        inventory::iter::<DurableEntry>.into_iter().map(|entry| &entry.0.function.spec).collect();
    specs.sort_by_key(|spec| (spec.site.file, spec.site.line));
    let mut named = HashMap::new();
    for FunctionSpec { name, site, .. } in specs {
        if let Some(first) = named.insert(name, site) {
            settings.add_error(format_args!(
                "two durable functions are named `{name}`: {first} and {site}; give the newer one `name = \"..\"`"
            ));
        }
    }
}

fn check_name(name: &str, section: &Section<'_>) {
    if name.chars().count() > MAX_NAME_LENGTH || name.contains('\0') {
        section.add_error(format_args!(
            "a name in the cluster's database has at most {MAX_NAME_LENGTH} characters and no NUL; give it another with `name = \"..\"`"
        ));
    }
}

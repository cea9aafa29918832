//! Turns every `#[scheduled]` function and its settings into a job.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use jiff::tz::TimeZone;
use springtide_schedule::{Cron, Dialect, parse_zone};

use super::cluster;
use super::policies::read_policy;
use crate::cluster::backend::Connected;
use crate::cluster::{ClusterJobState, SharedJob};
use crate::config::{Layer, Section, Settings, values};
use crate::context::{JobSpec, ParameterBinder, States, TriggerSpec};
use crate::names::{format_unknown_name, normalize_name};
use crate::scheduler::trigger::{CronTrigger, FixedDelay, FixedRate, Once, Trigger};
use crate::scheduler::{
    Calendars, Event, Job, JobBody, JobConfig, JobEntry, JobOptions, JobRegistry, Schedule,
    Scheduler,
};

const CRON: &[&str] = &["cron"];
const FIXED_RATE: &[&str] = &["fixed_rate", "fixed_rate_string"];
const FIXED_DELAY: &[&str] = &["fixed_delay", "fixed_delay_string"];
const INITIAL_DELAY: &[&str] = &["initial_delay", "initial_delay_string"];
const ZONE: &[&str] = &["zone", "time_zone"];

/// A job that has passed every check.
pub(super) struct PreparedJob {
    name: &'static str,
    config: Arc<JobConfig>,
    body: JobBody,
    schedules: Vec<Schedule>,
    is_enabled: bool,
    cluster_state: Option<Arc<ClusterJobState>>,
}

impl PreparedJob {
    pub(super) fn executor(&self) -> &str {
        &self.config.route.executor
    }
}

/// The configuration adds calendars, and adds days to those from code.
pub(super) fn configure_calendars(mut calendars: Calendars, settings: &Settings) -> Calendars {
    for (name, _) in settings.list_names("calendars") {
        let declared = calendars.find(&name).cloned().unwrap_or_default();
        let exclude = |days: &str| {
            let mut days = days.split(',').map(str::trim).filter(|day| !day.is_empty());
            days.try_fold(declared.clone(), |calendar, day| {
                calendar.exclude(day).map_err(|error| error.to_string())
            })
        };
        let configured =
            settings.get_section("calendars", &name, &name).get(&["exclude"], None, exclude);
        calendars.insert(name, configured.unwrap_or(declared));
    }
    calendars
}

pub(super) fn prepare_all(
    settings: &Settings,
    registry: &Arc<JobRegistry>,
    states: &States,
    selected: Option<&[&str]>,
    database: Option<&dyn Connected>,
) -> Vec<PreparedJob> {
    let mut specs: Vec<_> = inventory::iter::<JobSpec>.into_iter().collect();
    specs.sort_by_key(|spec| (spec.site.file, spec.site.line));
    for name in selected.unwrap_or_default() {
        if !specs.iter().any(|spec| normalize_name(spec.name) == normalize_name(name)) {
            settings.add_error(format_unknown_name(
                "job",
                name,
                specs.iter().map(|spec| spec.name),
            ));
        }
    }

    let (mut prepared, mut named) = (Vec::new(), HashMap::new());
    for spec in specs {
        if selected.is_some_and(|names| {
            names.iter().all(|name| normalize_name(name) != normalize_name(spec.name))
        }) {
            // This marks its configuration keys as known.
            settings.capture_errors(|| prepare_job(spec, settings, registry, states, database));
            continue;
        }
        if let Some(first) = named.insert(normalize_name(spec.name), &spec.site) {
            let (name, second) = (spec.name, &spec.site);
            settings.add_error(format_args!("two jobs are named `{name}`: {first} and {second}; set `name = \"..\"` on one of them"));
        }
        prepared.extend(prepare_job(spec, settings, registry, states, database));
    }
    prepared
}

fn prepare_job(
    spec: &'static JobSpec,
    settings: &Settings,
    registry: &Arc<JobRegistry>,
    states: &States,
    database: Option<&dyn Connected>,
) -> Option<PreparedJob> {
    let subject = format!("job `{}` at {}:{}", spec.name, spec.site.file, spec.site.line);
    let section = settings.get_section("jobs", spec.name, &subject);
    let declared_zone = spec.triggers.iter().find_map(|trigger| trigger.zone);
    let database = database.filter(|_| spec.cluster);
    let default_zone = database.and_then(Connected::get_time_zone);
    let options = JobOptions {
        executor: section.get(&["executor", "scheduler"], spec.executor, values::parse_text),
        overlap: section
            .get(&["overlap"], spec.overlap, values::parse_from_str)
            .unwrap_or_default(),
        missed: section.get(&["missed"], spec.missed, values::parse_from_str).unwrap_or_default(),
        policy: read_policy(&spec.policy, &section),
        jitter: section.get(&["jitter"], spec.jitter, values::parse_duration).unwrap_or_default(),
        calendar: section.get(&["calendar"], spec.calendar, values::parse_text),
        zone: section
            .get(ZONE, declared_zone, parse_optional_zone)
            .flatten()
            .or_else(|| default_zone.clone()),
        keeps_history: true,
        is_durable: spec.cluster && spec.rerun,
    };
    let is_enabled = section.get(&["enabled"], None, values::parse_bool).unwrap_or(true);
    let schedules = read_schedules(spec, &section, default_zone.as_ref());
    if database.is_some() && options.zone.is_none() {
        cluster::check_zone_is_unused(&options, &schedules, &section);
    }
    let min_hold = spec
        .cluster
        .then(|| cluster::check_job(spec, options.overlap, &section, database.is_some()));

    let mut binder = ParameterBinder { states, missing: Vec::new() };
    let body = (spec.bind)(&mut binder);
    let mut errors = binder.missing;
    let config = JobConfig::new(registry, &options, Some(&spec.site))
        .map_err(|config_errors| errors.extend(config_errors))
        .ok();
    if let Some(config) = &config {
        errors.extend(config.check_executor(spec.kind).err());
        errors.extend(schedules.iter().filter_map(|schedule| schedule.check(config).err()));
    }
    let cluster_state = config.as_ref().zip(min_hold).map(|(config, min_hold)| {
        ClusterJobState::attach(config, &schedules, min_hold, spec.rerun, is_enabled)
    });
    for error in errors {
        section.add_error(error);
    }
    Some(PreparedJob {
        name: spec.name,
        config: config?,
        body: body?,
        schedules,
        is_enabled,
        cluster_state,
    })
}

/// A trigger in the configuration replaces all those in the code, and keeps their zone, dialect
/// and initial delay.
fn read_schedules(
    spec: &JobSpec,
    section: &Section<'_>,
    default_zone: Option<&TimeZone>,
) -> Vec<Schedule> {
    let layers = [CRON, FIXED_RATE, FIXED_DELAY].map(|key| section.get_layer(key));
    let Some(top_layer) = layers.into_iter().flatten().max() else {
        let is_set = |trigger: &TriggerSpec| {
            [trigger.cron, trigger.fixed_rate, trigger.fixed_delay].map(|text| text.is_some())
        };
        return spec
            .triggers
            .iter()
            .filter_map(|trigger| read_schedule(trigger, is_set(trigger), section, default_zone))
            .collect();
    };
    let selected = layers.map(|layer| layer == Some(top_layer));
    if selected.iter().filter(|&&is_selected| is_selected).count() > 1 {
        section
            .add_error("more than one of `cron`, `fixed_rate` and `fixed_delay` is set; keep one");
    }
    let inherit =
        |option: fn(&TriggerSpec) -> Option<&'static str>| spec.triggers.iter().find_map(option);
    let inherited = TriggerSpec {
        zone: inherit(|trigger| trigger.zone),
        dialect: inherit(|trigger| trigger.dialect),
        initial_delay: inherit(|trigger| trigger.initial_delay),
        ..TriggerSpec::default()
    };
    read_schedule(&inherited, selected, section, default_zone).into_iter().collect()
}

/// `selected` has a flag each for cron, fixed rate and fixed delay. If none is set, the job runs once.
fn read_schedule(
    declared: &TriggerSpec,
    selected: [bool; 3],
    section: &Section<'_>,
    default_zone: Option<&TimeZone>,
) -> Option<Schedule> {
    let initial_delay = section
        .get(INITIAL_DELAY, declared.initial_delay, values::parse_duration)
        .unwrap_or_default();
    let dialect: Option<Dialect> =
        section.get(&["dialect"], declared.dialect, values::parse_from_str);
    let zone =
        section.get(ZONE, declared.zone, parse_optional_zone).flatten().or(default_zone.cloned());
    match selected {
        [true, ..] => {
            if section.get_layer(INITIAL_DELAY)
                >= Some(section.get_layer(CRON).unwrap_or(Layer::Code))
            {
                section.add_error("a cron trigger has no `initial_delay`; remove it");
            }
            let cron = |text: &str| match (text, dialect) {
                ("-", _) => Ok(None),
                (_, Some(dialect)) => {
                    Cron::parse_as(text, dialect).map(Some).map_err(|error| error.to_string())
                }
                (_, None) => values::parse_from_str(text).map(Some),
            };
            let trigger = CronTrigger::new(section.get(CRON, declared.cron, cron)??);
            Some(zone.into_iter().fold(trigger, CronTrigger::in_zone).into_schedule())
        }
        [_, true, _] => {
            let period =
                section.get(FIXED_RATE, declared.fixed_rate, values::parse_positive_duration)?;
            Some(FixedRate::new(period).initial_delay(initial_delay).into_schedule())
        }
        [.., true] => {
            let period =
                section.get(FIXED_DELAY, declared.fixed_delay, values::parse_positive_duration)?;
            Some(FixedDelay::new(period).initial_delay(initial_delay).into_schedule())
        }
        _ => Some(Once::after(initial_delay).into_schedule()),
    }
}

/// As in Spring, an empty zone is the system's.
fn parse_optional_zone(text: &str) -> Result<Option<TimeZone>, String> {
    (!text.is_empty()).then(|| parse_zone(text).map_err(|error| error.to_string())).transpose()
}

/// Starts the jobs and logs them. A job that is missing from the log is in a crate that the
/// binary never names.
///
/// `join_cluster` receives the `cluster` jobs, before any job runs.
pub(super) fn start_all(
    jobs: Vec<PreparedJob>,
    scheduler: &Scheduler,
    join_cluster: impl FnOnce(&[Arc<SharedJob>]),
) {
    tracing::info!(target: "springtide", jobs = jobs.len(), "started");
    // All are registered before any runs, so that one can find another.
    let (mut local, mut shared, mut cluster_jobs) = (Vec::new(), Vec::new(), Vec::new());
    for PreparedJob { name, config, body, schedules, is_enabled, cluster_state } in jobs {
        // This fails only if another thread shuts the runtime down.
        let entry = JobEntry::register(name, &config, Location::caller(), body, &schedules);
        let (Ok(entry), Some(job)) = (entry, scheduler.job(name)) else {
            continue;
        };
        if let Some(state) = cluster_state {
            shared.push(SharedJob::new(&entry, state));
            cluster_jobs.push((job, entry, is_enabled));
        } else {
            log_job(&job, || {
                Some(format!("next at {:.0}", entry.find_first_run().filter(|_| is_enabled)?))
            });
            local.extend(is_enabled.then_some(entry));
        }
    }
    join_cluster(&shared);
    for (job, entry, is_enabled) in cluster_jobs {
        log_job(&job, || {
            entry.find_first_run().filter(|_| is_enabled)?;
            let next_run = job.next_run().map(|next| format!(", next at {next:.0}"));
            Some(format!("on one replica{}", next_run.unwrap_or_default()))
        });
    }
    for job in local {
        job.apply(Event::Activate);
    }
}

/// `describe_next_run` returns `None` for a job that is disabled.
fn log_job(job: &Job, describe_next_run: impl FnOnce() -> Option<String>) {
    if tracing::enabled!(target: "springtide", tracing::Level::INFO) {
        let triggers: Vec<_> = job.snapshot().triggers.iter().map(ToString::to_string).collect();
        let description = match describe_next_run() {
            Some(next_run) => format!("runs {}, {next_run}", triggers.join(" and ")),
            None => "is disabled".to_owned(),
        };
        tracing::info!(target: "springtide", "job `{}` {description}", job.name());
    }
}

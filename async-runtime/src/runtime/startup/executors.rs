//! Gathers executors from the builder, the attributes and the configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::time::Duration;

use springtide_schedule::nearest;

use crate::config::{Layer, Section, Settings, values};
use crate::context::ExecutorEntry;
use crate::executor::{
    DEFAULT_EXECUTOR, Dispatcher, Environment, ExecutorSpec, ExecutorTable, Flavor, Limits, OnFull,
    SCHEDULING_EXECUTOR,
};
use crate::names::{format_unknown_name, normalize_name};
use crate::report::Severity;

const CORE_SIZE: &[&str] = &["core_size", "core_pool_size"];
const QUEUE_CAPACITY: &[&str] = &["queue_capacity"];

/// Replaces the unlimited `max-size` to which Spring Boot's pool grows once its queue is full.
const SPRING_MAX_SIZE: usize = 512;

struct DeclaredExecutor {
    name: String,
    spec: ExecutorSpec,
    /// The source location, if the code declares it.
    location: Option<String>,
}

/// An executor that only the configuration declares, with its origin.
pub(super) struct AddedExecutor {
    name: String,
    origin: String,
}

pub(super) fn build_all(
    from_builder: Vec<(String, ExecutorSpec, &'static Location<'static>)>,
    settings: &Settings,
    environment: &Environment,
    is_test: bool,
) -> (ExecutorTable, Vec<AddedExecutor>) {
    let mut declared = collect_declared(from_builder, settings, is_test);
    let mut added = Vec::new();
    let built_in = [DEFAULT_EXECUTOR, SCHEDULING_EXECUTOR].map(|name| (name.to_owned(), None));
    let configured =
        settings.list_names("executors").into_iter().map(|(name, origin)| (name, Some(origin)));
    for (name, origin) in built_in.into_iter().chain(configured) {
        declared.entry(normalize_name(&name)).or_insert_with(|| {
            added.extend(origin.map(|origin| AddedExecutor { name: name.clone(), origin }));
            DeclaredExecutor { name, spec: ExecutorSpec::default(), location: None }
        });
    }

    let mut table = ExecutorTable::default();
    for DeclaredExecutor { name, spec, location } in declared.into_values() {
        let subject = format!(
            "executor `{name}`{}",
            location.map(|location| format!(" at {location}")).unwrap_or_default()
        );
        let section = settings.get_section("executors", &name, &subject);
        let dispatcher = Dispatcher::new(&name, &configure(spec, &section), environment)
            .unwrap_or_else(|error| {
                section.add_error(error);
                // A default pool, so that its functions report no follow-up errors.
                Dispatcher::new(&name, &ExecutorSpec::default(), environment)
                    .expect("no limits are set")
            });
        if section.get_layer(&["kind"]).is_some() {
            added.retain(|added| added.name != name);
        }
        table.insert(dispatcher);
    }
    (table, added)
}

fn collect_declared(
    from_builder: Vec<(String, ExecutorSpec, &'static Location<'static>)>,
    settings: &Settings,
    is_test: bool,
) -> BTreeMap<String, DeclaredExecutor> {
    let overridden: BTreeSet<_> =
        from_builder.iter().filter(|_| is_test).map(|(name, ..)| normalize_name(name)).collect();
    let from_builder = from_builder.into_iter().map(|(name, spec, location)| {
        (name, spec, format!("{}:{}", location.file(), location.line()))
    });
    let annotated = inventory::iter::<ExecutorEntry>
        .into_iter()
        .filter(|entry| !overridden.contains(&normalize_name(entry.name)))
        .map(|ExecutorEntry { site, name, build }| {
            ((*name).to_owned(), build(), format!("{}:{}", site.file, site.line))
        });

    let mut declared = BTreeMap::new();
    for (name, spec, location) in from_builder.chain(annotated) {
        if normalize_name(&name).is_empty() {
            settings.add_error(format_args!(
                "the executor at {location} has no name; set one such as \"mail\""
            ));
        }
        let declaration =
            DeclaredExecutor { name: name.clone(), spec, location: Some(location.clone()) };
        if let Some(DeclaredExecutor { location: Some(first), .. }) =
            declared.insert(normalize_name(&name), declaration)
        {
            settings.add_error(format_args!(
                "executor `{name}` is declared twice, at {first} and at {location}; remove or rename one"
            ));
        }
    }
    declared
}

fn configure(declared: ExecutorSpec, section: &Section<'_>) -> ExecutorSpec {
    const ON_FULL: &[&str] = &["on_full", "rejection_policy", "rejected_execution_handler"];
    const PREFIX: &[&str] = &["thread_name_prefix"];

    let configured_flavor = section.get(&["kind"], None, parse_flavor);
    // Turning an executor inline discards the limits from the code, which it would reject.
    let declared_limits = match configured_flavor {
        Some(Flavor::Inline) => Limits::default(),
        _ => declared.limits,
    };
    let flavor = configured_flavor.unwrap_or(declared.flavor);
    let mut limits = read_limits(section, &flavor).or(declared_limits);
    let has_spring_queue =
        [CORE_SIZE, QUEUE_CAPACITY].iter().all(|key| section.get_layer(key) == Some(Layer::Spring));
    if has_spring_queue && let (Some(core_size), None) = (limits.core_size, limits.max_size) {
        let max_size = core_size.max(SPRING_MAX_SIZE);
        section.record_value("max_size", format!("{max_size}, since Spring Boot's is unlimited"));
        limits.max_size = Some(max_size);
    }
    // Spring's prefix only names threads, so it must not move `async fn` calls to dedicated ones.
    let prefix = section.get(PREFIX, None, values::parse_text);
    let (prefix, spring_prefix) = match section.get_layer(PREFIX) {
        Some(Layer::Spring) if declared.thread_name_prefix.is_none() => (None, prefix),
        _ => (prefix, None),
    };
    let spec = ExecutorSpec {
        flavor,
        limits,
        on_full: section.get(ON_FULL, None, parse_on_full).unwrap_or(declared.on_full),
        thread_name_prefix: prefix.or(declared.thread_name_prefix),
        default_thread_name_prefix: spring_prefix,
        stack_size: section.get(&["stack_size"], None, values::parse_count).or(declared.stack_size),
        dedicated_threads: section
            .get(&["dedicated_threads"], None, values::parse_count)
            .or(declared.dedicated_threads),
    };
    record_code_values(&spec, section);
    spec
}

fn read_limits(section: &Section<'_>, flavor: &Flavor) -> Limits {
    const MAX_SIZE: &[&str] =
        &["max_size", "max_pool_size", "maximum_pool_size", "concurrency_limit"];
    const KEEP_ALIVE: &[&str] = &["keep_alive"];
    const KEEP_ALIVE_SECONDS: &[&str] = &["keep_alive_seconds"];

    let is_spring_key = |aliases: &[_]| section.get_layer(aliases) == Some(Layer::Spring);
    // Spring's keys describe a pool, so they do not apply to an inline executor.
    let is_applicable =
        |aliases: &[_]| !matches!(flavor, Flavor::Inline) || !is_spring_key(aliases);
    let get_count = |aliases: &[_]| {
        is_applicable(aliases).then(|| section.get(aliases, None, values::parse_count)).flatten()
    };
    let (mut core_size, mut max_size) = (get_count(CORE_SIZE), get_count(MAX_SIZE));
    // A Springtide key also wins where it contradicts the other size from Spring.
    if let Some((core, max)) = core_size.zip(max_size).filter(|(core, max)| core > max) {
        if is_spring_key(CORE_SIZE) && !is_spring_key(MAX_SIZE) {
            core_size = max_size;
            section.record_value("core_size", format!("{max}, lowered to `max_size`"));
        } else if is_spring_key(MAX_SIZE) && !is_spring_key(CORE_SIZE) {
            max_size = core_size;
            section.record_value("max_size", format!("{core}, raised to `core_size`"));
        }
    }
    let keep_alive = if section.get_layer(KEEP_ALIVE_SECONDS) > section.get_layer(KEEP_ALIVE) {
        let parse_seconds = |text: &str| values::parse_count(text).map(Duration::from_secs);
        section.get(KEEP_ALIVE_SECONDS, None, parse_seconds)
    } else if is_applicable(KEEP_ALIVE) {
        section.get(KEEP_ALIVE, None, values::parse_duration)
    } else {
        None
    };
    Limits { core_size, max_size, queue_capacity: get_count(QUEUE_CAPACITY), keep_alive }
}

fn record_code_values(spec: &ExecutorSpec, section: &Section<'_>) {
    let Limits { core_size, max_size, queue_capacity, keep_alive } = spec.limits;
    for (key, count) in [
        ("core_size", core_size),
        ("max_size", max_size),
        ("queue_capacity", queue_capacity),
        ("stack_size", spec.stack_size),
        ("dedicated_threads", spec.dedicated_threads),
    ] {
        section.record_code_value(key, count);
    }
    let has_seconds = section.get_layer(&["keep_alive_seconds"]).is_some();
    section.record_code_value("keep_alive", keep_alive.filter(|_| !has_seconds));
    section.record_code_value("kind", Some(&spec.flavor).filter(|it| !matches!(it, Flavor::Pool)));
    section.record_code_value("on_full", Some(spec.on_full).filter(|&it| it != OnFull::default()));
    section.record_code_value("thread_name_prefix", spec.thread_name_prefix.as_ref());
}

fn parse_flavor(value: &str) -> Result<Flavor, String> {
    match &*normalize_name(value) {
        "pool" => Ok(Flavor::Pool),
        "threadpercall" | "simple" => Ok(Flavor::ThreadPerCall),
        "inline" | "sync" => Ok(Flavor::Inline),
        _ => Err(format_unknown_name("kind", value, ["pool", "thread_per_call", "inline"])),
    }
}

fn parse_on_full(value: &str) -> Result<OnFull, String> {
    match normalize_name(value).trim_end_matches("policy") {
        "reject" | "abort" => Ok(OnFull::Reject),
        "callerruns" => Ok(OnFull::CallerRuns),
        "discard" => Ok(OnFull::Discard),
        "discardoldest" => Ok(OnFull::DiscardOldest),
        _ => Err(format_unknown_name(
            "policy",
            value,
            ["reject", "caller_runs", "discard", "discard_oldest"],
        )),
    }
}

/// An operator may add an executor. But one that nothing uses, with a name close to another's, is
/// a typo that would leave the other unconfigured.
pub(super) fn check_added<'a>(
    added: &[AddedExecutor],
    used: impl Iterator<Item = &'a str>,
    all: &ExecutorTable,
    settings: &Settings,
) {
    let used: BTreeSet<_> = used.collect();
    let is_established =
        |name: &&str| used.contains(name) || added.iter().all(|added| added.name != *name);
    for AddedExecutor { name, origin } in added.iter().filter(|added| !used.contains(&*added.name))
    {
        let established = || all.iter().map(|executor| &*executor.name).filter(is_established);
        // Spring's beans have names such as `mailExecutor`.
        let is_affixed_form_of = |other: &&str| {
            let (name, other) = (normalize_name(name), normalize_name(other));
            name.starts_with(&other) || name.ends_with(&other)
        };
        if let Some(intended) =
            nearest(name, established()).or_else(|| established().find(is_affixed_form_of))
        {
            settings.add_error(format_args!(
                "{origin}: nothing uses an executor `{name}`; did you mean `{intended}`? To add it anyway, set its `kind` to \"pool\""
            ));
        } else {
            Severity::Warning.write(&format_args!(
                "{origin} adds an executor `{name}` that no function or job uses; set its `kind` to \"pool\" if that is intended"
            ));
        }
    }
}

//! The options of a job, and the constraints between them.

use proc_macro2::{Span, TokenStream};
use springtide_schedule::{Cron, Dialect, Missed, Overlap, placeholder};

use crate::errors::Errors;
use crate::options::{Grammar, Options, ValueKind, check};

const GRAMMAR: Grammar = Grammar {
    attribute: "scheduled",
    positional: None,
    options: &[
        // Its meaning depends on `dialect`, so `check_cron` reads it.
        ("cron", ValueKind::Configurable(|_| Ok(()))),
        ("zone", ValueKind::Configurable(check::check_zone)),
        ("dialect", ValueKind::Configurable(check::parses_as::<Dialect>)),
        ("fixed_rate", ValueKind::Configurable(check::check_period)),
        ("fixed_delay", ValueKind::Configurable(check::check_period)),
        ("initial_delay", ValueKind::Configurable(check::check_duration)),
        ("name", ValueKind::Fixed(check::check_name)),
        ("executor", ValueKind::Configurable(check::check_name)),
        ("overlap", ValueKind::Configurable(check::parses_as::<Overlap>)),
        ("missed", ValueKind::Configurable(check::parses_as::<Missed>)),
        ("timeout", ValueKind::Configurable(check::check_timeout)),
        ("retry", ValueKind::Configurable(check::check_retry_count)),
        ("backoff", ValueKind::Configurable(check::check_duration)),
        ("max_backoff", ValueKind::Configurable(check::check_duration)),
        ("multiplier", ValueKind::Configurable(check::check_multiplier)),
        ("retry_for", ValueKind::Configurable(check::check_nonzero_duration)),
        ("retry_if", ValueKind::Expression),
        ("jitter", ValueKind::Configurable(check::check_duration)),
        ("calendar", ValueKind::Configurable(check::check_name)),
        ("cluster", ValueKind::Flag),
        ("rerun", ValueKind::Flag),
        ("min_hold", ValueKind::Configurable(check::check_duration)),
    ],
};

/// The options that belong to one attribute of a stack. All others belong to the job.
pub(super) const TRIGGER_OPTIONS: [&str; 6] =
    ["cron", "zone", "dialect", "fixed_rate", "fixed_delay", "initial_delay"];

const REPEATING_TRIGGERS: [&str; 3] = ["cron", "fixed_rate", "fixed_delay"];

pub(super) struct JobOptions {
    pub(super) job: Options,
    pub(super) triggers: Vec<Options>,
}

impl JobOptions {
    /// Parses stacked attributes, each passed as its span and its arguments.
    pub(super) fn parse(attributes: Vec<(Span, TokenStream)>, errors: &mut Errors) -> Self {
        let mut job = Options::default();
        let mut triggers = Vec::new();
        for (attribute, args) in attributes {
            let mut trigger = GRAMMAR.parse(args, errors);
            trigger.move_shared_options(&TRIGGER_OPTIONS, &mut job, errors);
            triggers.push((attribute, trigger));
        }
        for (attribute, trigger) in &triggers {
            check_trigger(*attribute, trigger, &job, errors);
            check_cron(trigger, &job, errors);
        }
        job.check_retry_options(errors);
        job.check_requires("rerun", "cluster", "cluster", errors);
        job.check_requires("min_hold", "cluster", "cluster", errors);
        Self { job, triggers: triggers.into_iter().map(|(_, trigger)| trigger).collect() }
    }
}

fn check_trigger(attribute: Span, trigger: &Options, job: &Options, errors: &mut Errors) {
    if REPEATING_TRIGGERS.iter().all(|name| trigger.is_absent(name))
        && trigger.is_absent("initial_delay")
    {
        return errors.add_at_span(
            attribute,
            r#"this attribute has no trigger; add `cron = "0 0 2 * * *"`, `fixed_rate = "5s"`, `fixed_delay = "5s"` or, to run once, `initial_delay = "5s"`"#,
        );
    }
    let mut repeating = trigger.iter_keys().filter(|(name, _)| REPEATING_TRIGGERS.contains(name));
    let first = repeating.next().map(|(name, _)| name);
    let mut is_single = true;
    for (first, (second, key)) in first.into_iter().cycle().zip(repeating) {
        is_single = false;
        errors.add_at_span(
            key,
            format!("`{first}` and `{second}` are two triggers; keep one, or move each to its own `#[scheduled]`"),
        );
    }
    if let Some(key) = trigger.get_key_span("initial_delay")
        && is_single
        && first == Some("cron")
    {
        errors.add_at_span(
            key,
            "`cron` already determines the first run; remove `initial_delay`, or move it to its own `#[scheduled]` for one additional run",
        );
    }
    trigger.check_requires("dialect", "cron", r#"cron = "..""#, errors);
    // With any trigger, a calendar uses the zone to determine the date.
    if job.is_absent("calendar") {
        trigger.check_requires("zone", "cron", r#"cron = "..""#, errors);
    }
}

fn check_cron(trigger: &Options, job: &Options, errors: &mut Errors) {
    let Some(literal) = trigger.get_text("cron") else {
        return;
    };
    let text = literal.value();
    if text.trim() == "-" || placeholder::contains(&text) {
        return;
    }
    let dialect = trigger.get_text("dialect").and_then(|name| name.value().parse().ok());
    let parsed = match dialect {
        Some(dialect) => Cron::parse_as(&text, dialect),
        None if trigger.is_absent("dialect") => Cron::parse(&text),
        // The dialect is not known yet, so report only an expression that is invalid in all of
        // them.
        None => [Dialect::Spring, Dialect::Quartz, Dialect::Unix]
            .into_iter()
            .find_map(|dialect| Cron::parse_as(&text, dialect).ok())
            .map_or_else(|| Cron::parse(&text), Ok),
    };
    match parsed {
        Err(error) => errors.add_at_tokens(literal, error),
        Ok(cron) if cron.uses_calendar() && job.is_absent("calendar") => errors.add_at_tokens(
            literal,
            r#"`C` selects a day from the job's calendar, and it has none; add `calendar = "name"`"#,
        ),
        Ok(_) => {}
    }
}

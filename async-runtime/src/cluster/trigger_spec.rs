//! A built-in trigger in the form in which the database stores it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::TimeZone;
use springtide_schedule::rules::{Recurrence, ZonedCron, find_resume_time};
use springtide_schedule::{Cron, parse_zone};

use crate::scheduler::{Schedule, Start, TriggerInfo};
use crate::time::{Nanos, duration_to_nanos, to_nanos};

const MILLISECOND: Nanos = 1_000_000;

/// A trigger whose times are whole milliseconds.
#[derive(Clone, Debug)]
pub struct TriggerSpec {
    /// How it repeats.
    pub recurrence: Recurrence,
    start: Start,
    text: Arc<str>,
}

/// What a new trigger takes over from the one that it replaces.
#[derive(Clone, Copy, Debug, Default)]
pub struct TriggerHistory {
    /// When the last run was due.
    pub last_planned: Option<Nanos>,
    /// When it ended.
    pub last_finished: Option<Nanos>,
    /// An occurrence that has just become due, and has not started.
    pub overdue: Option<Nanos>,
}

impl TriggerSpec {
    /// `default_zone` replaces the system's, which can differ between replicas.
    pub(super) fn new(schedule: &Schedule, default_zone: Option<TimeZone>) -> Result<Self, String> {
        let round_up = |nanos: Nanos| nanos.saturating_add(MILLISECOND - 1).div_euclid(MILLISECOND);
        let start = match schedule.start {
            Start::Now => "from now".to_owned(),
            Start::After(delay) => format!("after {}", round_up(duration_to_nanos(delay))),
            Start::At(instant) => format!("at {}", round_up(to_nanos(instant))),
        };
        let text = match schedule.recurrence().ok_or(CUSTOM_TRIGGER_ERROR)? {
            Recurrence::Cron(trigger) => {
                let default_zone = default_zone.filter(|_| schedule.has_system_zone);
                let zone = DateTimePrinter::new()
                    .time_zone_to_string(default_zone.as_ref().unwrap_or(&trigger.zone))
                    .map_err(|_| "its zone has no name that could be stored; use `in_zone`")?;
                format!("cron {} {zone} {}", trigger.cron.dialect(), trigger.cron)
            }
            Recurrence::FixedRate(period) => format!("rate {} {start}", round_up(*period)),
            Recurrence::FixedDelay(period) => format!("delay {} {start}", round_up(*period)),
            Recurrence::Once => format!("once 0 {start}"),
        };
        Self::parse(&text)
    }

    /// The inverse of [`as_str`](Self::as_str).
    ///
    /// # Errors
    ///
    /// If `text` is malformed, or names a zone that this machine lacks.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (recurrence, start) = parse_fields(text)
            .map_err(|error| format!("the trigger {text:?} cannot be read: {error}"))?;
        Ok(Self { recurrence, start, text: text.into() })
    }

    /// The stored form. Equal triggers have equal texts.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The instant of its first occurrence, if it names one.
    pub fn get_fixed_start(&self) -> Option<Nanos> {
        if let Start::At(instant) = self.start { Some(to_nanos(instant)) } else { None }
    }

    /// False for a cron trigger, and for a fixed rate or delay that counts from the last run.
    pub fn has_own_start(&self) -> bool {
        !matches!(self.start, Start::Now)
    }

    /// The earliest time of an occurrence, if the trigger is set at `now`.
    pub fn find_start(&self, now: Nanos, history: TriggerHistory) -> Nanos {
        let add_period = |last: Option<Nanos>, period: Nanos| {
            last.map_or(now, |last| last.min(now).saturating_add(period).max(now))
        };
        match (&self.recurrence, self.start) {
            (Recurrence::Cron(trigger), _) => history.overdue.unwrap_or_else(|| {
                let latest_time = history.last_planned.unwrap_or(now);
                find_resume_time(&trigger.cron, latest_time, now).saturating_add(MILLISECOND)
            }),
            (Recurrence::Once, Start::At(instant)) => to_nanos(instant),
            (_, Start::At(instant)) => to_nanos(instant).max(now),
            (_, Start::After(delay)) => now.saturating_add(duration_to_nanos(delay)),
            (&Recurrence::FixedRate(period), _) => add_period(history.last_planned, period),
            (&Recurrence::FixedDelay(delay), _) => add_period(history.last_finished, delay),
            (Recurrence::Once, _) => now,
        }
    }

    /// The trigger as an operator sees it.
    pub fn to_info(&self) -> TriggerInfo {
        TriggerInfo::new(&self.recurrence, self.start.get_initial_delay())
    }
}

const CUSTOM_TRIGGER_ERROR: &str = "a custom trigger cannot be stored for other replicas; use `CronTrigger`, `FixedRate`, `FixedDelay` or `Once`";

fn parse_fields(text: &str) -> Result<(Recurrence, Start), Box<dyn std::error::Error>> {
    let fields: Vec<_> = text.splitn(4, ' ').collect();
    if let ["cron", dialect, zone, expression] = fields[..] {
        let cron = Cron::parse_as(expression, dialect.parse()?)?;
        // Only `parse_zone` falls back to the bundled database.
        let zone = DateTimeParser::new().parse_time_zone(zone).or_else(|_| parse_zone(zone))?;
        return Ok((Recurrence::Cron(Arc::new(ZonedCron { cron, zone })), Start::Now));
    }
    let [kind, period, preposition, time] = fields[..] else {
        return Err("it has fewer than four fields".into());
    };
    let recurrence = match (kind, period.parse::<Nanos>()?.saturating_mul(MILLISECOND)) {
        ("rate", period @ 1..) => Recurrence::FixedRate(period),
        ("delay", period @ 1..) => Recurrence::FixedDelay(period),
        ("once", 0) => Recurrence::Once,
        _ => return Err("its kind or period is invalid".into()),
    };
    let start = match (preposition, time) {
        ("from", "now") => Start::Now,
        ("after", millis) => Start::After(Duration::from_millis(millis.parse()?)),
        ("at", millis) => Start::At(Timestamp::from_millisecond(millis.parse()?)?),
        _ => return Err("its start is invalid".into()),
    };
    Ok((recurrence, start))
}

#[cfg(test)]
mod tests {
    use springtide_schedule::Dialect;

    use super::*;
    use crate::scheduler::trigger::{CronTrigger, FixedDelay, FixedRate, Once, Trigger};

    fn encode(trigger: impl Trigger) -> TriggerSpec {
        TriggerSpec::new(&trigger.into_schedule(), parse_zone("Asia/Tokyo").ok()).unwrap()
    }

    #[test]
    fn keeps_the_stored_form_of_each_trigger() {
        let (period, instant) = (Duration::from_micros(1500), "2030-01-01T00:00:00Z".parse());
        let quartz = Cron::parse_as("0 15 10 ? * 5#3", Dialect::Quartz).unwrap();
        let cases = [
            (encode(CronTrigger::new(quartz)), "cron quartz Asia/Tokyo 0 15 10 ? * 5#3"),
            (encode(FixedRate::new(period)), "rate 2 from now"),
            (encode(FixedDelay::new(period).initial_delay(period * 2)), "delay 2 after 3"),
            (encode(Once::at(instant.unwrap())), "once 0 at 1893456000000"),
            (encode(Once::after(Duration::MAX)), "once 0 after 9223372036854"),
        ];
        for (trigger, expected) in cases {
            assert_eq!(trigger.as_str(), expected);
        }
    }

    #[test]
    fn keeps_the_offsets_of_every_kind_of_zone() {
        let zones = ["Europe/Berlin", "UTC", "-03:30"].map(|name| parse_zone(name).unwrap());
        let posix_zones =
            ["GMT+8", "EST5EDT,M3.2.0,M11.1.0"].map(|it| TimeZone::posix(it).unwrap());
        for zone in zones.into_iter().chain(posix_zones) {
            let trigger = encode(CronTrigger::parse("@daily").unwrap().in_zone(zone.clone()));
            let Recurrence::Cron(stored) = trigger.recurrence else { panic!("expected cron") };
            for instant in ["2030-01-01T00:00:00Z", "2030-07-01T00:00:00Z"] {
                let instant = instant.parse().unwrap();
                assert_eq!(stored.zone.to_offset(instant), zone.to_offset(instant), "{zone:?}");
            }
        }
    }

    #[test]
    fn refuses_malformed_text() {
        for text in ["", "rate 0 from now", "rate 5 before 7", "cron spring Mars/Base @daily"] {
            assert!(TriggerSpec::parse(text).is_err(), "{text}");
        }
    }
}

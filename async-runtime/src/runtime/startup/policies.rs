//! Reads the policies of functions and jobs, from their attributes and from the configuration.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use springtide_schedule::{KeyLimits, parse_concurrency, parse_multiplier};

use crate::config::{Section, values};
use crate::context::{FunctionSpec, PolicySpec};
use crate::task::{
    Debounce, Debouncer, LimitPolicy, Limiter, Limits, MAX_PRIORITY, Policy, RetryPolicy,
};
use crate::time::Timer;

/// `max_debounce` is this many delays unless it is set.
const DEFAULT_MAX_DEBOUNCE_FACTOR: u32 = 10;

pub(super) fn read_policy(spec: &PolicySpec, section: &Section<'_>) -> Policy {
    let default = RetryPolicy::default();
    let read_multiplier = |text: &str| parse_multiplier(text).map_err(|error| error.to_string());
    let timeout = section.get(&["timeout"], spec.timeout, values::parse_positive_duration);
    let retry = RetryPolicy {
        times: section.get(&["retry"], spec.retry, values::parse_count),
        backoff: section
            .get(&["backoff"], spec.backoff, values::parse_duration)
            .unwrap_or(default.backoff),
        max_backoff: section.get(&["max_backoff"], spec.max_backoff, values::parse_duration),
        multiplier: (section.get(&["multiplier"], spec.multiplier, read_multiplier))
            .unwrap_or(default.multiplier),
        retry_for: section.get(&["retry_for"], spec.retry_for, values::parse_positive_duration),
    };
    Policy { timeout, retry }
}

pub(super) fn read_limit_policy(spec: &FunctionSpec, section: &Section<'_>) -> LimitPolicy {
    let spec = spec.limits;
    let read_concurrency = |text: &str| parse_concurrency(text).map_err(|error| error.to_string());
    let read_priority = |text: &str| {
        let priority = text
            .parse()
            .map_err(|_| format!("`{text}` is not an integer; write one, such as `-1` or `5`"))?;
        Ok(i64::clamp(priority, -MAX_PRIORITY, MAX_PRIORITY))
    };
    let delay = section.get(&["debounce"], spec.debounce, values::parse_positive_duration);
    let max_delay =
        section.get(&["max_debounce"], spec.max_debounce, values::parse_positive_duration);
    match (delay, max_delay) {
        (Some(delay), Some(max_delay)) if max_delay < delay => {
            section
                .add_error("`max_debounce` is shorter than `debounce`; make it at least as long");
        }
        (None, Some(_))
            if spec.debounce.is_none() && section.get_layer(&["debounce"]).is_none() =>
        {
            section
                .add_error("`max_debounce` has no effect without `debounce`; set both or neither");
        }
        _ => {}
    }
    LimitPolicy {
        limits: KeyLimits {
            max_concurrency: section.get(
                &["max_concurrency"],
                spec.max_concurrency,
                read_concurrency,
            ),
            rate: section.get(&["rate_limit"], spec.rate_limit, values::parse_from_str),
        },
        group: section.get(&["limit_group"], spec.limit_group, values::parse_text),
        debounce: delay.map(|delay| Debounce {
            delay,
            max_delay: max_delay.unwrap_or(delay * DEFAULT_MAX_DEBOUNCE_FACTOR),
        }),
        priority: section.get(&["priority"], None, read_priority),
    }
}

/// The limit groups, by name.
#[derive(Default)]
pub(super) struct LimitGroups(BTreeMap<String, Group>);

#[derive(Default)]
struct Group {
    members: Vec<(&'static FunctionSpec, KeyLimits)>,
    limiter: Option<Arc<Limiter>>,
}

impl LimitGroups {
    pub(super) fn add_function(&mut self, spec: &'static FunctionSpec, policy: &LimitPolicy) {
        if let Some(name) = &policy.group {
            self.0.entry(name.clone()).or_default().members.push((spec, policy.limits));
        }
    }

    /// Creates a function's limiter and debouncer, once every function has been added.
    pub(super) fn create_limits(
        &mut self,
        spec: &FunctionSpec,
        mut policy: LimitPolicy,
        timer: &Arc<Timer>,
    ) -> Result<Option<Arc<Limits>>, String> {
        let mut own_limiter = None;
        let mut limiter = &mut own_limiter;
        if let Some(name) = &policy.group {
            let group = self.0.get_mut(name).expect("the function has been added");
            policy.limits =
                group.merge_limits().map_err(|error| format!("limit group `{name}` {error}"))?;
            limiter = &mut group.limiter;
        }
        let has_limits = policy.limits != KeyLimits::default();
        let has_priority = spec.limits.has_priority || policy.priority.is_some();
        if !has_limits && !has_priority && policy.debounce.is_none() {
            return Ok(None);
        }
        let limiter = (has_limits && !spec.durable).then(|| {
            Arc::clone(limiter.get_or_insert_with(|| Limiter::with_limits(timer, policy.limits)))
        });
        let debounce = policy.debounce.filter(|_| !spec.durable);
        let debouncer = debounce.map(|debounce| Debouncer::with_delays(timer, debounce));
        Ok(Some(Arc::new(Limits { policy, limiter, debouncer })))
    }
}

impl Group {
    /// A limit that one member omits comes from the others.
    fn merge_limits(&self) -> Result<KeyLimits, String> {
        self.merge_option("durable", |spec, _| Some(spec.durable))?;
        let limits = KeyLimits {
            max_concurrency: self.merge_option("max_concurrency", |_, it| it.max_concurrency)?,
            rate: self.merge_option("rate_limit", |_, limits| limits.rate)?,
        };
        if limits == KeyLimits::default() {
            return Err(
                "has no limit; give one of its functions `max_concurrency` or `rate_limit`".into(),
            );
        }
        Ok(limits)
    }

    fn merge_option<T: PartialEq + Display>(
        &self,
        option: &str,
        get_value: impl Fn(&FunctionSpec, KeyLimits) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let mut values = self
            .members
            .iter()
            .filter_map(|&(spec, limits)| Some((&spec.site, get_value(spec, limits)?)));
        let Some((first_site, first)) = values.next() else { return Ok(None) };
        match values.find(|(_, value)| *value != first) {
            None => Ok(Some(first)),
            Some((site, value)) => Err(format!(
                "has `{option}` = {first} in {first_site}, but {value} in {site}; give its functions the same value"
            )),
        }
    }
}

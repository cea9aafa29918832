//! An executor as the API shows it, and resizing one.

use std::fmt::Display;
use std::time::Duration;

use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use springtide::{Executor, Limits, format_duration, parse_duration};

use super::named::Named;
use crate::access::Operator;
use crate::error::{ApiError, ApiResult};
use crate::extract::{Fields, JsonObject};
use crate::history::{Sample, SampledExecutor};

/// A larger value is assumed to be a typing error.
const MAX_LIMIT: usize = 1_000_000_000;

const FIELDS: &[&[&str]] = &[
    &["core_size", "core_pool_size"],
    &["max_size", "max_pool_size"],
    &["queue_capacity"],
    &["keep_alive"],
];

#[derive(Serialize)]
pub(super) struct ExecutorView {
    name: String,
    kind: String,
    limits: LimitsView,
    active: usize,
    max_active: Option<usize>,
    queued: usize,
    limited: usize,
    queue_capacity: usize,
    threads: usize,
    completed: u64,
    failed: u64,
    rejected: u64,
    stall: Option<Value>,
    samples: Vec<Sample>,
}

#[derive(Serialize)]
pub(crate) struct LimitsView {
    core_size: Option<usize>,
    max_size: Option<usize>,
    queue_capacity: Option<usize>,
    keep_alive: Option<String>,
}

impl ExecutorView {
    /// With the samples that were taken after `since`.
    pub(super) fn new(
        SampledExecutor { executor, stats, history }: SampledExecutor,
        since: Timestamp,
    ) -> Self {
        Self {
            name: executor.name().to_owned(),
            kind: executor.kind().to_string(),
            limits: executor.limits().into(),
            active: stats.active,
            max_active: stats.max_active,
            queued: stats.queued,
            limited: stats.limited,
            queue_capacity: stats.queue_capacity,
            threads: stats.threads,
            completed: stats.completed,
            failed: stats.failed,
            rejected: stats.rejected,
            stall: stats.stall.map(|stall| {
                json!({ "seconds": stall.duration.as_secs_f64(), "functions": stall.running_functions })
            }),
            samples: history.samples.into_iter().filter(|sample| sample.at > since).collect(),
        }
    }
}

impl From<Limits> for LimitsView {
    fn from(Limits { core_size, max_size, queue_capacity, keep_alive }: Limits) -> Self {
        Self { core_size, max_size, queue_capacity, keep_alive: keep_alive.map(format_duration) }
    }
}

/// The limits that a request sets or unsets.
struct LimitsChange {
    core_size: Change<usize>,
    max_size: Change<usize>,
    queue_capacity: Change<usize>,
    keep_alive: Change<Duration>,
}

#[derive(Clone, Copy)]
enum Change<T> {
    Keep,
    Unset,
    Set(T),
}

impl<T> Change<T> {
    fn parse<E: Display>(
        fields: &Fields,
        name: &'static str,
        parse: fn(&str) -> Result<T, E>,
    ) -> Result<Self, ApiError> {
        if fields.get_text(name).is_some_and(|text| text.eq_ignore_ascii_case("unset")) {
            return Ok(Self::Unset);
        }
        Ok(fields.parse(name, parse)?.map_or(Self::Keep, Self::Set))
    }

    fn apply(self, current: Option<T>) -> Option<T> {
        match self {
            Self::Keep => current,
            Self::Unset => None,
            Self::Set(value) => Some(value),
        }
    }
}

impl LimitsChange {
    fn parse(fields: &Fields) -> Result<Self, ApiError> {
        Ok(Self {
            core_size: Change::parse(fields, "core_size", parse_limit)?,
            max_size: Change::parse(fields, "max_size", parse_limit)?,
            queue_capacity: Change::parse(fields, "queue_capacity", parse_limit)?,
            keep_alive: Change::parse(fields, "keep_alive", parse_duration)?,
        })
    }

    fn apply(&self, limits: Limits) -> Limits {
        Limits {
            core_size: self.core_size.apply(limits.core_size),
            max_size: self.max_size.apply(limits.max_size),
            queue_capacity: self.queue_capacity.apply(limits.queue_capacity),
            keep_alive: self.keep_alive.apply(limits.keep_alive),
        }
    }
}

pub(crate) async fn resize_executor(
    Extension(operator): Extension<Operator>,
    Named(executor): Named<Executor>,
    body: JsonObject,
) -> ApiResult<LimitsView> {
    let fields = body.into_fields(FIELDS)?;
    if fields.is_empty() {
        return Err(ApiError::invalid(
            "nothing is set; give `core_size`, `max_size`, `queue_capacity` or `keep_alive`",
        ));
    }
    let change = LimitsChange::parse(&fields)?;
    let before = executor.update_limits(|limits| change.apply(limits))?;
    let (name, after) = (executor.name(), LimitsView::from(change.apply(before)));
    let before = json!(LimitsView::from(before));
    operator
        .log_change(format_args!("resized executor {name:?} from {before} to {}", json!(after)));
    Ok(Json(after))
}

pub(crate) async fn preview_limits(
    Named(executor): Named<Executor>,
    body: JsonObject,
) -> ApiResult<Value> {
    let limits = LimitsChange::parse(&body.into_fields(FIELDS)?)?.apply(executor.limits());
    let effective = executor.preview_limits(limits)?;
    Ok(Json(json!({
        "limits": LimitsView::from(limits),
        "max_active": effective.max_active,
        "max_active_until_full": effective.max_active_until_full,
        "max_async": effective.max_async,
        "max_blocking": effective.max_blocking,
        "queue_capacity": effective.queue_capacity,
        "keep_alive": format_duration(effective.keep_alive),
    })))
}

/// Digits may be grouped with `_`. A comma or a dot could also start a fraction.
fn parse_limit(text: &str) -> Result<usize, String> {
    let limit = text.replace('_', "").parse().ok().filter(|&limit| limit <= MAX_LIMIT);
    limit.ok_or_else(|| {
        format!("`{text}` is not a whole number from 0 to {MAX_LIMIT}; write digits only")
    })
}

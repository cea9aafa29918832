//! The sender of an authenticated request.

use std::fmt;

use serde::Serialize;
use tracing::subscriber::NoSubscriber;

/// What an operator may do. See [`Admin::read_only_token`](crate::Admin::read_only_token) and
/// [`Admin::authorize_with`](crate::Admin::authorize_with), which have examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The dashboard shows no controls, and every change is refused.
    ReadOnly,
    /// Every control is available.
    ReadWrite,
}

#[derive(Clone, Serialize)]
pub(crate) struct Operator {
    pub(super) name: String,
    pub(super) role: Role,
}

impl Operator {
    /// Logs through `tracing`, or to standard error if there is no subscriber. Callers format names
    /// with `{:?}`, so that none can forge a line.
    pub(crate) fn log_change(&self, change: fmt::Arguments<'_>) {
        let operator = &self.name;
        if tracing::dispatcher::get_default(tracing::Dispatch::is::<NoSubscriber>) {
            eprintln!("springtide admin: {change} (operator {operator:?})");
        } else {
            tracing::info!(target: "springtide_admin", ?operator, "{change}");
        }
    }
}

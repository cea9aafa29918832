//! Request timeouts.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::report::Reason;
use crate::task::Route;
use crate::time;

/// A duration option that can be unset or disabled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DurationSetting {
    #[default]
    Unset,
    Never,
    After(Duration),
}

impl DurationSetting {
    pub(super) fn or(self, other: Self) -> Self {
        if self == Self::Unset { other } else { self }
    }

    pub(super) fn unwrap_or(self, default: Option<Duration>) -> Option<Duration> {
        match self {
            Self::Unset => default,
            Self::Never => None,
            Self::After(duration) => Some(duration),
        }
    }
}

/// A timeout that starts at its first poll, so a request that never waits sets no timer. It uses
/// tokio's timer, which needs no Springtide runtime.
#[derive(Default)]
pub(super) struct Deadline(Option<Pin<Box<Sleep>>>);

impl Deadline {
    pub(super) fn poll(&mut self, timeout: Option<Duration>, cx: &mut Context<'_>) -> Poll<Reason> {
        let Some(timeout) = timeout else {
            return Poll::Pending;
        };
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep(timeout)));
        sleep.as_mut().poll(cx).map(|()| Reason::Timeout(timeout))
    }
}

/// A [`Deadline`] on the timer of the call's runtime. Between short calls tokio's timer is often
/// empty, and registering with it then costs a system call.
#[derive(Default)]
pub(super) struct CallDeadline(Option<time::Sleep>);

impl CallDeadline {
    pub(super) fn poll(
        &mut self,
        timeout: Duration,
        route: &Route,
        cx: &mut Context<'_>,
    ) -> Poll<Reason> {
        let sleep = self.0.get_or_insert_with(|| route.services.timer.sleep(timeout));
        Pin::new(sleep).poll(cx).map(|()| Reason::Timeout(timeout))
    }
}

//! The clocks, the timer, and thread parking that a virtual clock can observe.

mod clock;
mod park;
mod sleep;
mod timer;

pub(crate) use springtide_schedule::rules::{Nanos, to_nanos, to_timestamp};

pub(crate) use self::clock::{Clock, ClockGuard, Now, Simulation, Timeline};
pub(crate) use self::clock::{duration_to_nanos, nanos_to_duration};
pub(crate) use self::park::{Parker, park_until_ready};
pub(crate) use self::sleep::Sleep;
pub(crate) use self::timer::{Timer, TimerKey, TimerTarget, is_on_timer};

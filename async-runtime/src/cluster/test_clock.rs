//! A test's virtual or manual clock, for a back end that follows it.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::sync::Mutex;
use crate::task::TestScope;
use crate::time::{Simulation, to_timestamp};

/// The clock of one `#[springtide::test]`.
#[derive(Clone)]
pub struct TestClock(Arc<dyn Simulation>);

impl TestClock {
    /// The clock of the test that this thread belongs to, unless that is the real one.
    pub fn find_current() -> Option<Self> {
        TestScope::current()?.simulation.get()?.upgrade().map(Self)
    }

    /// Its wall time.
    pub fn read_time(&self) -> Timestamp {
        to_timestamp(self.0.now().wall)
    }

    /// Stops the clock, and delays `settle`, until the result is dropped.
    pub fn acquire_guard(&self) -> Box<dyn Send + Sync> {
        Box::new(Mutex::new(Arc::clone(&self.0).acquire_guard()))
    }

    /// The only tokio runtime whose timers follow it.
    pub fn get_runtime(&self) -> &Handle {
        self.0.tokio()
    }

    /// Changes when the test settles at a new time, which is when it can observe the back end.
    pub fn subscribe(&self) -> watch::Receiver<Timestamp> {
        self.0.subscribe()
    }
}

impl fmt::Debug for TestClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestClock").field(&self.read_time()).finish()
    }
}

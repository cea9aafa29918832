//! Every shape of job. Each runs once at start-up and records an event.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use springtide::{Run, State, async_task, scheduled};

use crate::{call_and_join, get_thread_name, start_runtime};

pub(crate) struct Greeting(pub(crate) &'static str);

pub(crate) struct Cache {
    pub(crate) size: u32,
}

static EVENTS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static CHANGED: Condvar = Condvar::new();

fn record_event(event: impl Into<String>) {
    EVENTS.lock().unwrap().push(event.into());
    CHANGED.notify_all();
}

#[track_caller]
fn wait_for_event(event: &str) {
    start_runtime();
    let is_missing =
        |events: &mut Vec<String>| !events.iter().any(|entry| entry.starts_with(event));
    let timeout = Duration::from_mins(1);
    let (events, wait) =
        CHANGED.wait_timeout_while(EVENTS.lock().unwrap(), timeout, is_missing).unwrap();
    let events = { events }.clone();
    assert!(!wait.timed_out(), "no `{event}` in {events:?}");
}

#[test]
fn injects_state_and_run_in_any_order() {
    #[scheduled(initial_delay = 0)]
    async fn with_state(
        greeting: State<Greeting>,
        run: Run,
        cache: State<Cache>,
    ) -> std::io::Result<()> {
        std::future::ready(std::io::Result::Ok(run.planned())).await?;
        record_event(format!("state {} {}", greeting.0, cache.size));
        Ok(())
    }
    wait_for_event("state hello 7");
}

#[test]
fn job_can_be_called_directly() {
    #[scheduled(cron = "-")]
    fn r#disabled() {
        record_event("direct call");
    }
    disabled();
    wait_for_event("direct call");
}

#[test]
fn stacked_attributes_define_one_job() {
    // Two jobs of one name would fail at start-up.
    #[scheduled(initial_delay = "365d")]
    #[springtide::scheduled(initial_delay = 0, executor = "named")]
    fn stacked() {
        record_event(format!("stacked on {}", get_thread_name()));
    }
    wait_for_event("stacked on named-");
}

#[test]
fn combines_with_async_task_in_either_order() {
    #[scheduled(initial_delay = 0)]
    #[async_task("named")]
    async fn above(greeting: State<Greeting>) {
        record_event(format!("above {} on {}", greeting.0, get_thread_name()));
    }
    #[async_task("named")]
    #[scheduled(initial_delay = 0)]
    async fn below(greeting: State<Greeting>) {
        record_event(format!("below {} on {}", greeting.0, get_thread_name()));
    }
    #[async_task("named")]
    #[scheduled(initial_delay = 0)]
    #[tracing::instrument]
    async fn between() -> std::io::Result<()> {
        record_event(format!("between on {}", get_thread_name()));
        Ok(())
    }
    wait_for_event("above hello on named-");
    wait_for_event("below hello on named-");
    wait_for_event("between on named-");
    call_and_join(between).unwrap();
}

#[springtide::jobs]
impl Cache {
    #[scheduled(initial_delay = 0)]
    fn borrowed(&self) {
        record_event(format!("borrowed {}", self.size));
    }

    #[scheduled(initial_delay = 0)]
    #[scheduled(initial_delay = "365d")]
    async fn awaited(&self, greeting: State<Greeting>) {
        std::future::ready(()).await;
        record_event(format!("awaited {} {}", self.size, greeting.0));
    }

    #[scheduled(initial_delay = 0)]
    #[async_task]
    async fn shared(self: Arc<Self>) {
        record_event(format!("shared {}", self.size));
    }

    #[scheduled(initial_delay = 0)]
    async fn borrowed_arc(self: &Arc<Self>) {
        std::future::ready(()).await;
        record_event(format!("arc reference {}", self.size));
    }

    #[scheduled(initial_delay = 0)]
    #[async_task]
    fn cloned_arc(self: &Arc<Self>) {
        record_event(format!("cloned arc {}", self.size));
    }

    #[async_task]
    #[cfg_attr(true, scheduled(initial_delay = 0))]
    fn associated(cache: State<Self>) {
        record_event(format!("associated {}", cache.size));
    }

    #[scheduled(initial_delay = 0)]
    fn shared_name() {
        record_event("associated function with shared name");
    }

    #[scheduled(initial_delay = 0, executor = "missing")]
    #[cfg(false)]
    fn configured_out(&self) {}
}

#[test]
fn runs_methods_on_registered_state() {
    wait_for_event("borrowed 7");
    wait_for_event("awaited 7 hello");
    wait_for_event("shared 7");
    wait_for_event("associated 7");
}

#[test]
fn supports_reference_to_arc_as_receiver() {
    wait_for_event("arc reference 7");
    wait_for_event("cloned arc 7");
}

#[expect(dead_code, reason = "the job of this name is `Cache::shared_name`")]
fn shared_name() {}

#[test]
fn associated_job_does_not_resolve_to_free_function() {
    wait_for_event("associated function with shared name");
}

#[test]
fn supports_trait_method() {
    trait Evict {
        fn evict(&self);
    }
    #[springtide::jobs]
    impl Evict for Cache {
        #[scheduled(initial_delay = 0)]
        fn evict(&self) {
            record_event(format!("evict {}", self.size));
        }
    }
    wait_for_event("evict 7");
}

#[test]
fn supports_jobs_from_macro_rules() {
    macro_rules! job {
        ($name:ident after $delay:expr, $ty:ty) => {
            #[scheduled(initial_delay = $delay)]
            async fn $name(state: $ty) {
                std::future::ready(()).await;
                record_event(format!("{} {}", stringify!($name), state.size));
            }
        };
    }
    job!(body after 0, State<Cache>);
    job!(binder after "0s", State<Cache>);
    wait_for_event("body 7");
    wait_for_event("binder 7");
}

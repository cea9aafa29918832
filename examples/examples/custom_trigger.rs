//! A custom trigger: it polls at the minimum delay while there is work, and backs off while idle.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use springtide::jiff::Timestamp;
use springtide::trigger::{Trigger, TriggerContext};
use springtide::{Run, Runtime};

const MIN_DELAY: Duration = Duration::from_millis(50);

struct BackOffWhenIdle {
    queue_len: Arc<AtomicU32>,
    delay: Duration,
}

impl Trigger for BackOffWhenIdle {
    fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
        self.delay = if self.queue_len.load(SeqCst) > 0 { MIN_DELAY } else { self.delay * 2 };
        Some(context.last_finished().unwrap_or(context.now()) + self.delay)
    }
}

fn main() -> anyhow::Result<()> {
    let runtime = Runtime::builder().start()?;
    let queue_len = Arc::new(AtomicU32::new(3));
    let trigger = BackOffWhenIdle { queue_len: Arc::clone(&queue_len), delay: MIN_DELAY };
    runtime.scheduler().schedule_blocking("poll", trigger, move |run: Run| {
        let has_received = queue_len.fetch_update(SeqCst, SeqCst, |len| len.checked_sub(1)).is_ok();
        println!(
            "{:.3} {}",
            run.planned(),
            if has_received { "received a message" } else { "the queue is empty" }
        );
    })?;

    std::thread::sleep(Duration::from_secs(2));
    Ok(())
}

//! Queues this process's writers to a SQLite file, and leaves time for other writers.

use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

const WINDOW: Duration = Duration::from_secs(1);
/// If the file was unlocked for less than this in one [`WINDOW`], the next writer pauses.
const MIN_UNLOCKED_TIME: Duration = Duration::from_millis(150);
/// SQLite does not queue writers: a blocked one polls, at intervals of up to 100 ms.
const PAUSE: Duration = Duration::from_millis(105);

#[derive(Default)]
pub(super) struct WriteLock(Mutex<Usage>);

#[derive(Default)]
struct Usage {
    window_start: Option<Instant>,
    locked_time: Duration,
}

pub(super) struct WriteGuard<'a> {
    usage: MutexGuard<'a, Usage>,
    locked_at: Option<Instant>,
}

impl WriteLock {
    /// Without the pause, draining a backlog would starve the application's own transactions and
    /// the heartbeats of other processes.
    pub(super) async fn acquire(&self) -> WriteGuard<'_> {
        let mut usage = self.0.lock().await;
        let elapsed = usage.window_start.map_or(Duration::MAX, |start| start.elapsed());
        if elapsed >= WINDOW {
            if elapsed.saturating_sub(usage.locked_time) < MIN_UNLOCKED_TIME {
                sleep(PAUSE).await;
            }
            *usage = Usage { window_start: Some(Instant::now()), locked_time: Duration::ZERO };
        }
        WriteGuard { usage, locked_at: None }
    }
}

impl WriteGuard<'_> {
    /// SQLite has granted its own lock.
    pub(super) fn mark_locked(&mut self) {
        self.locked_at = Some(Instant::now());
    }
}

impl Drop for WriteGuard<'_> {
    fn drop(&mut self) {
        self.usage.locked_time += self.locked_at.map_or(Duration::ZERO, |at| at.elapsed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time spent in pauses during 300 transactions of 10 ms, each followed by `idle_time`.
    async fn measure_pauses(idle_time: Duration) -> Duration {
        let (lock, mut paused) = (WriteLock::default(), Duration::ZERO);
        for _ in 0..300 {
            let requested_at = Instant::now();
            let mut guard = lock.acquire().await;
            paused += requested_at.elapsed();
            guard.mark_locked();
            sleep(Duration::from_millis(10)).await;
            drop(guard);
            sleep(idle_time).await;
        }
        paused
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_only_a_continuous_writer() {
        assert_eq!(measure_pauses(Duration::ZERO).await, PAUSE * 2);
        assert_eq!(measure_pauses(Duration::from_millis(5)).await, Duration::ZERO);
    }
}

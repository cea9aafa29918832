//! The closed-loop load generator, and the work that calls do.

use std::fmt::Debug;
use std::hint::black_box;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio::task::{JoinSet, yield_now};
use tracing::{Instrument, Span};

use crate::application::run_task;

pub(crate) const ROUND_DURATION: Duration = Duration::from_millis(20);

/// Returns what every call must return for `input`.
pub(crate) fn compute_result(input: u64) -> u64 {
    black_box(input) * 2 + 1
}

pub(crate) async fn suspend_and_compute(suspension_count: u32, input: u64) -> u64 {
    for _ in 0..suspension_count {
        yield_now().await;
    }
    compute_result(input)
}

pub(crate) fn spin_for(duration: Duration) {
    let started_at = Instant::now();
    while started_at.elapsed() < duration {}
}

/// A call's result inside any number of `Result` layers.
pub(crate) trait CallOutput {
    fn unwrap_value(self) -> u64;
}

impl CallOutput for u64 {
    fn unwrap_value(self) -> u64 {
        self
    }
}

impl<T: CallOutput, E: Debug> CallOutput for Result<T, E> {
    fn unwrap_value(self) -> u64 {
        self.unwrap().unwrap_value()
    }
}

/// Runs `callers` concurrently. Each returns its operation count, and the result is the elapsed
/// seconds per operation.
pub(crate) async fn time_callers(
    callers: impl Iterator<Item: Future<Output = u32> + Send + 'static>,
) -> f64 {
    let started_at = Instant::now();
    let operation_counts = callers.collect::<JoinSet<_>>().join_all().await;
    started_at.elapsed().as_secs_f64() / f64::from(operation_counts.iter().sum::<u32>())
}

/// Each of `caller_count` tokio tasks repeatedly makes `batch_size` calls and then awaits them.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) caller_count: u32,
    pub(crate) batch_size: u32,
    /// Creates the span that a caller runs in.
    pub(crate) create_span: fn() -> Span,
}

impl Load {
    /// Returns the number of concurrent calls. Their inputs are distinct, and less than this.
    pub(crate) fn count_inputs(self) -> u32 {
        self.caller_count * self.batch_size
    }

    /// Returns the seconds per call over one round.
    pub(crate) fn run_round<H: Future<Output: CallOutput> + Send + 'static>(
        self,
        tokio: &Runtime,
        call: impl Fn(u64) -> H + Copy + Send + 'static,
    ) -> [f64; 1] {
        let deadline = Instant::now() + ROUND_DURATION;
        let callers = (0..self.caller_count).map(move |caller_index| {
            self.run_caller(caller_index, deadline, call).instrument((self.create_span)())
        });
        [run_task(tokio, time_callers(callers))]
    }

    async fn run_caller<H: Future<Output: CallOutput>>(
        self,
        caller_index: u32,
        deadline: Instant,
        call: impl Fn(u64) -> H,
    ) -> u32 {
        let first_input = u64::from(caller_index * self.batch_size);
        let inputs = first_input..first_input + u64::from(self.batch_size);
        let (mut handles, mut call_count) = (Vec::new(), 0);
        while call_count == 0 || Instant::now() < deadline {
            handles.extend(inputs.clone().map(&call));
            for (input, handle) in inputs.clone().zip(handles.drain(..)) {
                assert_eq!(handle.await.unwrap_value(), compute_result(input));
            }
            call_count += self.batch_size;
        }
        call_count
    }
}

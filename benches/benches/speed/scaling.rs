//! The time per call as the size of arguments and results, or the number of functions, grows.

use std::time::Duration;

use springtide::{TaskHandle, async_task};
use springtide_benches::{Metric, SPRINGTIDE, Suite, Target};
use tracing::Span;

use crate::application::Application;
use crate::load::{CallOutput, Load, suspend_and_compute};
use crate::peers::{DEFAULT_PERMITS, TOKIO_SPAWN, spawn_with_permit};

const METRICS: [Metric; 1] = [("time per call", Target::None)];
const ROW_DURATION: Duration = Duration::from_secs(2);

pub(crate) fn compare_all(suite: &mut Suite) {
    compare_size(suite, "wide-size-8b", "8 B, an array", || [1; 8]);
    compare_size(suite, "wide-size-4kib", "4 KiB, an array", || [1; 4096]);
    // An array of this size would overflow a worker thread's stack.
    compare_size(suite, "wide-size-1mib", "1 MiB, a `Vec`", || vec![1; 1 << 20]);

    compare_functions(suite, &FUNCTIONS[..1]);
    if FUNCTIONS.len() > 1 {
        compare_functions(suite, FUNCTIONS);
    }
}

trait Bytes: AsMut<[u8]> + Send + 'static {}

impl<B: AsMut<[u8]> + Send + 'static> Bytes for B {}

/// An argument or a result, whose last 8 bytes are its value.
struct Payload<B>(B);

impl<B: Bytes> Payload<B> {
    fn set_value(mut self, value: u64) -> Self {
        *self.0.as_mut().last_chunk_mut().unwrap() = value.to_le_bytes();
        self
    }

    fn read_value(&mut self) -> u64 {
        u64::from_le_bytes(*self.0.as_mut().last_chunk().unwrap())
    }
}

impl<B: Bytes> CallOutput for Payload<B> {
    fn unwrap_value(mut self) -> u64 {
        self.read_value()
    }
}

async fn update_payload<B: Bytes>(mut payload: Payload<B>) -> Payload<B> {
    let result = suspend_and_compute(2, payload.read_value()).await;
    payload.set_value(result)
}

#[async_task]
async fn call_with_payload<B: Bytes>(payload: Payload<B>) -> Payload<B> {
    update_payload(payload).await
}

fn compare_size<B: Bytes>(suite: &mut Suite, name: &str, variant: &str, create_bytes: fn() -> B) {
    const LOAD: Load = Load { caller_count: 30, batch_size: 1, create_span: Span::none };
    let Some(comparison) = suite.select(name, "Arguments and results", METRICS) else { return };
    let Application { tokio, .. } = &Application::start();
    let create_payload = move |input| Payload(create_bytes()).set_value(input);
    let call = move |input| call_with_payload(create_payload(input));
    let spawn = move |input| {
        let payload = create_payload(input);
        spawn_with_permit(&DEFAULT_PERMITS, move || update_payload(payload))
    };
    comparison
        .set_variant(variant)
        .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call))
        .add_side(TOKIO_SPAWN, || LOAD.run_round(tokio, spawn))
        .run(ROW_DURATION);
}

type Function = fn(u64) -> TaskHandle<u64>;

macro_rules! define_functions {
    ($($name:ident)*) => { define_functions! { @all function_0 $($name)* } };
    (@all $($name:ident)*) => {
        $(
            #[async_task]
            async fn $name(input: u64) -> u64 {
                suspend_and_compute(2, input).await
            }
        )*
        static FUNCTIONS: &[Function] = &[$($name),*];
    };
}
include!(concat!(env!("OUT_DIR"), "/functions.rs"));

/// The peer always calls one function, which spares it the instruction cache misses of many.
fn compare_functions(suite: &mut Suite, functions: &'static [Function]) {
    const LOAD: Load = Load { caller_count: 1, batch_size: 1000, create_span: Span::none };
    let (name, workload) = (format!("wide-functions-{}", functions.len()), "Bursts of calls");
    let Some(comparison) = suite.select(&name, workload, METRICS) else { return };
    let Application { tokio, .. } = &Application::start();
    let call =
        move |input: u64| functions[usize::try_from(input).unwrap() % functions.len()](input);
    let spawn = |input| spawn_with_permit(&DEFAULT_PERMITS, move || suspend_and_compute(2, input));
    comparison
        .set_variant(format!("over {} of {} functions", functions.len(), FUNCTIONS.len()))
        .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call))
        .add_side(TOKIO_SPAWN, || LOAD.run_round(tokio, spawn))
        .run(ROW_DURATION);
}

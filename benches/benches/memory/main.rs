//! The memory of a queued call, a job and a parked request, and the wake-ups of an idle runtime.
//! Resident sizes and wake-ups come from Linux's `/proc`.

mod footprint;
mod idle;
mod parked;

use std::alloc::System;

use springtide::{Pool, Runtime};
use springtide_benches::{Options, format_status, print_header, print_row};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() {
    if let [_, flag, name, count] = &*std::env::args().collect::<Vec<_>>()
        && flag == footprint::CHILD_ARGUMENT
    {
        footprint::run_child(name, count.parse().unwrap());
    }
    let options = Options::parse_arguments();
    print_header(&["Name", "Workload", "Springtide", "Limit", "Limit met"]);
    footprint::measure_all(&options);
    parked::measure_all(&options);
    idle::measure_wake_ups(&options);
}

fn print_result(name: &str, workload: &str, result: &str, limit: &str, is_met: bool) {
    print_row(&[&format!("`{name}`"), workload, result, limit, format_status(is_met)]);
}

/// Starts Springtide inside a multi-thread tokio runtime, and passes both to `measure`.
fn run_in_application<T>(measure: impl FnOnce(&Runtime, &tokio::runtime::Runtime) -> T) -> T {
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let builder = Runtime::builder().executor("serial", Pool::new().max_size(1));
    let springtide = tokio.block_on(async { builder.start().unwrap() });
    measure(&springtide, &tokio)
}

/// Returns the bytes that have been requested from the allocator and not freed.
fn count_allocated_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// Returns the number in the field `name` of a `status` file under `/proc`.
fn read_status_field(path: impl AsRef<std::path::Path>, name: &str) -> usize {
    let status = std::fs::read_to_string(path).expect("this measurement needs Linux's /proc");
    let field = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    field.unwrap().trim().trim_end_matches(" kB").parse().unwrap()
}

//! The bytes per queued call and per job, at two sizes.
//!
//! Each measurement runs in a child process, because freed memory stays resident.

use std::process::Command;
use std::time::Duration;

use springtide::trigger::FixedRate;
use springtide::{Runtime, async_task};
use springtide_benches::Options;

use crate::{count_allocated_bytes, print_result, read_status_field, run_in_application};

/// The first argument of a child. The row's name and the item count follow.
pub(crate) const CHILD_ARGUMENT: &str = "--footprint";

const ITEM_COUNTS: [(usize, &str); 2] = [(100_000, "100,000"), (1_000_000, "1,000,000")];
/// How much the bytes per item may grow from the first count to the second.
const MAX_GROWTH_PERCENT: usize = 10;

struct Workload {
    name: &'static str,
    description: &'static str,
    argument_bytes: usize,
    max_bytes: usize,
    add_items: fn(&Runtime, usize),
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "queued-async",
        description: "queued `async fn` calls: bytes each beyond the argument",
        argument_bytes: size_of::<usize>(),
        max_bytes: 256,
        add_items: |runtime, count| queue_calls(runtime, count, call_async),
    },
    Workload {
        name: "queued-fn",
        description: "queued `fn` calls: bytes each beyond the argument",
        argument_bytes: size_of::<usize>(),
        max_bytes: 256,
        add_items: |runtime, count| queue_calls(runtime, count, call_blocking),
    },
    Workload {
        name: "scheduled-jobs",
        description: "jobs: bytes each",
        argument_bytes: 0,
        max_bytes: 576,
        add_items: schedule_jobs,
    },
];

#[async_task("serial")]
async fn call_async(input: usize) -> usize {
    input
}

#[async_task("serial")]
fn call_blocking(input: usize) -> usize {
    input
}

fn queue_calls<H>(runtime: &Runtime, count: usize, call: fn(usize) -> H) {
    (0..count).for_each(|input| drop(call(input)));
    assert_eq!(runtime.executor("serial").unwrap().stats().queued, count);
}

fn schedule_jobs(runtime: &Runtime, count: usize) {
    let period = Duration::from_hours(1);
    for index in 0..count {
        let trigger = FixedRate::new(period).initial_delay(period);
        runtime.scheduler().schedule(index.to_string(), trigger, |_| async {}).unwrap();
    }
}

/// Prints the allocated and the resident bytes of `count` items, and exits without running them.
pub(crate) fn run_child(name: &str, count: usize) {
    let workload = WORKLOADS.iter().find(|workload| workload.name == name).unwrap();
    let measure =
        || [count_allocated_bytes(), read_status_field("/proc/self/status", "VmRSS") * 1024];
    run_in_application(|runtime, tokio| {
        let _context = tokio.enter();
        // This call holds the executor's only permit, so every later call stays queued.
        let (started, wait_for_start) = std::sync::mpsc::channel();
        let _blocker = runtime.executor("serial").unwrap().spawn(async move {
            started.send(()).unwrap();
            std::future::pending::<()>().await;
        });
        wait_for_start.recv().unwrap();

        let before = measure();
        (workload.add_items)(runtime, count);
        // Includes what other threads allocate for the items, such as timer entries.
        std::thread::sleep(Duration::from_millis(200));
        let after = measure();
        println!("{} {}", after[0] - before[0], after[1] - before[1]);
        std::process::exit(0);
    });
}

/// The limits apply to the larger of the allocated and the resident size.
pub(crate) fn measure_all(options: &Options) {
    for workload in WORKLOADS.iter().filter(|workload| options.select_row(workload.name)) {
        let Workload { name, description, max_bytes, .. } = *workload;
        let mut limit = max_bytes;
        for (count, count_text) in ITEM_COUNTS {
            let [allocated, resident] = measure_in_child(workload, count);
            let bytes = allocated.max(resident);
            print_result(
                name,
                &format!("{count_text} {description}"),
                &format!("{allocated} B allocated, {resident} B resident"),
                &format!("{limit} B"),
                bytes <= limit,
            );
            limit = limit.min(bytes + bytes * MAX_GROWTH_PERCENT / 100);
        }
    }
}

fn measure_in_child(workload: &Workload, count: usize) -> [usize; 2] {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        command.args([CHILD_ARGUMENT, workload.name, &count.to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let totals = String::from_utf8(output.stdout).unwrap();
    let totals: [&str; 2] = totals.trim().split_once(' ').unwrap().into();
    totals.map(|total| total.parse::<usize>().unwrap().div_ceil(count) - workload.argument_bytes)
}

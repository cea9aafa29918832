//! Child processes that compete with the benchmark for the cores.

use std::process::Command;
use std::time::Duration;

use crate::load::spin_for;

/// The first argument of a busy process. The second is its lifetime in milliseconds.
pub(crate) const ARGUMENT: &str = "--busy-process";

/// Time for the children to start, and for the kernel to distribute them over the cores.
const START_DELAY: Duration = Duration::from_millis(15);

pub(crate) fn run_child() {
    let lifetime = std::env::args().nth(2).expect("the lifetime argument is missing");
    spin_for(Duration::from_millis(lifetime.parse().unwrap()));
}

/// Runs `measure`, which takes `duration`, beside two processes that spin and then exit.
pub(crate) fn run_with_contention<T>(duration: Duration, measure: impl FnOnce() -> T) -> T {
    let lifetime = duration + 2 * START_DELAY;
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([ARGUMENT, &lifetime.as_millis().to_string()]);
    let children = [command.spawn().unwrap(), command.spawn().unwrap()];
    std::thread::sleep(START_DELAY);
    let result = measure();
    for mut child in children {
        assert!(child.wait().unwrap().success(), "a busy process failed");
    }
    result
}

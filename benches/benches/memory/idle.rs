//! How often the threads of an idle runtime wake.

use std::thread::sleep;
use std::time::Duration;

use springtide::trigger::CronTrigger;
use springtide_benches::Options;

use crate::{print_result, read_status_field, run_in_application};

const NAME: &str = "idle";
const WINDOW: Duration = Duration::from_secs(10);
/// One in 5 s.
const MAX_WAKE_UP_COUNT: usize = 2;

pub(crate) fn measure_wake_ups(options: &Options) {
    if !options.select_row(NAME) {
        return;
    }
    let wake_up_count = run_in_application(|runtime, _| {
        let trigger = CronTrigger::parse("@yearly").unwrap();
        runtime.scheduler().schedule("yearly", trigger, |_| async {}).unwrap();
        // Excludes the context switches of start-up.
        sleep(Duration::from_millis(500));
        let initial_count = count_context_switches();
        sleep(WINDOW);
        count_context_switches() - initial_count
    });
    print_result(
        NAME,
        &format!("An idle runtime with one cron job: wake-ups in {} s", WINDOW.as_secs()),
        &wake_up_count.to_string(),
        &MAX_WAKE_UP_COUNT.to_string(),
        wake_up_count <= MAX_WAKE_UP_COUNT,
    );
}

/// Returns the voluntary context switches of every thread except the main one.
fn count_context_switches() -> usize {
    let main_thread_id = std::process::id().to_string();
    std::fs::read_dir("/proc/self/task")
        .expect("this measurement needs Linux's /proc")
        .map(Result::unwrap)
        .filter(|thread| thread.file_name() != *main_thread_id)
        .map(|thread| read_status_field(thread.path().join("status"), "voluntary_ctxt_switches"))
        .sum()
}

use springtide::scheduled;

const NIGHTLY: &str = "0 0 2 * * *";

#[scheduled(cron = NIGHTLY)]
fn job() {}

fn main() {
    println!("{NIGHTLY}");
    job();
}

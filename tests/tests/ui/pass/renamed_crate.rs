//! `::springtide` names another crate here, so any path that ignores `crate = ..` fails.

extern crate springtide as tide;
extern crate std as springtide;

struct Cache;

#[tide::jobs(crate = tide)]
impl Cache {
    #[tide::scheduled(initial_delay = "1d")]
    fn refresh(&self) {}
}

#[tide::scheduled(initial_delay = "1d", crate = tide)]
fn sweep() {}

#[tide::executor("mail", crate = tide)]
fn mail() -> tide::Pool {
    tide::Pool::new()
}

#[tide::async_task("mail", crate = tide)]
#[tracing::instrument]
fn length(text: &str) -> usize {
    text.len()
}

#[tide::main(crate = "tide", runtime = tide::Runtime::builder().state(Cache))]
fn main() {
    assert_eq!(length("abc").join().unwrap(), 3);
}

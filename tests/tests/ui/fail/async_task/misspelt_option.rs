use springtide::async_task;

#[async_task("mail", timout = "10s")]
fn send() {}

fn main() {
    send().join().unwrap();
}

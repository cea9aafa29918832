//! A decorator propagates a request's id to that request's calls only.

use springtide::{Decorator, Pool, Runtime, async_task};

tokio::task_local!(static REQUEST_ID: Option<u64>);

fn get_request_id() -> Option<u64> {
    REQUEST_ID.try_with(|id| *id).ok().flatten()
}

struct RequestIdDecorator;

impl Decorator for RequestIdDecorator {
    type Context = Option<u64>;

    fn capture(&self) -> Option<u64> {
        get_request_id()
    }

    fn scope(&self, id: &Option<u64>, call: &mut dyn FnMut()) {
        REQUEST_ID.sync_scope(*id, call);
    }
}

#[async_task("audit")]
fn audit(action: &str) -> Option<u64> {
    println!("{action}: request {:?} on {:?}", get_request_id(), std::thread::current().name());
    get_request_id()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With one thread, the second call runs on the same thread as the first.
    let _runtime = Runtime::builder()
        .executor("audit", Pool::new().max_size(1))
        .decorator(RequestIdDecorator)
        .start()?;

    let request = REQUEST_ID.scope(Some(42), async { audit("checkout").await });
    assert_eq!(request.await?, Some(42));
    assert_eq!(audit("maintenance").await?, None);
    Ok(())
}

use springtide::async_task;

#[async_task]
async fn call(callback: Box<dyn Fn()>) {
    std::future::ready(()).await;
    callback();
}

fn main() {}

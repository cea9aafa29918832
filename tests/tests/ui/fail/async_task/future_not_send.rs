use springtide::async_task;

#[async_task]
async fn wait() {
    let local = std::rc::Rc::new(1);
    std::future::ready(()).await;
    drop(local);
}

fn main() {}

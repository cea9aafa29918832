use springtide::scheduled;

#[scheduled(fixed_rate = "5s")]
async fn job() {
    let local = std::rc::Rc::new(1);
    std::future::ready(()).await;
    drop(local);
}

fn main() {}

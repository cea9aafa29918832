use springtide::async_task;

struct Order;

#[async_task]
fn ship(_order: &Order) {}

fn main() {}

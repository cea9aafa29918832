use springtide::async_task;

struct Order;

#[async_task(retry = 3)]
fn ship(_id: u32, _order: Order) -> std::io::Result<()> {
    Ok(())
}

fn main() {}

#[springtide::main]
async fn main(_runtime: springtide::Runtime) {}

#[springtide::main]
#[tokio::main]
async fn main() {}

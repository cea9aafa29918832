use springtide::Pool;

#[springtide::main(runtime = Pool::new())]
async fn main() {}

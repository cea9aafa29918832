use springtide::Pool;

#[springtide::executor("mail")]
async fn mail() -> Pool {
    Pool::new()
}

fn main() {}

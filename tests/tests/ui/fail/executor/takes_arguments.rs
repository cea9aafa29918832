use springtide::Pool;

#[springtide::executor("mail")]
fn mail(size: usize) -> Pool {
    Pool::new().max_size(size)
}

fn main() {}

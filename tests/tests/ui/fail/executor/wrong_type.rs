#[springtide::executor("mail")]
fn mail() -> u32 {
    4
}

fn main() {}

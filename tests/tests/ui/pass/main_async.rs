use springtide::{Pool, Runtime, async_task};

#[async_task("numbers")]
async fn parse(text: &str) -> Result<u32, std::num::ParseIntError> {
    text.parse()
}

#[springtide::main(runtime = Runtime::builder().executor("numbers", async { Pool::new() }.await))]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(parse("42").await??, 42);
    Ok(())
}

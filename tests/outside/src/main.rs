//! Uses Springtide under another name, with its jobs in a library.

use jobs as _;

#[tide::async_task("mail", crate = tide)]
fn sign(text: &str) -> String {
    format!("{text}, on {}", std::thread::current().name().unwrap_or_default())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (sender, greetings) = std::sync::mpsc::channel::<&str>();
    let _runtime = tide::Runtime::builder().state(sender).start()?;
    let greeting = greetings.recv_timeout(std::time::Duration::from_mins(1))?;
    println!("{}", sign(greeting).join()?);
    Ok(())
}

//! A job and an executor that the binary never references.

use std::sync::mpsc::Sender;

use tide::{Pool, State};

#[tide::executor("mail", crate = tide)]
fn mail() -> Pool {
    Pool::new().max_size(1)
}

#[tide::scheduled(cron = "* * * * * *", zone = "Europe/Berlin", crate = tide)]
fn greet(greetings: State<Sender<&'static str>>) {
    let _ = greetings.send("from the library");
}

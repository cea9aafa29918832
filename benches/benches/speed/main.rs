//! Springtide's speed relative to its peers, service workloads first. The documentation of
//! `springtide_benches` lists the arguments.

mod application;
mod bursts;
mod busy_process;
mod cron;
mod handlers;
mod http;
mod jobs;
mod lifecycle;
mod limits;
mod load;
mod paced;
mod peers;
mod scaling;
mod spring;
mod web;

use springtide_benches::Suite;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

fn main() {
    if std::env::args().nth(1).as_deref() == Some(busy_process::ARGUMENT) {
        return busy_process::run_child();
    }
    let subscriber = tracing_subscriber::registry().with(LevelFilter::INFO);
    tracing::subscriber::set_global_default(subscriber).unwrap();

    Suite::run(|suite| {
        handlers::compare_all(suite);
        paced::compare_all(suite);
        web::compare_all(suite);
        bursts::compare_all(suite);
        limits::compare_all(suite);
        jobs::compare_all(suite);
        cron::compare_all(suite);
        scaling::compare_all(suite);
        lifecycle::compare_all(suite);
    });
}

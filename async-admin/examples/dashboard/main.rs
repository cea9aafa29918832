//! A small shop under load, and its dashboard:
//!
//! ```sh
//! PORT=8080 ADMIN_TOKEN=s3cret cargo run -p springtide-admin --example dashboard
//! ```
//!
//! Without them it uses a free port and a random token. `READ_ONLY_TOKEN` adds a second token.
//! Processes with the same `DATABASE_URL` are one cluster; the default is a temporary file.

mod durable;
mod in_memory;

use std::env;

use anyhow::{Context, Result};
use springtide::{Pool, Runtime};
use springtide_admin::Admin;
use springtide_cluster::Cluster;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    // The simulated failures would otherwise fill the terminal with warnings.
    let targets =
        Targets::new().with_default(Level::ERROR).with_target("springtide_admin", Level::INFO);
    tracing_subscriber::fmt().with_ansi(false).finish().with(targets).init();

    let port = env::var("PORT").map_or(Ok(0), |port| port.parse()).context("invalid `PORT`")?;
    let directory = tempfile::tempdir()?;
    let url = env::var("DATABASE_URL")
        .unwrap_or_else(|_| format!("sqlite://{}/shop.db", directory.path().display()));
    let runtime = Runtime::builder()
        .executor("default", Pool::new().max_size(64))
        .executor("scheduling", Pool::new().max_size(8))
        .executor("mail", Pool::new().max_size(16).queue_capacity(40))
        .executor("reports", Pool::new().core_size(4).max_size(8).queue_capacity(12))
        .cluster(Cluster::connect(&url).await?)
        .on_error(|_| ()) // The failures are simulated, and the dashboard shows them.
        .start()?;
    durable::store_schedules(&runtime.cluster().context("no cluster")?).await?;

    let configured_token = env::var("ADMIN_TOKEN").ok();
    let token = configured_token.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
    let mut admin = Admin::new(&runtime).token(&token).redact_arguments(|_, arguments| {
        if let Some(secret) = arguments.get_mut("signing_secret") {
            *secret = "[redacted]".into();
        }
    });
    if let Ok(token) = env::var("READ_ONLY_TOKEN") {
        admin = admin.read_only_token(token);
    }
    println!("Dashboard: http://{}/", admin.serve(port)?);
    println!(
        "Token:     {}",
        if configured_token.is_some() { "as in ADMIN_TOKEN" } else { &token }
    );

    springtide::shutdown_signal().await;
    println!("{}", runtime.shutdown().await);
    Ok(())
}

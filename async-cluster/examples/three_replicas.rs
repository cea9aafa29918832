//! Three replicas share a job and a queue of mail. Half way through, one is killed.
//!
//! ```sh
//! cargo run -p springtide-cluster --example three_replicas [postgres://user:password@host/database]
//! ```

use std::env;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use springtide::{Pool, Run, Runtime, async_task, scheduled};
use springtide_cluster::Cluster;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::sleep;

#[scheduled(cron = "*/3 * * * * *", zone = "UTC", cluster)]
async fn run_billing(run: Run) -> anyhow::Result<()> {
    let invoice = run.planned().strftime("%M:%S").to_string();
    println!("bills for {invoice}");
    for customer in ["ada", "bob"] {
        send_invoice(customer, &invoice).await?;
    }
    Ok(())
}

#[async_task("mail", durable, retry = 3)]
async fn send_invoice(to: &str, invoice: &str) {
    println!("starts to send {invoice} to {to}");
    sleep(Duration::from_secs(1)).await;
    println!("has sent {invoice} to {to}");
}

/// An ordinary application. It stops when its standard input ends.
async fn run_replica() -> anyhow::Result<()> {
    let cluster = Cluster::connect(env::var("DATABASE_URL")?).await?;
    let runtime =
        Runtime::builder().executor("mail", Pool::new().max_size(1)).cluster(cluster).start()?;
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    runtime.shutdown().await;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if env::var_os("REPLICA").is_some() {
        return run_replica().await;
    }
    let directory = tempfile::tempdir()?;
    let url = env::args()
        .nth(1)
        .unwrap_or_else(|| format!("sqlite://{}/jobs.db", directory.path().display()));
    let (sender, mut lines) = mpsc::unbounded_channel();
    let mut replicas = (0..3)
        .map(|number| start_replica(number, &url, sender.clone()))
        .collect::<Result<Vec<_>, _>>()?;
    drop(sender);

    let (mut start_count, mut expected_line) = (0, None);
    while let Some((number, line)) = lines.recv().await {
        println!("replica {number} {line}");
        if let Some(mail) = line.strip_prefix("starts to send ") {
            start_count += 1;
            if start_count == 3 {
                sleep(Duration::from_millis(300)).await;
                replicas[number].kill().await?;
                println!("--- replica {number} is killed; {mail} will be taken over in about 10 s");
                expected_line = Some(format!("has sent {mail}"));
            }
        } else if expected_line.as_ref() == Some(&line) {
            println!("--- the mail was not lost; the others shut down");
            for replica in &mut replicas {
                replica.wait().await?;
            }
            return Ok(());
        }
    }
    anyhow::bail!("the replicas have ended early")
}

fn start_replica(
    number: usize,
    url: &str,
    lines: mpsc::UnboundedSender<(usize, String)>,
) -> anyhow::Result<Child> {
    let mut child = Command::new(env::current_exe()?)
        .envs([("REPLICA", number.to_string().as_str()), ("DATABASE_URL", url)])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut output = BufReader::new(child.stdout.take().context("its output is piped")?).lines();
    tokio::spawn(async move {
        while let Ok(Some(line)) = output.next_line().await {
            let _ = lines.send((number, line));
        }
    });
    Ok(child)
}

//! The admin's routes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use springtide::Handle;
use springtide_admin::Admin;
use tokio::time::sleep;
use tower::ServiceExt;

use super::operations::time_operation;
use super::{Measurement, Sample};

const TOKEN: &str = "benchmark-token";
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);

async fn fetch_body(router: &Router, path: &str) -> Result<String> {
    let request = Request::get(path).header("authorization", format!("Bearer {TOKEN}"));
    let (head, body) = router.clone().oneshot(request.body(Body::empty())?).await?.into_parts();
    let body = String::from_utf8(to_bytes(body, usize::MAX).await?.into())?;
    ensure!(head.status.is_success(), "{path}: {}: {body}", head.status);
    Ok(body)
}

pub(super) async fn measure_routes(runtime: &Handle, call_count: u64) -> Result<Sample> {
    let create_router = || Admin::new(runtime).token(TOKEN).router();
    let mut sample = Sample::new();

    // These use a router's cached counts, and omit them while the first count is slow.
    for (path, expected_text) in [
        ("/api/overview", r#""queues":["#.to_owned()),
        ("/api/functions", format!(r#""delayed":{call_count},"#)),
        ("/metrics", format!("state=\"delayed\"}} {call_count}\n")),
        ("/actuator/health", r#"{"status":"UP""#.to_owned()),
    ] {
        let (router, started_at) = (create_router(), Instant::now());
        while !fetch_body(&router, path).await?.contains(&expected_text) {
            ensure!(started_at.elapsed() < REFRESH_TIMEOUT, "{path} lacks `{expected_text}`");
            sleep(Duration::from_millis(2)).await;
        }
        sample.push((format!("GET {path}, uncached"), Measurement::Time(started_at.elapsed())));
        let time = time_operation(async |_| {
            let body = fetch_body(&router, path).await?;
            ensure!(body.contains(&expected_text), "{path} lacks `{expected_text}`");
            Ok(())
        });
        sample.push((format!("GET {path}, cached"), time.await?));
    }

    let (router, page_size) = (create_router(), call_count.min(25));
    for (path, expected_count) in [
        ("/api/cluster/calls", page_size),
        ("/api/cluster/calls?state=succeeded", page_size),
        ("/api/cluster/calls?function=double&state=delayed", page_size),
        ("/api/cluster/calls?state=dead", 0),
        ("/api/cluster/calls?key=absent", 0),
        ("/api/cluster/calls?finished_before=2000-01-01T00:00:00Z", 0),
        ("/api/cluster/calls/count?state=succeeded", call_count),
        ("/api/cluster/schedules", page_size),
    ] {
        let time = time_operation(async |_| {
            let body: serde_json::Value = serde_json::from_str(&fetch_body(&router, path).await?)?;
            let item_count = body["items"].as_array().map(|items| items.len() as u64);
            let count = item_count.or(body["count"].as_u64());
            ensure!(count == Some(expected_count), "{path}: {count:?}, expected {expected_count}");
            Ok(())
        });
        sample.push((format!("GET {path}"), time.await?));
    }
    Ok(sample)
}

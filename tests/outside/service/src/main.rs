//! Runs a durable call on SQLite, and requests the dashboard's page.

use axum::body::Body;
use axum::http::Request;
use springtide_admin::Admin;
use springtide_cluster::Cluster;
use tower::ServiceExt;

#[springtide::async_task(durable)]
fn double(number: u32) -> u32 {
    number * 2
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::connect("sqlite://jobs.db").await?;
    let runtime = springtide::Runtime::builder().cluster(cluster).start()?;
    let result = double(21).await?.result().await?;

    let router: axum::Router = Admin::new(&runtime).token("a-token-of-some-length").router();
    let request = Request::get("/").header("authorization", "Bearer a-token-of-some-length");
    let response = router.oneshot(request.body(Body::empty())?).await?;
    println!("{result}, {}", response.status());
    runtime.shutdown().await;
    Ok(())
}

//! The real routes, calls, job and configuration file, on a virtual clock and with no socket.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use serde_json::{Value, json};
use springtide::cluster::CallFilter;
use springtide::testing::TestRuntime;
use springtide::web::Waiters;
use springtide::{Builder, State};
use springtide_cluster::Cluster;
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use crate::database::Database;
use crate::mail::{Delivery, Mail, Mailer, Priority, send_mail};
use crate::request_id::REQUEST_ID;
use crate::webhooks::{Response, StatusError, WebhookEndpoint};
use crate::{DEFAULT_CONFIG, Settings, Shop, create_builder, routes};

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);
const CONFIRMATION: &str = "Thank you for order 1";
const SLOW_TENANT: i64 = 8;
const REFUSING_TENANT: i64 = 9;

/// The mail provider and the tenants' endpoints.
#[derive(Default)]
struct MockServers {
    is_mail_down: AtomicBool,
    subjects: Mutex<Vec<String>>,
    /// Each with its tenant and request id.
    webhooks: Mutex<Vec<(i64, String)>>,
}

impl Mailer for MockServers {
    fn deliver(&self, mail: Mail) -> Delivery<'_> {
        Box::pin(async move {
            anyhow::ensure!(!self.is_mail_down.load(SeqCst), "the mail server is down");
            self.subjects.lock().unwrap().push(mail.subject);
            Ok(())
        })
    }
}

impl WebhookEndpoint for MockServers {
    fn post(&self, tenant_id: i64, _: &str, _: &str) -> Response<'_> {
        self.webhooks.lock().unwrap().push((tenant_id, REQUEST_ID.get()));
        Box::pin(async move {
            match tenant_id {
                SLOW_TENANT => sleep(20 * SECOND).await,
                REFUSING_TENANT => return Err(StatusError(410)),
                _ => {}
            }
            Ok(())
        })
    }
}

async fn configure_runtime() -> Builder {
    let (cluster, servers) = (Cluster::create_in_memory().await, Arc::new(MockServers::default()));
    let database = Database::Sqlite(cluster.get_test_pool());
    database.create_tables().await.unwrap();
    let (mailer, webhook_endpoint) = (servers.clone(), servers.clone());
    let shop = Shop { database, mailer, webhook_endpoint, status_waiters: Waiters::default() };
    let builder = create_builder(DEFAULT_CONFIG).environment([("", ""); 0]);
    builder.cluster(cluster).state(shop).shared_state(servers)
}

struct Client {
    router: axum::Router,
    servers: State<MockServers>,
}

impl Client {
    fn new(test: &TestRuntime) -> Self {
        let shop = State::into_inner(test.state().unwrap());
        Self { router: routes::build_router(shop), servers: test.state().unwrap() }
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> (StatusCode, String) {
        let request = Request::builder().method(method).uri(format!("/tenants/{path}"));
        let request =
            request.header("content-type", "application/json").header("x-request-id", "r1");
        let request = request.body(Body::from(body.to_string())).unwrap();
        let response = self.router.clone().oneshot(request).await.unwrap();
        let status = response.status();
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8(body.to_vec()).unwrap())
    }

    async fn get(&self, path: &str) -> (StatusCode, String) {
        self.send("GET", path, Value::Null).await
    }

    async fn post(&self, path: &str) -> (StatusCode, String) {
        self.send("POST", path, Value::Null).await
    }

    async fn create_order(&self, tenant_id: i64, cents: u32) {
        let order = json!({ "email": "Buyer@example.com", "cents": cents });
        assert_eq!(
            self.send("POST", &format!("{tenant_id}/orders"), order).await.0,
            StatusCode::CREATED
        );
    }

    fn list_subjects(&self, prefix: &str) -> Vec<String> {
        let subjects = self.servers.subjects.lock().unwrap();
        subjects.iter().filter(|subject| subject.starts_with(prefix)).cloned().collect()
    }

    fn count_webhooks(&self, tenant_id: i64) -> usize {
        self.servers.webhooks.lock().unwrap().iter().filter(|it| it.0 == tenant_id).count()
    }
}

#[springtide::test(runtime = configure_runtime().await)]
async fn retries_confirmation_after_outage(test: TestRuntime) {
    let client = Client::new(&test);
    client.servers.is_mail_down.store(true, SeqCst);
    client.create_order(7, 1250).await;
    test.advance(600 * SECOND).await;
    assert!(client.list_subjects("").is_empty());

    client.servers.is_mail_down.store(false, SeqCst);
    test.advance(DAY).await;
    assert_eq!(client.list_subjects(""), [CONFIRMATION]);
}

#[springtide::test(runtime = configure_runtime().await)]
async fn confirmation_overtakes_bulk_mail(test: TestRuntime) {
    let client = Client::new(&test);
    for _ in 0..50 {
        send_mail(Mail { to: "a@example.com".into(), subject: "News".into() }, Priority::Bulk);
    }
    test.settle().await;
    client.create_order(7, 1250).await;
    test.advance(2 * SECOND).await;
    assert_eq!(client.list_subjects("Thank"), [CONFIRMATION]);
    assert!(client.list_subjects("News").len() <= 20);
}

#[springtide::test(runtime = configure_runtime().await)]
async fn slow_or_refusing_endpoint_delays_no_other_tenant(test: TestRuntime) {
    let client = Client::new(&test);
    for tenant_id in [SLOW_TENANT; 5].into_iter().chain([REFUSING_TENANT, 7, 7, 7]) {
        client.create_order(tenant_id, 100).await;
    }
    test.advance(10 * SECOND).await;
    assert_eq!([SLOW_TENANT, REFUSING_TENANT, 7].map(|it| client.count_webhooks(it)), [2, 1, 3]);
    assert!(client.servers.webhooks.lock().unwrap().iter().all(|it| it.1 == "r1"));
    assert_eq!(test.take_failures().len(), 1);
}

#[springtide::test(runtime = configure_runtime().await, jobs = ["billing"])]
async fn bills_each_shipped_order_once_and_then_summarises(test: TestRuntime) {
    let client = Client::new(&test);
    for tenant_id in [1, 2, 2] {
        client.create_order(tenant_id, 1250).await;
    }
    client.post("1/orders/1/ship").await;
    client.post("2/orders/2/ship").await;
    test.advance(7 * DAY).await;
    assert_eq!(client.list_subjects("Invoice").len(), 2);
    assert_eq!(client.list_subjects("Billed"), ["Billed 2 of 2 tenants"]);
    assert_eq!(client.get("2/orders/1/status").await.1, "placed");
    assert_eq!(client.get("2/orders/2/status").await.1, "billed");
}

#[springtide::test(runtime = configure_runtime().await, start = "2027-01-01T00:00:00Z")]
async fn tenant_edits_its_report_schedule(test: TestRuntime) {
    let client = Client::new(&test);
    client.create_order(7, 1250).await;
    assert_eq!(client.get("7/sales").await.1, "1250");
    let save = async |cron: &str| {
        let schedule = json!({ "to": "owner@example.com", "cron": cron, "zone": "Asia/Tokyo" });
        client.send("PUT", "7/report", schedule).await.0
    };
    assert_eq!(save("0 0 25 * * *").await, StatusCode::UNPROCESSABLE_ENTITY);
    for cron in ["0 0 10 * * MON", "0 0 10 * * TUE"] {
        assert_eq!(save(cron).await, StatusCode::NO_CONTENT);
        test.advance(7 * DAY).await;
    }
    client.send("DELETE", "7/report", Value::Null).await;
    test.advance(30 * DAY).await;
    let expected = ["04", "12"].map(|day| format!("Sales at 2027-01-{day}T01:00:00Z: 1250 cents"));
    assert_eq!(client.list_subjects("Sales"), expected);
}

#[springtide::test(runtime = configure_runtime().await)]
async fn indexes_once_after_a_burst_of_orders(test: TestRuntime) {
    let client = Client::new(&test);
    for _ in 0..5 {
        client.create_order(7, 100).await;
        test.advance(SECOND).await;
    }
    assert_eq!(client.get("7/search?email=buy").await.1, "[]");
    test.advance(SECOND).await;
    assert_eq!(client.get("7/search?email=BUY").await.1, r#"["buyer@example.com"]"#);
    let filter = CallFilter::default().with_function("index_customers");
    let calls = test.cluster().unwrap().list_calls(filter).await.unwrap();
    assert_eq!(calls.iter().map(|call| call.attempts).sum::<u32>(), 1);
}

#[springtide::test(runtime = configure_runtime().await)]
async fn streams_progress_of_export_to_its_tenant_only(test: TestRuntime) {
    let client = Client::new(&test);
    client.create_order(7, 1250).await;
    let id = client.post("7/exports").await.1;
    let events = client.get(&format!("7/exports/{id}/progress")).await.1;
    assert!(events.contains(r#"{"completed":1,"total":1}"#), "{events}");
    assert_eq!(client.get(&format!("7/exports/{id}")).await.1, "id,cents,status\n1,1250,placed\n");
    assert_eq!(client.get(&format!("1/exports/{id}")).await.0, StatusCode::NOT_FOUND);
}

#[springtide::test(runtime = configure_runtime().await)]
async fn poll_ends_on_change_or_configured_timeout(test: TestRuntime) {
    let client = Client::new(&test);
    client.create_order(7, 1250).await;
    let start = Instant::now();
    assert_eq!(client.get("7/orders/1/status?seen=placed").await.1, "placed");
    assert_eq!(start.elapsed(), 20 * SECOND);

    let (poll, ()) = tokio::join!(client.get("7/orders/1/status?seen=placed"), async {
        sleep(5 * SECOND).await;
        client.post("7/orders/1/ship").await;
    });
    assert_eq!((&*poll.1, start.elapsed()), ("shipped", 25 * SECOND));
}

#[springtide::test(runtime = configure_runtime().await)]
async fn ships_only_placed_orders(test: TestRuntime) {
    let client = Client::new(&test);
    assert_eq!(client.post("7/orders/1/ship").await.0, StatusCode::NOT_FOUND);
    client.create_order(7, 1250).await;
    assert_eq!(client.post("7/orders/1/ship").await.0, StatusCode::NO_CONTENT);
    assert_eq!(client.post("7/orders/1/ship").await.0, StatusCode::CONFLICT);
    test.settle().await;
    assert_eq!(client.count_webhooks(7), 2);
}

#[springtide::test(runtime = configure_runtime().await)]
async fn shutdown_fails_open_polls(test: TestRuntime) {
    let client = Client::new(&test);
    client.create_order(7, 1250).await;
    let (poll, report) = tokio::join!(client.get("7/orders/1/status?seen=placed"), async {
        test.settle().await;
        test.shutdown().await
    });
    assert_eq!(poll.0, StatusCode::SERVICE_UNAVAILABLE);
    assert!(report.is_clean(), "{report}");
}

#[test]
fn production_profile_takes_database_from_environment() {
    let variables = [("SPRING_PROFILES_ACTIVE", "prod"), ("DATABASE_URL", "postgres://db/shop")];
    let builder = create_builder(DEFAULT_CONFIG).environment(variables);
    assert_eq!(builder.get_config::<Settings>("shop").unwrap().database_url, "postgres://db/shop");
}

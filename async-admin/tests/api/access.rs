use axum::Extension;
use serde_json::json;
use springtide::JobStatus;
use springtide::testing::TestRuntime;
use springtide_admin::Admin;

use crate::client::{AUTHORIZATION, Client, TOKEN};
use crate::create_builder;

/// Every route of the API, from its source, so that a new one cannot be left untested.
pub(crate) fn list_protected_routes() -> Vec<(String, String)> {
    let parse_route = |line: &str| {
        let (path, handler) = line.trim().strip_prefix(".route(\"")?.split_once("\", ")?;
        Some((handler.split_once('(')?.0.to_uppercase(), format!("{path}?name=billing")))
    };
    let source = include_str!("../../src/api/mod.rs");
    let mut routes: Vec<_> = source.lines().filter_map(parse_route).collect();
    assert_eq!(routes.len(), source.matches(".route(").count());
    routes.extend(["/actuator/scheduledtasks", "/metrics"].map(|path| ("GET".into(), path.into())));
    routes
}

#[springtide::test(runtime = create_builder(), jobs = ["billing"])]
async fn refuses_every_protected_route_without_token(test: TestRuntime) {
    let wrong = [
        "Bearer",
        "Bearer ",
        "Bearer correct",
        "Bearer correct horses",
        "Bearer CORRECT HORSE",
        "Basic correct horse",
        TOKEN,
    ];
    let attempts = wrong.map(|value| vec![("authorization", value)]);
    for headers in attempts.iter().chain([&Vec::new()]) {
        let client = Client::new(&test);
        for (method, path) in &list_protected_routes() {
            let response = client.send(method, path, headers, "").await;
            response.assert_error(401, "Authorization: Bearer");
            assert_eq!(response.headers["www-authenticate"], "Bearer");
        }
        let health = client.send("GET", "/actuator/health", headers, "").await;
        assert_eq!(health.expect_json(), json!({ "status": "UP" }));
    }
    test.settle().await;
    let billing = test.job("billing").snapshot();
    assert_eq!((billing.status, billing.running), (JobStatus::Scheduled, 0));
}

#[springtide::test]
async fn ignores_whitespace_and_case_of_scheme(test: TestRuntime) {
    let client = Client(Admin::new(&test).token(" sésame\n").router());
    for value in ["Bearer sésame", "bearer   sésame "] {
        client.send("GET", "/api/jobs", &[("authorization", value)], "").await.expect_json();
    }
}

#[springtide::test]
async fn refuses_blank_or_unsendable_token(test: TestRuntime) {
    for (token, cause) in [("", "is empty"), (" \n", "is empty"), ("a\nb", "control character")] {
        let admin = std::panic::AssertUnwindSafe(Admin::new(&test));
        let panic = std::panic::catch_unwind(|| { admin }.0.token(token)).unwrap_err();
        assert!(panic.downcast_ref::<&str>().unwrap().contains(cause));
    }
}

#[springtide::test]
async fn debug_output_hides_the_token(test: TestRuntime) {
    assert!(!format!("{:#?}", Admin::new(&test).token(TOKEN)).contains(TOKEN));
}

#[springtide::test]
async fn authenticates_through_the_application(test: TestRuntime) {
    let router = Admin::new(&test)
        .authenticate_with(|request| request.extensions.get::<String>().cloned())
        .router();
    let unauthenticated = Client(router.clone()).get("/api/jobs").await;
    unauthenticated.assert_error(401, "sign in to the application");
    assert!(!unauthenticated.headers.contains_key("www-authenticate"));

    let operator = Client(router.layer(Extension(String::from("operator"))));
    assert!(
        operator.get_unauthenticated("/actuator/health").await.expect_json()["components"]
            .is_object()
    );
    operator.get_unauthenticated("/api/jobs").await.expect_json();
}

#[springtide::test(jobs = ["billing"])]
async fn refuses_cross_origin_change(test: TestRuntime) {
    let with_cookies = Admin::new(&test).authenticate_with(|_| Some("operator".into())).router();
    let cases: &[(&[(&str, &str)], u16)] = &[
        (&[("sec-fetch-site", "cross-site")], 403),
        (&[("sec-fetch-site", "same-site"), ("origin", "http://shop.test")], 403),
        (&[("origin", "http://other.test")], 403),
        (&[("origin", "http://shop.test.other.test")], 403),
        (&[("origin", "http://shop.test:8080")], 403),
        (&[("origin", "null")], 403),
        (&[("sec-fetch-site", "same-origin"), ("origin", "https://proxy.test")], 200),
        (&[("origin", "http://Shop.test")], 200),
        (&[], 200),
    ];
    for client in [Client(with_cookies), Client::new(&test)] {
        for &(headers, status) in cases {
            test.job("billing").resume();
            let headers = [headers, &[("host", "shop.test"), AUTHORIZATION]].concat();
            let response = client.send("POST", "/api/job/pause?name=billing", &headers, "").await;
            let is_paused = test.job("billing").snapshot().status == JobStatus::Paused;
            assert_eq!((response.status, is_paused), (status, status == 200), "{headers:?}");
        }
        // A link or an image could send this one.
        assert_eq!(client.get("/api/job/pause?name=billing").await.status, 405);
    }
}

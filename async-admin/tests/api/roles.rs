use springtide::JobStatus;
use springtide::testing::TestRuntime;
use springtide_admin::{Admin, Role};
use tokio::time::Instant;

use crate::MINUTE;
use crate::access::list_protected_routes;
use crate::client::{Client, TOKEN};

#[springtide::test(jobs = ["billing"])]
async fn refuses_every_change_of_a_read_only_operator(test: TestRuntime) {
    let with_token = Admin::new(&test).token("other").read_only_token(TOKEN).router();
    let with_session = Admin::new(&test)
        .authenticate_with(|_| Some("viewer".into()))
        .authorize_with(|_| Role::ReadOnly)
        .router();
    for client in [with_token, with_session].map(Client) {
        for (_, path) in list_protected_routes().iter().filter(|(method, _)| method == "POST") {
            client.post(path, "{}").await.assert_error(403, "read-only");
        }
        assert_eq!(
            client.get("/api/overview").await.expect_json()["operator"]["role"],
            "read_only"
        );
        assert_eq!(client.get("/metrics").await.status, 200);
    }
    assert_eq!(test.job("billing").snapshot().status, JobStatus::Scheduled);
}

#[springtide::test]
async fn rejects_one_token_for_both_roles(test: TestRuntime) {
    let admin = std::panic::AssertUnwindSafe(Admin::new(&test).token(TOKEN));
    let panic = std::panic::catch_unwind(|| { admin }.0.read_only_token(format!("{TOKEN}\n")));
    assert!(panic.unwrap_err().downcast_ref::<&str>().unwrap().contains("equals the admin token"));
}

#[springtide::test]
async fn throttles_wrong_tokens_and_accepts_the_right_one(test: TestRuntime) {
    let client = Client::new(&test);
    let send_wrong_token =
        async |path| client.send("GET", path, &[("authorization", "Bearer wrong")], "").await;
    for _ in 0..30 {
        assert_eq!(send_wrong_token("/api/jobs").await.status, 401);
        // Its details would also tell whether a token is right.
        assert_eq!(send_wrong_token("/actuator/health").await.status, 200);
    }

    let started_at = Instant::now();
    let response = send_wrong_token("/api/jobs").await;
    let delay = started_at.elapsed();
    response.assert_error(429, "the right one is still accepted");
    assert_eq!((delay.as_millis(), response.headers["retry-after"].to_str().unwrap()), (400, "60"));
    client.get("/api/job?name=unknown").await.assert_error(404, "no job");
    assert_eq!(started_at.elapsed(), 2 * delay, "the delay must not tell the tokens apart");

    client.get_unauthenticated("/actuator/health/liveness").await.expect_json();
    assert_eq!(client.get_unauthenticated("/api/jobs").await.status, 401);
    assert_eq!(started_at.elapsed(), 2 * delay);

    test.advance(MINUTE).await;
    assert_eq!(send_wrong_token("/api/jobs").await.status, 401);
}

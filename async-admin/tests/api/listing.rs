use serde_json::{Value, json};
use springtide::jiff::SignedDuration;
use springtide::jiff::tz::TimeZone;
use springtide::testing::TestRuntime;
use springtide::trigger::{CronTrigger, FixedDelay, FixedRate};

use crate::client::Client;
use crate::{MINUTE, SECOND, create_builder, create_history_scheduler};

fn get_column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

#[springtide::test(jobs = ["sweep"])]
async fn paginates_ten_thousand_jobs(test: TestRuntime) {
    let later = FixedRate::new(MINUTE).initial_delay(MINUTE);
    for number in 0..10_000 {
        test.scheduler().schedule(format!("Account-{number:04}"), later, |_| async {}).unwrap();
    }
    let client = Client::new(&test);
    let first = client.get("/api/jobs").await.expect_json();
    assert_eq!((&first["total"], get_column(&first["jobs"], "name").len()), (&json!(10_001), 25));
    assert_eq!(get_column(&first["jobs"], "name")[..2], ["sweep", "Account-0000"]);
    assert!(client.get("/api/overview").await.text.len() < 4000);

    let found = client.get("/api/jobs?search=+aCCount-99&offset=98&limit=5").await.expect_json();
    assert_eq!(found["total"], 100);
    assert_eq!(get_column(&found["jobs"], "name"), ["Account-9998", "Account-9999"]);
    client.get("/api/jobs?limit=201").await.assert_error(400, "at most 200");
    client.get("/api/jobs?show=broken").await.assert_error(400, "`problems`");

    // An operator's change shows at once; the application's with the next index.
    client.post("/api/job/pause?name=Account-0007", "").await.expect_json();
    assert_eq!(client.get("/api/jobs?show=paused").await.expect_json()["total"], 1);
    test.job("Account-0008").pause();
    assert_eq!(client.get("/api/jobs?show=paused").await.expect_json()["total"], 1);
    test.advance(3 * SECOND).await;
    assert_eq!(client.get("/api/jobs?show=paused").await.expect_json()["total"], 2);
}

#[springtide::test(runtime = create_builder(), jobs = ["billing", "import", "sweep"])]
async fn filters_jobs_by_status(test: TestRuntime) {
    let client = Client::new(&test);
    test.advance(MINUTE).await;
    test.job("sweep").pause();
    test.job("billing").run_now().unwrap();
    for (show, name) in [("problems", "import"), ("running", "billing"), ("paused", "sweep")] {
        let page = client.get(&format!("/api/jobs?show={show}")).await.expect_json();
        assert_eq!(get_column(&page["jobs"], "name"), [name]);
    }
    let counts = json!({ "all": 3, "problems": 1, "running": 1, "paused": 1 });
    assert_eq!(client.get("/api/overview").await.expect_json()["jobs"], counts);
}

#[springtide::test(runtime = create_builder())]
async fn bounds_history_and_error_length(test: TestRuntime) {
    let client = Client::new(&test);
    let verbose = |_| async { Err::<(), _>("é".repeat(50_000)) };
    create_history_scheduler(test.scheduler())
        .schedule("verbose", FixedRate::new(SECOND), verbose)
        .unwrap();
    test.advance(2 * MINUTE).await;

    let length = |job: &Value| job["last_failure"]["error"].as_str().unwrap().chars().count();
    let row = &client.get("/api/jobs").await.expect_json()["jobs"][0];
    assert_eq!((length(row), get_column(&row["history"], "outcome")), (301, vec!["failed"; 50]));
    assert_eq!(length(&client.get("/api/job?name=verbose").await.expect_json()), 10_001);
}

#[springtide::test(jobs = ["billing"])]
async fn shows_single_runs_and_ranges_in_timeline(test: TestRuntime) {
    let mornings = CronTrigger::parse("* * 9-10 * * *").unwrap().in_zone(TimeZone::UTC);
    test.scheduler().schedule("mornings", mornings, |_| async {}).unwrap();
    let constant = FixedRate::new(SECOND / 1000).initial_delay(MINUTE);
    test.scheduler().schedule("constant", constant, |_| async {}).unwrap();
    test.scheduler().schedule("paused", constant, |_| async {}).unwrap().pause();
    let endless = |_| std::future::pending::<()>();
    test.scheduler().schedule("running", FixedDelay::new(1000 * MINUTE), endless).unwrap();
    test.settle().await;

    let page = Client::new(&test).get("/api/jobs?timeline=true").await.expect_json();
    let create_range =
        |from, to| json!([[format!("2000-01-01T{from}:00Z"), format!("2000-01-01T{to}:00Z")]]);
    let timelines: Vec<_> =
        page["jobs"].as_array().unwrap().iter().map(|job| &job["timeline"]).collect();
    let expected = [
        create_range("01:30", "01:30"),
        create_range("00:01", "23:56"),
        create_range("09:00", "10:55"),
        json!([]),
        create_range("16:40", "16:40"),
    ];
    assert_eq!(json!(timelines), json!(expected));
}

#[springtide::test(runtime = create_builder())]
async fn bounds_samples_and_sends_each_once(test: TestRuntime) {
    let client = Client::new(&test);
    let samples = async |query: &str| {
        let overview = client.get(&format!("/api/overview{query}")).await.expect_json();
        overview["executors"][1]["samples"].as_array().unwrap().clone()
    };
    for _ in 0..310 {
        test.executor("mail").unwrap().spawn(async {}).await.unwrap();
        test.advance(SECOND).await;
        let new = samples(&format!("?since={}", test.now() - SECOND / 20)).await;
        assert!(new.len() <= 1);
    }
    let all = samples("").await;
    assert_eq!((all.len(), &all[299]["completed"]), (300, &json!(310)));

    test.step_wall_clock(SignedDuration::from_hours(-1)).await;
    assert_eq!(samples("").await.len(), 1);
}

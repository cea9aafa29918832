use serde_json::{Value, json};
use springtide::jiff::civil::Weekday;
use springtide::testing::TestRuntime;
use springtide::trigger::FixedRate;
use springtide::{Calendar, JobOptions, Limits};

use crate::client::{Client, TOKEN, percent_encode};
use crate::log::CapturedLog;
use crate::{MINUTE, SECOND, SPECIAL_CHARACTERS, create_builder};

#[springtide::test(jobs = ["sweep"])]
async fn pauses_runs_and_resumes_job(test: TestRuntime) {
    let (client, sweep) = (Client::new(&test), test.job("sweep"));
    test.settle().await;
    assert_eq!(
        client.post("/api/job/pause?name=sweep", "").await.expect_json()["status"],
        "paused"
    );
    test.advance(MINUTE).await;
    assert_eq!(sweep.snapshot().runs, 1);

    client.post("/api/job/run?name=sweep", "").await.expect_json();
    test.advance(MINUTE).await;
    assert_eq!(sweep.snapshot().runs, 2);

    assert_eq!(
        client.post("/api/job/resume?name=sweep", "").await.expect_json()["status"],
        "scheduled"
    );
    test.advance(11 * SECOND).await;
    assert_eq!(sweep.snapshot().runs, 5);

    test.begin_shutdown();
    client.post("/api/job/run?name=sweep", "").await.assert_error(503, "shutting down");
}

#[springtide::test]
async fn finds_job_with_any_name(test: TestRuntime) {
    let client = Client::new(&test);
    for name in [SPECIAL_CHARACTERS, "..", "a/b", "a+b c"] {
        test.scheduler().schedule(name, FixedRate::new(MINUTE), |_| async {}).unwrap();
        let job = client
            .post(&format!("/api/job/pause?name={}", percent_encode(name)), "")
            .await
            .expect_json();
        assert_eq!((&job["name"], &job["status"]), (&json!(name), &json!("paused")));
    }
    client.post("/api/job/pause?name=unknown", "").await.assert_error(404, "no job `unknown`");
    client.post("/api/job/pause", "").await.assert_error(400, "`name`");
}

#[springtide::test(runtime = create_builder().calendar("weekdays", Calendar::new().exclude_weekdays([Weekday::Sunday])))]
async fn previews_actual_run_times(test: TestRuntime) {
    let client = Client::new(&test);
    let options = JobOptions::new().keep_history().calendar("weekdays");
    let scheduler = test.scheduler().with_options(options).unwrap();
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..30 {
        let job = scheduler.schedule("job", FixedRate::new(600 * MINUTE), |_| async {}).unwrap();
        test.advance(random.u32(1..3000) * MINUTE + SECOND).await;
        let (minute, hours) = (random.u8(..60), random.u8(1..24));
        let body = [
            json!({ "cron": format!("{minute} */{hours} * * *"), "zone": "Asia/Kolkata" }),
            json!({ "fixed_rate": format!("{hours}h {minute}m") }),
            json!({ "fixed_delay": format!("{hours}h") }),
        ][random.usize(..3)]
        .to_string();

        let before = job.snapshot();
        let preview = client.post("/api/job/preview?name=job", &body).await.expect_json();
        assert_eq!(job.next_run(), before.next_run, "a preview changes nothing");
        let changed = client.post("/api/job/reschedule?name=job", &body).await.expect_json();
        assert_eq!(changed["triggers"][0]["words"], preview["words"]);

        test.advance_to(preview["next_runs"][4].as_str().unwrap().parse().unwrap()).await;
        let runs = job.snapshot().history.split_off(before.history.len());
        let planned: Vec<_> = runs.iter().map(|run| run.planned).collect();
        assert_eq!(json!(planned), preview["next_runs"], "{body}");
        job.cancel();
    }
}

#[springtide::test(jobs = ["billing"])]
async fn keeps_zone_for_new_expression(test: TestRuntime) {
    let body = r#"{"Cron": " 0 0 4 * * * ", "zone": ""}"#;
    let job = Client::new(&test).post("/api/job/reschedule?name=billing", body).await.expect_json();
    assert_eq!(job["triggers"][0]["zone"], "Europe/Berlin");
    assert_eq!(job["next_run"], "2000-01-01T03:00:00Z");
}

#[springtide::test(jobs = ["billing"])]
async fn refuses_invalid_schedule_and_changes_nothing(test: TestRuntime) {
    let client = Client::new(&test);
    let before = client.get("/api/job?name=billing").await.expect_json();
    let cases = [
        (r#"{"cron": "0 61 * * * *"}"#, "61"),
        (r#"{"cron": "0 15 10 ? * 5#3"}"#, "Quartz"),
        (r#"{"cron": "0 0 0 1 1 ? 1999"}"#, "never run again"),
        (r#"{"cron": "-"}"#, "pause it"),
        (r#"{"cron": "@daily", "zone": "Mars/Olympus"}"#, "Mars/Olympus"),
        (r#"{"cron": "@daily", "dialect": "klingon"}"#, "klingon"),
        (r#"{"cron": "@daily", "fixed_rate": "1s"}"#, "exactly one"),
        (r#"{"fixed_rate": "1s", "zone": "UTC"}"#, "`cron` only"),
        (r#"{"fixed_rate": 0}"#, "period is zero"),
        (r#"{"fixed_rate": "1s", "fixedRate": "2s"}"#, "set twice"),
        (r#"{"fixed_delay": "soon"}"#, "`fixed_delay`"),
        (r#"{"fixed_delay": ["1s"]}"#, "a string or a number"),
        (r#"{"every": "1s"}"#, "no field `every`"),
        ("{}", "exactly one"),
        ("cron=@daily", "JSON object"),
    ];
    for path in ["/api/job/preview?name=billing", "/api/job/reschedule?name=billing"] {
        for (body, cause) in cases {
            client.post(path, body).await.assert_error(400, cause);
        }
        client.post(path, &" ".repeat(20_000)).await.assert_error(413, "limit");
    }
    assert_eq!(client.get("/api/job?name=billing").await.expect_json(), before);
}

#[springtide::test(runtime = create_builder())]
async fn starts_queued_calls_after_resize(test: TestRuntime) {
    let (client, mail) = (Client::new(&test), test.executor("mail").unwrap());
    (0..5).for_each(|_| drop(mail.spawn(std::future::pending::<()>())));
    let body = r#"{"maxPoolSize": " 4 ", "queue-capacity": "1_000", "keep_alive": "PT30S", "core_size": null}"#;
    let limits = client.post("/api/executor/resize?name=MAIL", body).await.expect_json();
    let expected =
        json!({ "core_size": null, "max_size": 4, "queue_capacity": 1000, "keep_alive": "30s" });
    assert_eq!(limits, expected);
    test.settle().await;
    assert_eq!((mail.stats().active, mail.stats().queued), (4, 1));
}

#[springtide::test(runtime = create_builder())]
async fn refuses_invalid_size_and_changes_nothing(test: TestRuntime) {
    let client = Client::new(&test);
    let cases = [
        (json!({ "queue_capacity": 9, "max_size": 0 }), "`max_size` is 0"),
        (json!({ "core_size": 3 }), "above `max_size`"),
        (json!({ "max_size": -1 }), "whole number"),
        (json!({ "max_size": 1.5 }), "whole number"),
        (json!({ "max_size": "1,000" }), "digits only"),
        (json!({ "max_size": u64::MAX }), "1000000000"),
        (json!({ "max_size": 9, "keep_alive": "a while" }), "`keep_alive`"),
        (json!({ "size": 9 }), "only `core_size`"),
        (json!({}), "nothing is set"),
        (Value::Null, "JSON object"),
    ];
    for (body, cause) in cases {
        client
            .post("/api/executor/resize?name=mail", &body.to_string())
            .await
            .assert_error(400, cause);
    }
    let declared = Limits { max_size: Some(2), queue_capacity: Some(3), ..Limits::default() };
    assert_eq!(test.executor("mail").unwrap().limits(), declared);
    client.post("/api/executor/resize?name=post", "{}").await.assert_error(404, "`mail`");
}

#[springtide::test(runtime = create_builder())]
async fn previews_a_resize_and_unsets_a_limit(test: TestRuntime) {
    let (client, mail) = (Client::new(&test), test.executor("mail").unwrap());
    let (declared, body) =
        (mail.limits(), r#"{"core_size": 1, "max_size": 8, "keep_alive": "60"}"#);
    let preview = client.post("/api/executor/preview?name=mail", body).await.expect_json();
    let keys = ["max_active_until_full", "max_active", "queue_capacity", "keep_alive"];
    assert_eq!(json!(keys.map(|key| &preview[key])), json!([1, 8, 3, "60ms"]));
    assert_eq!(mail.limits(), declared);

    let body = r#"{"max_size": "unset", "queue_capacity": null}"#;
    client.post("/api/executor/resize?name=mail", body).await.expect_json();
    assert_eq!(mail.limits(), Limits { max_size: None, ..declared });
}

#[springtide::test(runtime = create_builder(), jobs = ["billing"])]
async fn names_the_field_of_an_error(test: TestRuntime) {
    let (resize, reschedule) =
        ("/api/executor/resize?name=mail", "/api/job/reschedule?name=billing");
    let cases = [
        (resize, r#"{"maxPoolSize": 0}"#, "max_size"),
        (resize, r#"{"core_size": 3}"#, "core_size"),
        (resize, r#"{"keep_alive": "long"}"#, "keep_alive"),
        (reschedule, r#"{"cron": "0 61 * * * *"}"#, "cron"),
        (reschedule, r#"{"cron": "@daily", "zone": "Mars"}"#, "zone"),
        (reschedule, r#"{"fixed_rate": 0}"#, "fixed_rate"),
    ];
    for (path, body, field) in cases {
        let response = Client::new(&test).post(path, body).await;
        assert_eq!(serde_json::from_str::<Value>(&response.text).unwrap()["field"], field);
    }
}

#[springtide::test(jobs = ["billing"])]
async fn returns_a_zone_that_can_be_sent_back(test: TestRuntime) {
    let client = Client::new(&test);
    let reschedule = async |zone: &Value| {
        let body = json!({ "cron": "@daily", "zone": zone }).to_string();
        client.post("/api/job/reschedule?name=billing", &body).await.expect_json()
    };
    for zone in ["+05:30", "-08", "UTC", "Asia/Tokyo"] {
        let job = reschedule(&json!(zone)).await;
        reschedule(&json!("Europe/Paris")).await;
        assert_eq!(reschedule(&job["triggers"][0]["zone"]).await["next_run"], job["next_run"]);
    }
}

#[springtide::test(runtime = create_builder())]
async fn logs_one_line_for_each_change(test: TestRuntime) {
    let client = Client::new(&test);
    let later = FixedRate::new(MINUTE).initial_delay(MINUTE);
    test.scheduler().schedule("a\nb", later, |_| async {}).unwrap();
    let log = CapturedLog::start();

    for action in ["pause", "resume", "run", "preview", "reschedule"] {
        client
            .post(&format!("/api/job/{action}?name=a%0Ab"), r#"{"fixed_rate": "1h"}"#)
            .await
            .expect_json();
    }
    client
        .post("/api/executor/resize?name=mail", r#"{"max_size": 0}"#)
        .await
        .assert_error(400, "0");
    client.post("/api/executor/resize?name=mail", r#"{"max_size": 7}"#).await.expect_json();

    let log = log.read_text();
    let expected = [
        r#"paused job "a\nb" operator="token""#,
        r#"resumed job "a\nb""#,
        r#"ran job "a\nb""#,
        r#"rescheduled job "a\nb" from "every 1m" to "every 1h""#,
        r#""max_size":7"#,
    ];
    assert_eq!(log.lines().count(), expected.len(), "{log}");
    assert!(log.lines().zip(expected).all(|(line, part)| line.contains(part)), "{log}");
    assert!(!log.contains(TOKEN));
}

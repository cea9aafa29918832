use serde_json::json;
use springtide::testing::TestRuntime;
use springtide::trigger::Once;

use crate::client::Client;
use crate::{MINUTE, SECOND, create_builder};

#[springtide::test(runtime = create_builder(), jobs = ["billing", "import", "sweep"])]
async fn matches_actuator_response_format(test: TestRuntime) {
    test.scheduler().schedule("reminder", Once::after(MINUTE), |_| async {}).unwrap();
    test.advance(2 * SECOND).await;
    test.job("billing").run_now().unwrap();
    test.settle().await;

    let expected = json!({
        "cron": [{
            "runnable": { "target": "api::billing" },
            "expression": "0 30 2 * * *",
            "nextExecution": { "time": "2000-01-01T01:30:00Z" },
            "lastExecution": { "time": "2000-01-01T00:00:02Z", "status": "STARTED" },
        }],
        "fixedDelay": [{
            "runnable": { "target": "api::sweep" },
            "initialDelay": 0,
            "interval": 5000,
            "nextExecution": { "time": "2000-01-01T00:00:05Z" },
            "lastExecution": { "time": "2000-01-01T00:00:00Z", "status": "SUCCESS" },
        }],
        "fixedRate": [{
            "runnable": { "target": "api::import" },
            "initialDelay": 1000,
            "interval": 10_000,
            "nextExecution": { "time": "2000-01-01T00:00:11Z" },
            "lastExecution": {
                "time": "2000-01-01T00:00:01Z",
                "status": "ERROR",
                "exception": {
                    "type": std::any::type_name::<std::num::ParseIntError>(),
                    "message": "invalid digit found in string",
                },
            },
        }],
        "custom": [{
            "runnable": { "target": "reminder" },
            "trigger": "once",
            "nextExecution": { "time": "2000-01-01T00:01:00Z" },
        }],
    });
    assert_eq!(Client::new(&test).get("/actuator/scheduledtasks").await.expect_json(), expected);
}

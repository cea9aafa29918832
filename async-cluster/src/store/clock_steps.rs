//! Detects and repairs the times that lie in the future after the database's clock was set back.
//!
//! Every row that waits for a duration also records when that wait began. `crate::jobs` repairs
//! the rows of jobs, and `crate::schedules` those of schedules.

use springtide_schedule::rules::MAX_IGNORED_STEP;

use super::limits::try_lock_scope;
use crate::database::{Database, Dialect, Parameter, Query};
use crate::time::nanos_to_millis;

/// The most calls or schedules that one transaction changes.
const PAGE_SIZE: usize = 5000;
/// Locked like a limit's scope, whose names start with `function` or `group`.
const REPAIR_SCOPE: &str = "clock repair";

/// A smaller backward step of the database's clock is not repaired.
pub(super) const MAX_IGNORED_CLOCK_STEP: i64 = 2000;

/// `$2` is [`MAX_IGNORED_CLOCK_STEP`], and `$3` its counterpart for schedules. Heartbeats alone
/// would miss a clock that was ahead only between two of them, and a commit that follows a repair.
macro_rules! has_future_times {
    () => {
        "coalesce((SELECT max(max_seen_at) FROM {replicas}) > {now} + $2
         OR (SELECT max(delayed_at) FROM {calls} WHERE state IN ('delayed', 'pending')) > {now} + $2
         OR (SELECT max(recorded_at) FROM {limit_events}) > {now} + $2
         OR (SELECT max(max_seen_at) FROM {schedules}) > {now} + $3, false)"
    };
}
pub(super) use has_future_times;

macro_rules! has_future_delay {
    () => {
        "(delayed_at > {now} AND (state IN ('delayed', 'pending') OR debounce_deadline IS NOT NULL))"
    };
}

macro_rules! has_future_due_time {
    () => {
        "(run_at > {now} AND state NOT IN ('delayed', 'pending') AND debounce_deadline IS NULL)"
    };
}

macro_rules! repair_calls {
    () => {
        concat!(
            "UPDATE {calls} SET run_at = CASE WHEN ", has_future_delay!(), " THEN run_at - delayed_at + {now}
                 WHEN ", has_future_due_time!(), " THEN {now} ELSE run_at END,
             debounce_deadline = debounce_deadline - CASE WHEN ", has_future_delay!(), " THEN delayed_at - {now} ELSE 0 END,
             delayed_at = CASE WHEN ", has_future_delay!(), " THEN {now} ELSE delayed_at END,
             first_attempt_at = CASE WHEN first_attempt_at > {now} THEN {now} ELSE first_attempt_at END,
             undecodable_since = CASE WHEN undecodable_since > {now} THEN {now} ELSE undecodable_since END"
        )
    };
}

/// Moves what was recorded in the future to the present. A relative delay, a debounce and the
/// window of a rate start again, so none ends early.
///
/// Returns false if it has to be repeated, because another transaction had locked some of the rows.
pub(crate) async fn repair_future_times(database: &Database) -> sqlx::Result<bool> {
    const REPAIR_EVENTS: &str =
        "INSERT INTO {limit_events} AS event (limit_scope, limit_key, start_count, recorded_at, due_at)
         SELECT limit_scope, limit_key, sum(start_count), {now}, {now} + max(due_at - recorded_at)
         FROM {limit_events} WHERE recorded_at > {now} GROUP BY limit_scope, limit_key
         ON CONFLICT (limit_scope, limit_key, due_at) WHERE start_count > 0
         DO UPDATE SET start_count = event.start_count + excluded.start_count;
         DELETE FROM {limit_events} WHERE recorded_at > {now}";
    // `max_seen_at` stays until every call is repaired, so that any replica can finish the repair.
    const REPAIR_REPLICAS: &str = "UPDATE {replicas}
         SET max_seen_at = CASE WHEN $1 THEN {now} ELSE max_seen_at END,
             last_seen_at = CASE WHEN last_seen_at > {now} THEN {now} ELSE last_seen_at END
         WHERE max_seen_at > {now}";

    wake_future_schedules(database).await?;
    let is_complete = repair_calls(database).await?;
    let mut transaction = database.begin().await?;
    let mut session = transaction.as_session();
    // Two replicas would both copy the events.
    let is_locked = try_lock_scope(&mut session, REPAIR_SCOPE).await?;
    if is_locked {
        session.execute_script(REPAIR_EVENTS).await?;
        session.execute(Query::new(REPAIR_REPLICAS).bind(is_complete)).await?;
    }
    transaction.commit().await?;
    Ok(is_complete && is_locked)
}

/// Returns false if a call was skipped. It never waits for a row's lock, so it cannot deadlock with
/// a transaction that locks calls in another order.
async fn repair_calls(database: &Database) -> sqlx::Result<bool> {
    const LIST: &str = concat!(
        "SELECT id, coalesce(",
        has_future_delay!(),
        " OR ",
        has_future_due_time!(),
        " OR first_attempt_at > {now} OR undecodable_since > {now}, false)
         FROM {calls} WHERE id > $1 ORDER BY id LIMIT $2"
    );
    let sql = match database.get_dialect() {
        Dialect::Sqlite => concat!(repair_calls!(), " WHERE id {in_input}"),
        Dialect::Postgres => concat!(
            repair_calls!(),
            " WHERE id = ANY(ARRAY(
                 SELECT id FROM {calls} WHERE id {in_input} FOR NO KEY UPDATE SKIP LOCKED))"
        ),
    };

    let (mut last_id, mut is_complete) = (String::new(), true);
    loop {
        let list = Query::new(LIST).bind(&*last_id).bind(PAGE_SIZE);
        let mut page: Vec<(String, bool)> = database.fetch_all(list).await?;
        let ids: Vec<_> = page.iter().filter(|row| row.1).map(|row| &*row.0).collect();
        if !ids.is_empty() {
            let repair = Query::new(sql).add_text_column("id", ids.iter().copied());
            is_complete &= database.execute(repair).await? == ids.len() as u64;
        }
        if page.len() < PAGE_SIZE {
            return Ok(is_complete);
        }
        last_id = page.swap_remove(PAGE_SIZE - 1).0;
    }
}

/// A schedule's `max_seen_at` and id.
type ScheduleCursor = (i64, Vec<u8>);

/// Makes the schedules that were written in the future due, so that they are planned again. It
/// reads only those rows.
async fn wake_future_schedules(database: &Database) -> sqlx::Result<()> {
    let (now,): (i64,) = database.fetch_one(Query::new("SELECT {now}")).await?;
    let mut cursor = Some((now + nanos_to_millis(MAX_IGNORED_STEP) + 1, Vec::new()));
    while let Some(start) = cursor {
        cursor = wake_schedule_page(database, &start, PAGE_SIZE).await?;
    }
    Ok(())
}

/// Wakes at most `page_size` schedules after the cursor, and returns the last of them.
async fn wake_schedule_page(
    database: &Database,
    (max_seen_at, id): &ScheduleCursor,
    page_size: usize,
) -> sqlx::Result<Option<ScheduleCursor>> {
    const LIST: &str = "SELECT max_seen_at, id FROM {schedules}
         WHERE max_seen_at >= $1 AND (max_seen_at > $1 OR id > $2) ORDER BY max_seen_at, id LIMIT $3";
    const WAKE: &str =
        "UPDATE {schedules} SET version = version + 1, due_at = {now} WHERE id {in_input}";

    let id = String::from_utf8_lossy(id);
    let list = Query::new(LIST).bind(*max_seen_at).bind(Parameter::Utf8(Some(&id)));
    let mut page: Vec<ScheduleCursor> = database.fetch_all(list.bind(page_size)).await?;
    if !page.is_empty() {
        let ids = page.iter().map(|(_, id)| str::from_utf8(id).ok());
        database.execute(Query::new(WAKE).add_utf8_column("id", ids)).await?;
    }
    Ok(page.pop())
}

#[cfg(all(test, feature = "test-util"))]
mod tests {
    use super::*;
    use crate::database::create_in_memory_database;

    async fn create_database(script: &str) -> (Database, sqlx::SqliteConnection) {
        let (database, connection) = create_in_memory_database().await.unwrap();
        let mut transaction = database.begin().await.unwrap();
        for script in [include_str!("../schema/format_2.sqlite.sql"), script] {
            transaction.as_session().execute_script(script).await.unwrap();
        }
        transaction.commit().await.unwrap();
        (database, connection)
    }

    #[tokio::test]
    async fn bounds_page_of_schedules_with_equal_times() {
        const INSERT: &str = "INSERT INTO {schedules} (id, max_seen_at, created_at, jitter, priority,
                 debounce, trigger_text, missed, overlap, function_name, arguments)
             SELECT key, value, 0, 0, 0, 0, '', '', '', '', '' FROM json_each('[8, 7, 7, 7, 7, 6]')";
        const LIST: &str = "SELECT id FROM {schedules} WHERE version = 2 ORDER BY id";

        let (database, _connection) = create_database(INSERT).await;
        let mut cursor = Some((7, Vec::new()));
        for expected in ["12", "1234", "01234", "01234"] {
            cursor = wake_schedule_page(&database, &cursor.unwrap(), 2).await.unwrap();
            let ids: Vec<String> = database.fetch_column(Query::new(LIST)).await.unwrap();
            assert_eq!(ids.concat(), expected);
        }
        assert_eq!(cursor, None);
    }

    #[tokio::test]
    async fn repairs_every_page_of_calls() {
        const INSERT: &str = "WITH RECURSIVE numbers (number) AS (
                 SELECT 0 UNION ALL SELECT number + 1 FROM numbers WHERE number < 5000)
             INSERT INTO {calls} (id, delayed_at, run_at, undecodable_since, function_name, state, arguments)
             SELECT number, {now} + 9000000, {now} + 9000500, {now} + 9000000, '', 'delayed', '' FROM numbers";
        const COUNT: &str = "SELECT count(*) FROM {calls}
             WHERE delayed_at <= {now} AND run_at = delayed_at + 500 AND undecodable_since <= {now}";

        let (database, _connection) = create_database(INSERT).await;
        assert!(repair_future_times(&database).await.unwrap());
        let (count,): (i64,) = database.fetch_one(Query::new(COUNT)).await.unwrap();
        assert_eq!(count, 5001);
    }
}

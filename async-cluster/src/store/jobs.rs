//! The rows of cluster jobs, with their leases. The table's definition describes each column.

use std::time::Duration;

use springtide::cluster::Lease;
use sqlx::FromRow;

use super::job_runs::{JobRun, append_run};
use super::shedlock::{ForeignLock, ShedLock};
use crate::database::{Database, Query, Session};
use crate::time::{duration_to_millis, millis_to_timestamp};

/// A job as the database had it at `now`.
#[derive(Clone, Debug, Default, PartialEq, Eq, FromRow)]
pub(crate) struct JobRecord {
    pub(crate) now: i64,
    pub(crate) name: String,
    pub(crate) version: i64,
    pub(crate) max_seen_at: i64,
    pub(crate) schedule: String,
    pub(crate) override_trigger: Option<Vec<u8>>,
    pub(crate) override_delay: i64,
    pub(crate) last_run_sequence: i64,
    pub(crate) first_seen_at: i64,
    pub(crate) is_paused: bool,
    pub(crate) disabled_at: Option<i64>,
    pub(crate) not_before: Option<i64>,
    pub(crate) last_planned_at: Option<i64>,
    pub(crate) last_finished_at: Option<i64>,
    pub(crate) last_success_at: Option<i64>,
    pub(crate) active_run_planned_at: Option<i64>,
    pub(crate) rerun_count: i64,
    pub(crate) claimed_as_of: Option<i64>,
    /// The id of one acquisition, not of a replica.
    pub(crate) lease_holder: Option<String>,
    pub(crate) lease_acquired_at: Option<i64>,
    pub(crate) lease_expires_at: Option<i64>,
    pub(crate) is_lease_released: bool,
    /// A Java node's lock, if that is more recent than the lease.
    #[sqlx(skip)]
    pub(crate) foreign_lock: Option<ForeignLock>,
}

impl JobRecord {
    pub(crate) fn get_override_text(&self) -> Option<&str> {
        str::from_utf8(self.override_trigger.as_deref()?).ok()
    }
}

/// A lease that was acquired or renewed at `now`.
#[derive(Clone, Copy, FromRow)]
pub(crate) struct LeaseGrant {
    pub(crate) now: i64,
    pub(crate) lease_expires_at: i64,
}

#[derive(Clone)]
pub(crate) struct JobStore {
    pub(crate) database: Database,
    pub(crate) shedlock: ShedLock,
}

impl JobStore {
    pub(crate) async fn read_time(&self) -> sqlx::Result<i64> {
        Ok(self.database.fetch_one::<(i64,)>(Query::new("SELECT {now}")).await?.0)
    }

    /// Without Java nodes' locks.
    pub(crate) async fn read_own_records(&self) -> sqlx::Result<Vec<JobRecord>> {
        self.database.fetch_all(Query::new("SELECT {now} AS now, * FROM {cluster_jobs}")).await
    }

    pub(crate) async fn read_records(&self) -> sqlx::Result<Vec<JobRecord>> {
        let mut records = self.read_own_records().await?;
        let mut locks = self.shedlock.read_foreign_locks(&self.database).await?;
        for record in &mut records {
            let is_more_recent = |lock: &ForeignLock| Some(lock.until) > record.lease_acquired_at;
            record.foreign_lock = locks.remove(&record.name).filter(is_more_recent);
        }
        Ok(records)
    }

    /// The leases in force, including those of Java nodes.
    pub(crate) async fn list_leases(&self) -> sqlx::Result<Vec<Lease>> {
        let create_lease = |job, holder, since, until| Lease {
            job,
            holder,
            since: millis_to_timestamp(since),
            until: millis_to_timestamp(until),
        };
        let records = self.read_own_records().await?.into_iter();
        let own = records.filter_map(|record| {
            let until = record.lease_expires_at.filter(|until| *until > record.now)?;
            Some(create_lease(record.name, record.lease_holder?, record.lease_acquired_at?, until))
        });
        let locks = self.shedlock.read_foreign_locks(&self.database).await?.into_values();
        let foreign = (locks.filter(|lock| lock.is_held))
            .map(|lock| create_lease(lock.name, lock.holder, lock.since, lock.until));
        let mut leases: Vec<_> = own.chain(foreign).collect();
        leases.sort_by(|left, right| left.job.cmp(&right.job));
        Ok(leases)
    }

    /// Does nothing if the job has a row. `first_seen_at` defaults to the present.
    pub(crate) async fn insert_job(
        &self,
        name: &str,
        schedule: &str,
        first_seen_at: Option<i64>,
    ) -> sqlx::Result<()> {
        const INSERT: &str =
            "INSERT INTO {cluster_jobs} (name, schedule, first_seen_at, max_seen_at)
             VALUES ($1, $2, coalesce($3, {now}), coalesce($3, {now})) ON CONFLICT DO NOTHING";
        let query = Query::new(INSERT).bind(name).bind(schedule).bind(first_seen_at);
        self.database.execute(query).await.map(drop)
    }

    /// Replaces `old` with `new`, and adds `entry` to the job's history. False if the row has
    /// changed since `old` was read.
    pub(crate) async fn update_record(
        &self,
        old: &JobRecord,
        new: &JobRecord,
        entry: Option<&JobRun>,
    ) -> sqlx::Result<bool> {
        let mut transaction = self.database.begin().await?;
        let is_current = write_update(&mut transaction.as_session(), old, new, entry).await?;
        transaction.commit().await?;
        Ok(is_current)
    }

    /// As [`update_record`](Self::update_record), and acquires the lease: both or neither.
    pub(crate) async fn claim_run(
        &self,
        old: &JobRecord,
        new: &JobRecord,
        entry: Option<&JobRun>,
        holder: &str,
        duration: Duration,
    ) -> sqlx::Result<Option<LeaseGrant>> {
        const ACQUIRE: &str =
            "UPDATE {cluster_jobs} SET lease_holder = $2, lease_acquired_at = {now},
                 lease_expires_at = {now} + $3, is_lease_released = false,
                 max_seen_at = {greatest}(max_seen_at, {now})
             WHERE name = $1 RETURNING {now} AS now, lease_expires_at";
        let acquire =
            Query::new(ACQUIRE).bind(&*old.name).bind(holder).bind(duration_to_millis(duration));
        self.write_lease(&old.name, Some((old, new, entry)), acquire).await
    }

    /// Also takes back a lease that has expired, unless another run has started since.
    pub(crate) async fn renew_lease(
        &self,
        name: &str,
        holder: &str,
        planned_at: i64,
        duration: Duration,
    ) -> sqlx::Result<Option<LeaseGrant>> {
        const RENEW: &str = "UPDATE {cluster_jobs} SET active_run_planned_at = $3,
                 lease_expires_at = {greatest}(lease_expires_at, {greatest}(max_seen_at, {now}) + $4),
                 max_seen_at = {greatest}(max_seen_at, {now})
             WHERE name = $1 AND lease_holder = $2 AND NOT is_lease_released
             RETURNING {now} AS now, lease_expires_at";
        let renew = Query::new(RENEW).bind(name).bind(holder).bind(planned_at);
        self.write_lease(name, None, renew.bind(duration_to_millis(duration))).await
    }

    /// Commits only if `precondition` and `lease_update` each find the row, and no Java node holds
    /// the job's lock.
    async fn write_lease(
        &self,
        name: &str,
        precondition: Option<(&JobRecord, &JobRecord, Option<&JobRun>)>,
        lease_update: Query<'_>,
    ) -> sqlx::Result<Option<LeaseGrant>> {
        let mut transaction = self.database.begin().await?;
        let mut session = transaction.as_session();
        let is_current = match precondition {
            Some((old, new, entry)) => write_update(&mut session, old, new, entry).await?,
            None => true,
        };
        if is_current
            && let Some(grant) = session.fetch_all(lease_update).await?.pop()
            && self.shedlock.copy_lease(&mut session, name).await?
        {
            transaction.commit().await?;
            return Ok(Some(grant));
        }
        transaction.roll_back().await?;
        Ok(None)
    }

    /// Ends the run of `holder`, and releases its lease once it has been held for `min_hold`. An
    /// aborted run has no `entry`. It stays active, so that the next replica to read the row reports it.
    pub(crate) async fn finish_run(
        &self,
        name: &str,
        holder: &str,
        entry: Option<&JobRun>,
        min_hold: Duration,
    ) -> sqlx::Result<()> {
        // An expired lease is extended to now, so what was due meanwhile counts as overlapped.
        const FINISH: &str = "UPDATE {cluster_jobs} SET version = version + 1, is_lease_released = true,
                 max_seen_at = {greatest}(max_seen_at, {now}),
                 lease_expires_at = CASE WHEN $4 AND lease_expires_at <= {now} THEN lease_expires_at
                     ELSE {greatest}(lease_acquired_at + $3, {now}) END,
                 active_run_planned_at = CASE WHEN $4 THEN active_run_planned_at END,
                 last_finished_at = CASE WHEN $4 THEN last_finished_at ELSE {greatest}(max_seen_at, {now}) END,
                 last_success_at = CASE WHEN $5 THEN {now} ELSE last_success_at END
             WHERE name = $1 AND lease_holder = $2 AND NOT is_lease_released";

        let finish = Query::new(FINISH)
            .bind(name)
            .bind(holder)
            .bind(duration_to_millis(min_hold))
            .bind(entry.is_none())
            .bind(entry.is_some_and(JobRun::is_success));
        let mut transaction = self.database.begin().await?;
        if transaction.as_session().execute(finish).await? == 1 {
            self.shedlock.copy_lease(&mut transaction.as_session(), name).await?;
            if let Some(entry) = entry {
                append_run(&mut transaction.as_session(), name, entry).await?;
            }
        }
        transaction.commit().await
    }

    /// What becomes due during a pause does not count as missed afterwards.
    pub(crate) async fn set_paused(&self, name: &str, is_paused: bool) -> sqlx::Result<()> {
        const UPDATE: &str = "UPDATE {cluster_jobs} SET version = version + 1, is_paused = $2,
                 not_before = {now}, max_seen_at = {greatest}(max_seen_at, {now})
             WHERE name = $1 AND is_paused <> $2";
        self.database.execute(Query::new(UPDATE).bind(name).bind(is_paused)).await.map(drop)
    }

    pub(crate) async fn mark_disabled(&self, name: &str) -> sqlx::Result<()> {
        const UPDATE: &str = "UPDATE {cluster_jobs} SET version = version + 1, disabled_at = {now}
             WHERE name = $1 AND disabled_at IS NULL";
        self.database.execute(Query::new(UPDATE).bind(name)).await.map(drop)
    }
}

async fn write_update(
    session: &mut Session<'_>,
    old: &JobRecord,
    new: &JobRecord,
    entry: Option<&JobRun>,
) -> sqlx::Result<bool> {
    let is_current = session.execute(create_update(old, new)).await? == 1;
    if let Some(entry) = entry.filter(|_| is_current) {
        append_run(session, &old.name, entry).await?;
    }
    Ok(is_current)
}

/// A renewal does not increment `version`, so the lease's expiry is compared too.
fn create_update<'a>(old: &'a JobRecord, new: &'a JobRecord) -> Query<'a> {
    const UPDATE: &str = "UPDATE {cluster_jobs} SET version = version + 1, max_seen_at = $4,
             schedule = $5, first_seen_at = $6, disabled_at = $7, not_before = $8,
             last_planned_at = $9, last_finished_at = $10, last_success_at = $11,
             active_run_planned_at = $12, rerun_count = $13, claimed_as_of = $14,
             lease_acquired_at = $15, lease_expires_at = $16, override_delay = $17,
             override_trigger = (SELECT override_trigger FROM {input})
         WHERE name = $1 AND version = $2 AND lease_expires_at IS NOT DISTINCT FROM $3";
    Query::new(UPDATE)
        .bind(&*old.name)
        .bind(old.version)
        .bind(old.lease_expires_at)
        .bind(new.max_seen_at.max(new.now))
        .bind(&*new.schedule)
        .bind(new.first_seen_at)
        .bind(new.disabled_at)
        .bind(new.not_before)
        .bind(new.last_planned_at)
        .bind(new.last_finished_at)
        .bind(new.last_success_at)
        .bind(new.active_run_planned_at)
        .bind(new.rerun_count)
        .bind(new.claimed_as_of)
        .bind(new.lease_acquired_at)
        .bind(new.lease_expires_at)
        .bind(new.override_delay)
        .add_utf8_column("override_trigger", [new.get_override_text()].into_iter())
}

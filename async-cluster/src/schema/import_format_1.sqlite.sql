CREATE TEMPORARY VIEW old AS
SELECT id, substr(job_type, 12) AS function_name, status, CAST(job AS text) AS arguments,
       idempotency_key AS unique_key, run_at * 1000 AS run_at,
       coalesce(done_at, run_at) * 1000 AS finished_at,
       last_result ->> 'Ok' AS result, last_result ->> 'Err' AS error,
       coalesce(CAST(metadata ->> 'failed' AS integer), 0) AS failure_count,
       attempts - (status = 'Done') AS unsuccessful_count
FROM Jobs WHERE job_type GLOB 'springtide:*';

INSERT INTO {unique_keys}
SELECT function_name, unique_key, id FROM old WHERE unique_key IS NOT NULL;

INSERT INTO {finished_calls} (id, function_name, state, finished_at, failure_count,
                              interruption_count, unique_key, result, error, arguments)
SELECT id, function_name, CASE status WHEN 'Done' THEN 'succeeded' ELSE 'dead' END, finished_at,
       failure_count, max(unsuccessful_count - failure_count, 0), unique_key, result, error,
       arguments
FROM old WHERE status IN ('Done', 'Killed');

INSERT INTO {calls} (id, function_name, state, run_at, failure_count, interruption_count,
                     unique_key, error, arguments)
SELECT id, function_name, CASE WHEN run_at > {now} THEN 'delayed' ELSE 'ready' END, run_at,
       failure_count, max(unsuccessful_count - failure_count, 0), unique_key, error, arguments
FROM old WHERE status NOT IN ('Done', 'Killed');

INSERT INTO {cluster_jobs} (name, max_seen_at, schedule, first_seen_at, is_paused, not_before,
                            last_planned_at, last_finished_at, last_success_at,
                            active_run_planned_at, rerun_count, claimed_as_of, lease_holder,
                            lease_acquired_at, lease_expires_at, is_lease_released)
SELECT job.name, {now}, schedule, first_seen, paused <> 0, not_before, last_planned, last_finished,
       last_success, unfinished, reruns, claimed_as_of, holder, locked_at, lock_until, true
FROM springtide_jobs job LEFT JOIN shedlock ON shedlock.name = job.name AND locked_by = holder;

DROP VIEW old;
DELETE FROM Jobs WHERE job_type GLOB 'springtide:*';
DELETE FROM Workers WHERE worker_type = 'springtide';
DROP TABLE springtide_jobs;
DROP TABLE springtide_engine_migrations;

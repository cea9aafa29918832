-- Runs with `search_path` set to the schema of format 1.

WITH moved AS (
    DELETE FROM apalis.jobs WHERE job_type LIKE 'springtide:%' RETURNING *
), old AS (
    SELECT id, substr(job_type, 12) AS function_name, status, job AS arguments,
           convert_to(idempotency_key, 'UTF8') AS unique_key,
           ceil(extract(epoch FROM run_at) * 1000)::bigint AS run_at,
           floor(extract(epoch FROM coalesce(done_at, run_at)) * 1000)::bigint AS finished_at,
           convert_to(last_result ->> 'Ok', 'UTF8') AS result,
           convert_to(last_result ->> 'Err', 'UTF8') AS error,
           -- Read as text, because the schema of `hstore`'s operators may not be on the path.
           coalesce(substring(metadata::text FROM '"failed"=>"(\d+)"')::bigint, 0) AS failure_count,
           attempts - (status = 'Done')::int AS unsuccessful_count
    FROM moved
), keys AS (
    INSERT INTO {unique_keys}
    SELECT function_name, unique_key, id FROM old WHERE unique_key IS NOT NULL
    ON CONFLICT DO NOTHING
), finished AS (
    INSERT INTO {finished_calls} (id, function_name, state, finished_at, failure_count,
                                  interruption_count, unique_key, result, error, arguments)
    SELECT id, function_name, CASE status WHEN 'Done' THEN 'succeeded' ELSE 'dead' END, finished_at,
           failure_count, greatest(unsuccessful_count - failure_count, 0), unique_key, result,
           error, arguments
    FROM old WHERE status IN ('Done', 'Killed')
)
INSERT INTO {calls} (id, function_name, state, run_at, failure_count, interruption_count,
                     unique_key, error, arguments)
SELECT id, function_name, CASE WHEN run_at > {now} THEN 'delayed' ELSE 'ready' END, run_at,
       failure_count, greatest(unsuccessful_count - failure_count, 0), unique_key, error, arguments
FROM old WHERE status NOT IN ('Done', 'Killed');

INSERT INTO {cluster_jobs} (name, max_seen_at, schedule, first_seen_at, is_paused, not_before,
                            last_planned_at, last_finished_at, last_success_at,
                            active_run_planned_at, rerun_count, claimed_as_of, lease_holder,
                            lease_acquired_at, lease_expires_at, is_lease_released)
SELECT job.name, {now}, schedule, first_seen, paused <> 0, not_before, last_planned, last_finished,
       last_success, unfinished, reruns, claimed_as_of, holder,
       floor(extract(epoch FROM locked_at) * 1000), floor(extract(epoch FROM lock_until) * 1000), true
FROM springtide_jobs job LEFT JOIN shedlock ON shedlock.name = job.name AND locked_by = holder
ON CONFLICT DO NOTHING;

-- Without this prefix a row counts as a Java node's.
UPDATE shedlock SET locked_by = 'springtide:' || locked_by
WHERE (name, locked_by) IN (SELECT name, holder FROM springtide_jobs);

DELETE FROM apalis.workers WHERE worker_type = 'springtide';
DROP INDEX IF EXISTS apalis.springtide_by_status;
DROP TABLE springtide_jobs;

-- Stays, so that a format-1 build refuses to connect.
UPDATE springtide_format SET version = 2;

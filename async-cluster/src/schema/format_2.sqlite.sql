-- Every time is a count of milliseconds since 1970, on the database's clock.

CREATE TABLE {format} (version integer NOT NULL);
INSERT INTO {format} VALUES (2);

-- One row, filled in by the replicas.
CREATE TABLE {settings} (
    default_schema text, -- of the first replica that named no namespace
    time_zone text,      -- for cron triggers that name none
    shedlock_table text
);
INSERT INTO {settings} VALUES (NULL, NULL, NULL);

CREATE TABLE {replicas} (
    id text PRIMARY KEY NOT NULL,
    last_seen_at integer NOT NULL,
    max_seen_at integer NOT NULL, -- in the future after the clock has been set back
    has_left boolean NOT NULL DEFAULT false
);

-- Unfinished calls. Each state has its own partial index, so a claim reads only ready rows.
CREATE TABLE {calls} (
    run_at integer NOT NULL,
    delayed_at integer, -- when a relative delay, even of zero, began
    priority integer NOT NULL DEFAULT 0,
    -- The claim order. An hour of waiting counts as one level of priority.
    rank integer NOT NULL GENERATED ALWAYS AS (run_at - priority * 3600000) STORED,
    failure_count integer NOT NULL DEFAULT 0,
    interruption_count integer NOT NULL DEFAULT 0, -- attempts whose replica died
    cancel_requested_at integer,
    first_attempt_at integer, -- with `retry_for`, once an attempt has failed
    undecodable_since integer, -- since when every attempt has failed to decode the arguments
    debounce_deadline integer, -- the latest `run_at` that a replacement may have
    id text PRIMARY KEY NOT NULL, -- a ULID
    function_name text NOT NULL,
    state text NOT NULL, -- 'ready', 'delayed', 'blocked' (by a limit), 'pending' (on a batch) or 'running'
    claimed_by text,
    unique_key text,
    limit_scope text, -- the function or group whose limits last blocked or admitted it
    limit_key text,
    batch_id text,
    schedule_id text,
    error text, -- of the last attempt
    history text, -- a JSON array of failed attempts
    progress text, -- a JSON array: completed, total, message
    context text, -- a JSON object, from the propagators
    arguments text NOT NULL -- a JSON object
);
CREATE INDEX {calls_ready} ON {calls} (function_name, rank, id) WHERE state = 'ready';
CREATE INDEX {calls_delayed} ON {calls} (function_name, run_at) WHERE state = 'delayed';
CREATE INDEX {calls_by_delay_start} ON {calls} (delayed_at) WHERE state IN ('delayed', 'pending');
CREATE INDEX {calls_running} ON {calls} (claimed_by) WHERE state = 'running';
CREATE INDEX {calls_blocked} ON {calls} (limit_scope, limit_key, rank, id) WHERE state = 'blocked';
CREATE INDEX {calls_admitted} ON {calls} (limit_scope, limit_key)
    WHERE claimed_by IS NOT NULL AND limit_scope IS NOT NULL;
CREATE INDEX {calls_debounced} ON {calls} (function_name, limit_key) WHERE debounce_deadline IS NOT NULL;
CREATE INDEX {calls_pending} ON {calls} (function_name) WHERE state = 'pending';
CREATE INDEX {calls_cancelling} ON {calls} (claimed_by) WHERE cancel_requested_at IS NOT NULL;
-- For searches. Only they name these expressions, so no other statement is planned on these indexes.
CREATE INDEX {calls_by_function} ON {calls} (function_name, (state || ''), (id || ''))
    WHERE state || '' <> 'running';
CREATE INDEX {calls_by_unique_key} ON {calls} (unique_key, (state || ''), (id || ''))
    WHERE unique_key IS NOT NULL AND state || '' <> 'running';
CREATE INDEX {calls_by_limit_key} ON {calls} (limit_key, (state || ''), (id || ''))
    WHERE limit_key <> '' AND state || '' <> 'running';
CREATE INDEX {calls_by_batch} ON {calls} (batch_id, (state || ''), (id || ''))
    WHERE batch_id IS NOT NULL AND state || '' <> 'running';

-- When to look at a key's blocked calls again. Until then, its starts count against a rate.
CREATE TABLE {limit_events} (
    due_at integer NOT NULL,
    recorded_at integer NOT NULL DEFAULT 0, -- zero if it is due whatever the clock shows
    start_count integer NOT NULL,
    limit_scope text NOT NULL,
    limit_key text NOT NULL
);
CREATE INDEX {limit_events_due} ON {limit_events} (limit_scope, due_at);
CREATE INDEX {limit_events_recorded} ON {limit_events} (recorded_at);
CREATE UNIQUE INDEX {limit_events_starts} ON {limit_events} (limit_scope, limit_key, due_at)
    WHERE start_count > 0;

-- Which running calls wait for the result of which others, to detect deadlocks on limits.
CREATE TABLE {call_waits} (
    replica_id text NOT NULL, -- the row counts only while this replica has claimed the waiter
    waiter_id text NOT NULL,
    awaited_id text NOT NULL,
    PRIMARY KEY (replica_id, waiter_id, awaited_id)
) WITHOUT ROWID;

CREATE TABLE {finished_calls} (
    finished_at integer NOT NULL,
    priority integer NOT NULL DEFAULT 0,
    failure_count integer NOT NULL,
    interruption_count integer NOT NULL,
    id text PRIMARY KEY NOT NULL,
    function_name text NOT NULL,
    state text NOT NULL, -- 'succeeded', 'dead' or 'cancelled'
    unique_key text,
    limit_key text,
    batch_id text,
    schedule_id text,
    history text,
    progress text,
    context text,
    result text, -- JSON
    error text,  -- why the call is dead, or why it has no result
    arguments text NOT NULL
);
CREATE INDEX {finished_calls_by_state} ON {finished_calls} (state, finished_at);
CREATE INDEX {finished_calls_by_function} ON {finished_calls} (function_name, (state || ''), (id || ''));
CREATE INDEX {finished_calls_by_unique_key} ON {finished_calls} (unique_key, (state || ''), (id || ''))
    WHERE unique_key IS NOT NULL;
CREATE INDEX {finished_calls_by_limit_key} ON {finished_calls} (limit_key, (state || ''), (id || ''))
    WHERE limit_key <> '';
CREATE INDEX {finished_calls_by_batch} ON {finished_calls} (batch_id, (state || ''), (id || ''))
    WHERE batch_id IS NOT NULL;

-- A member has the batch's id as its `batch_id`. The continuation has it as its `id` too.
CREATE TABLE {batches} (
    created_at integer NOT NULL,
    finished_at integer, -- when the last member first finished
    member_count integer NOT NULL DEFAULT 0,
    succeeded_count integer NOT NULL DEFAULT 0,
    dead_count integer NOT NULL DEFAULT 0,
    cancelled_count integer NOT NULL DEFAULT 0,
    skipped_count integer NOT NULL DEFAULT 0, -- calls whose keys were taken; they are not members
    is_cancelled boolean NOT NULL DEFAULT false,
    id text PRIMARY KEY NOT NULL,
    continuation_function text
);
CREATE INDEX {batches_finished} ON {batches} (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE {paused_functions} (function_name text PRIMARY KEY NOT NULL);

CREATE TABLE {unique_keys} (
    function_name text NOT NULL,
    unique_key text NOT NULL,
    call_id text NOT NULL,
    PRIMARY KEY (function_name, unique_key)
) WITHOUT ROWID;

-- Takes a call's key in the statement that inserts the call, or skips the call.
CREATE TRIGGER {take_unique_key} BEFORE INSERT ON {calls} WHEN NEW.unique_key IS NOT NULL BEGIN
    INSERT OR IGNORE INTO {unique_keys} VALUES (NEW.function_name, NEW.unique_key, NEW.id);
    SELECT RAISE(IGNORE) FROM {unique_keys}
    WHERE function_name = NEW.function_name AND unique_key = NEW.unique_key AND call_id <> NEW.id;
END;

CREATE TABLE {cluster_jobs} (
    name text PRIMARY KEY NOT NULL,
    version integer NOT NULL DEFAULT 0, -- incremented by every change but a lease renewal
    max_seen_at integer NOT NULL, -- in the future after the clock has been set back
    schedule text NOT NULL, -- as declared
    override_trigger text, -- replaces it; in the form of `schedules.trigger_text`
    override_delay integer NOT NULL DEFAULT 0, -- from `first_seen_at` to the override's start
    last_run_sequence integer NOT NULL DEFAULT 0, -- of its latest row in `job_runs`
    first_seen_at integer NOT NULL,
    is_paused boolean NOT NULL DEFAULT false,
    disabled_at integer, -- since when only replicas that have the job disabled were seen
    not_before integer, -- occurrences up to this time do not count as missed
    last_planned_at integer, -- occurrences up to this time have been run or skipped
    last_finished_at integer,
    last_success_at integer,
    active_run_planned_at integer, -- of the run that was claimed and has not ended
    rerun_count integer NOT NULL DEFAULT 0,
    claimed_as_of integer, -- when the claiming replica read this row
    lease_holder text,
    lease_acquired_at integer,
    lease_expires_at integer,
    is_lease_released boolean NOT NULL DEFAULT false
);

-- The latest 50 runs of each cluster job, with the occurrences that got none.
CREATE TABLE {job_runs} (
    sequence integer NOT NULL,
    planned_at integer NOT NULL,
    started_at integer,
    finished_at integer,
    occurrence_count integer NOT NULL,
    job_name text NOT NULL,
    outcome text NOT NULL, -- 'succeeded', 'failed', 'skipped' or 'missed'
    error text,
    PRIMARY KEY (job_name, sequence)
);

-- Stored schedules. A replica reads only the rows that are due.
CREATE TABLE {schedules} (
    version integer NOT NULL DEFAULT 1, -- incremented by every change
    created_at integer NOT NULL,
    max_seen_at integer NOT NULL, -- in the future after the clock has been set back
    due_at integer, -- when a replica has to look at the row again
    next_planned_at integer, -- null if the trigger has finished, or a fixed delay waits for its call
    manual_planned_at integer, -- of an extra call that has been requested
    last_planned_at integer, -- of the last call
    last_stored_at integer,
    call_count integer NOT NULL DEFAULT 0,
    skipped_count integer NOT NULL DEFAULT 0,
    missed_count integer NOT NULL DEFAULT 0,
    jitter integer NOT NULL,
    priority integer NOT NULL,
    debounce integer NOT NULL,
    max_debounce integer,
    is_paused boolean NOT NULL DEFAULT false,
    is_replaying boolean NOT NULL DEFAULT false, -- until `run_all` has caught up
    id text PRIMARY KEY NOT NULL,
    trigger_text text NOT NULL, -- 'cron <dialect> <zone> <expression>', or '<kind> <period> <start>'
    missed text NOT NULL,
    overlap text NOT NULL,
    pending text NOT NULL DEFAULT '[]', -- the planned times that wait for the last call, as JSON
    last_call_id text,
    function_name text NOT NULL,
    limit_key text,
    context text,
    arguments text NOT NULL
);
CREATE INDEX {schedules_seen} ON {schedules} (max_seen_at);
CREATE INDEX {schedules_due} ON {schedules} (due_at) WHERE due_at IS NOT NULL;

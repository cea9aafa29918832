-- Every time is a count of milliseconds since 1970, on the database's clock. A `bytea` column
-- holds UTF-8 text, whatever the server's encoding: read it with convert_from(.., 'UTF8').

CREATE TABLE {format} (version bigint NOT NULL);
INSERT INTO {format} VALUES (2);

-- One row, filled in by the replicas.
CREATE TABLE {settings} (
    default_schema text, -- of the first replica that named no namespace
    time_zone text,      -- for cron triggers that name none
    shedlock_table text
);
INSERT INTO {settings} VALUES (NULL, NULL, NULL);

CREATE TABLE {replicas} (
    id text PRIMARY KEY,
    last_seen_at bigint NOT NULL,
    max_seen_at bigint NOT NULL, -- in the future after the clock has been set back
    has_left boolean NOT NULL DEFAULT false
);

-- Unfinished calls. Each state has its own partial index, so a claim reads only ready rows.
CREATE TABLE {calls} (
    run_at bigint NOT NULL,
    delayed_at bigint, -- when a relative delay, even of zero, began
    priority bigint NOT NULL DEFAULT 0,
    -- The claim order. An hour of waiting counts as one level of priority.
    rank bigint NOT NULL GENERATED ALWAYS AS (run_at - priority * 3600000) STORED,
    failure_count bigint NOT NULL DEFAULT 0,
    interruption_count bigint NOT NULL DEFAULT 0, -- attempts whose replica died
    cancel_requested_at bigint,
    first_attempt_at bigint, -- with `retry_for`, once an attempt has failed
    undecodable_since bigint, -- since when every attempt has failed to decode the arguments
    debounce_deadline bigint, -- the latest `run_at` that a replacement may have
    sequence bigint GENERATED ALWAYS AS IDENTITY, -- the order in which calls were stored
    id text COLLATE "C" PRIMARY KEY, -- a ULID
    function_name text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL, -- 'ready', 'delayed', 'blocked' (by a limit), 'pending' (on a batch) or 'running'
    claimed_by text COLLATE "C",
    unique_key bytea,
    limit_scope text COLLATE "C", -- the function or group whose limits last blocked or admitted it
    limit_key bytea,
    batch_id text COLLATE "C",
    schedule_id bytea,
    error bytea, -- of the last attempt
    history bytea, -- a JSON array of failed attempts
    progress bytea, -- a JSON array: completed, total, message
    context bytea, -- a JSON object, from the propagators
    arguments bytea NOT NULL -- a JSON object
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX springtide_calls_ready ON {calls} (function_name, rank, id) WHERE state = 'ready';
CREATE INDEX springtide_calls_delayed ON {calls} (function_name, run_at) WHERE state = 'delayed';
CREATE INDEX springtide_calls_by_delay_start ON {calls} (delayed_at) WHERE state IN ('delayed', 'pending');
CREATE INDEX springtide_calls_running ON {calls} (claimed_by) WHERE state = 'running';
CREATE INDEX springtide_calls_blocked ON {calls} (limit_scope, limit_key, rank, id) WHERE state = 'blocked';
CREATE INDEX springtide_calls_admitted ON {calls} (limit_scope, limit_key)
    WHERE claimed_by IS NOT NULL AND limit_scope IS NOT NULL;
CREATE INDEX springtide_calls_debounced ON {calls} (function_name, limit_key) WHERE debounce_deadline IS NOT NULL;
CREATE INDEX springtide_calls_pending ON {calls} (function_name) WHERE state = 'pending';
CREATE INDEX springtide_calls_cancelling ON {calls} (claimed_by) WHERE cancel_requested_at IS NOT NULL;
-- For searches. Only they name these expressions, so no other statement is planned on these indexes.
CREATE INDEX springtide_calls_by_function ON {calls} (function_name, (state || ''), (id || ''))
    WHERE state || '' <> 'running';
CREATE INDEX springtide_calls_by_unique_key ON {calls} (unique_key, (state || ''), (id || ''))
    WHERE unique_key IS NOT NULL AND state || '' <> 'running';
CREATE INDEX springtide_calls_by_limit_key ON {calls} (limit_key, (state || ''), (id || ''))
    WHERE limit_key <> '' AND state || '' <> 'running';
CREATE INDEX springtide_calls_by_batch ON {calls} (batch_id, (state || ''), (id || ''))
    WHERE batch_id IS NOT NULL AND state || '' <> 'running';

-- When to look at a key's blocked calls again. Until then, its starts count against a rate.
CREATE TABLE {limit_events} (
    due_at bigint NOT NULL,
    recorded_at bigint NOT NULL DEFAULT 0, -- zero if it is due whatever the clock shows
    start_count bigint NOT NULL,
    limit_scope text COLLATE "C" NOT NULL,
    limit_key bytea NOT NULL
);
CREATE INDEX springtide_limit_events_due ON {limit_events} (limit_scope, due_at);
CREATE INDEX springtide_limit_events_recorded ON {limit_events} (recorded_at);
CREATE UNIQUE INDEX springtide_limit_events_starts ON {limit_events} (limit_scope, limit_key, due_at)
    WHERE start_count > 0;

-- Which running calls wait for the result of which others, to detect deadlocks on limits.
CREATE TABLE {call_waits} (
    replica_id text COLLATE "C" NOT NULL, -- the row counts only while this replica has claimed the waiter
    waiter_id text COLLATE "C" NOT NULL,
    awaited_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (replica_id, waiter_id, awaited_id)
);

CREATE TABLE {finished_calls} (
    finished_at bigint NOT NULL,
    priority bigint NOT NULL DEFAULT 0,
    failure_count bigint NOT NULL,
    interruption_count bigint NOT NULL,
    id text COLLATE "C" PRIMARY KEY,
    function_name text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL, -- 'succeeded', 'dead' or 'cancelled'
    unique_key bytea,
    limit_key bytea,
    batch_id text COLLATE "C",
    schedule_id bytea,
    history bytea,
    progress bytea,
    context bytea,
    result bytea, -- JSON
    error bytea,  -- why the call is dead, or why it has no result
    arguments bytea NOT NULL
);
CREATE INDEX springtide_finished_calls_by_state ON {finished_calls} (state, finished_at);
CREATE INDEX springtide_finished_calls_by_function ON {finished_calls} (function_name, (state || ''), (id || ''));
CREATE INDEX springtide_finished_calls_by_unique_key ON {finished_calls} (unique_key, (state || ''), (id || ''))
    WHERE unique_key IS NOT NULL;
CREATE INDEX springtide_finished_calls_by_limit_key ON {finished_calls} (limit_key, (state || ''), (id || ''))
    WHERE limit_key <> '';
CREATE INDEX springtide_finished_calls_by_batch ON {finished_calls} (batch_id, (state || ''), (id || ''))
    WHERE batch_id IS NOT NULL;

-- A member has the batch's id as its `batch_id`. The continuation has it as its `id` too.
CREATE TABLE {batches} (
    created_at bigint NOT NULL,
    finished_at bigint, -- when the last member first finished
    member_count bigint NOT NULL DEFAULT 0,
    succeeded_count bigint NOT NULL DEFAULT 0,
    dead_count bigint NOT NULL DEFAULT 0,
    cancelled_count bigint NOT NULL DEFAULT 0,
    skipped_count bigint NOT NULL DEFAULT 0, -- calls whose keys were taken; they are not members
    is_cancelled boolean NOT NULL DEFAULT false,
    id text COLLATE "C" PRIMARY KEY,
    continuation_function text
);
CREATE INDEX springtide_batches_finished ON {batches} (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE {paused_functions} (function_name text COLLATE "C" PRIMARY KEY);

-- Never updated, so a REPEATABLE READ transaction can conflict with a row without aborting.
CREATE TABLE {unique_keys} (
    function_name text COLLATE "C" NOT NULL,
    unique_key bytea NOT NULL,
    call_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (function_name, unique_key)
);

CREATE TABLE {cluster_jobs} (
    name text PRIMARY KEY NOT NULL,
    version bigint NOT NULL DEFAULT 0, -- incremented by every change but a lease renewal
    max_seen_at bigint NOT NULL, -- in the future after the clock has been set back
    schedule text NOT NULL, -- as declared
    override_trigger bytea, -- replaces it; in the form of `schedules.trigger_text`
    override_delay bigint NOT NULL DEFAULT 0, -- from `first_seen_at` to the override's start
    last_run_sequence bigint NOT NULL DEFAULT 0, -- of its latest row in `job_runs`
    first_seen_at bigint NOT NULL,
    is_paused boolean NOT NULL DEFAULT false,
    disabled_at bigint, -- since when only replicas that have the job disabled were seen
    not_before bigint, -- occurrences up to this time do not count as missed
    last_planned_at bigint, -- occurrences up to this time have been run or skipped
    last_finished_at bigint,
    last_success_at bigint,
    active_run_planned_at bigint, -- of the run that was claimed and has not ended
    rerun_count bigint NOT NULL DEFAULT 0,
    claimed_as_of bigint, -- when the claiming replica read this row
    lease_holder text,
    lease_acquired_at bigint,
    lease_expires_at bigint,
    is_lease_released boolean NOT NULL DEFAULT false
);

-- The latest 50 runs of each cluster job, with the occurrences that got none.
CREATE TABLE {job_runs} (
    sequence bigint NOT NULL,
    planned_at bigint NOT NULL,
    started_at bigint,
    finished_at bigint,
    occurrence_count bigint NOT NULL,
    job_name text NOT NULL,
    outcome text NOT NULL, -- 'succeeded', 'failed', 'skipped' or 'missed'
    error bytea,
    PRIMARY KEY (job_name, sequence)
);

-- Stored schedules. A replica reads only the rows that are due.
CREATE TABLE {schedules} (
    version bigint NOT NULL DEFAULT 1, -- incremented by every change
    created_at bigint NOT NULL,
    max_seen_at bigint NOT NULL, -- in the future after the clock has been set back
    due_at bigint, -- when a replica has to look at the row again
    next_planned_at bigint, -- null if the trigger has finished, or a fixed delay waits for its call
    manual_planned_at bigint, -- of an extra call that has been requested
    last_planned_at bigint, -- of the last call
    last_stored_at bigint,
    call_count bigint NOT NULL DEFAULT 0,
    skipped_count bigint NOT NULL DEFAULT 0,
    missed_count bigint NOT NULL DEFAULT 0,
    jitter bigint NOT NULL,
    priority bigint NOT NULL,
    debounce bigint NOT NULL,
    max_debounce bigint,
    is_paused boolean NOT NULL DEFAULT false,
    is_replaying boolean NOT NULL DEFAULT false, -- until `run_all` has caught up
    id bytea PRIMARY KEY NOT NULL,
    trigger_text bytea NOT NULL, -- 'cron <dialect> <zone> <expression>', or '<kind> <period> <start>'
    missed text NOT NULL,
    overlap text NOT NULL,
    pending text NOT NULL DEFAULT '[]', -- the planned times that wait for the last call, as JSON
    last_call_id text COLLATE "C",
    function_name text COLLATE "C" NOT NULL,
    limit_key bytea,
    context bytea,
    arguments bytea NOT NULL
);
CREATE INDEX springtide_schedules_seen ON {schedules} (max_seen_at);
CREATE INDEX springtide_schedules_due ON {schedules} (due_at) WHERE due_at IS NOT NULL;

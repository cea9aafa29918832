-- Written by Springtide 0.1.0 (commit 2d8a4a0), whose replica was then killed. Dumped with
-- pg_dump --inserts, without apalis's functions, trigger and migration history.
CREATE SCHEMA apalis;
CREATE EXTENSION hstore WITH SCHEMA public;
CREATE TABLE apalis.jobs (
    job bytea NOT NULL,
    id text NOT NULL,
    job_type text NOT NULL,
    status text DEFAULT 'Pending'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    max_attempts integer DEFAULT 25 NOT NULL,
    run_at timestamp with time zone DEFAULT now() NOT NULL,
    last_result jsonb,
    lock_at timestamp with time zone,
    lock_by text,
    done_at timestamp with time zone,
    priority integer DEFAULT 0,
    idempotency_key text,
    metadata public.hstore
);
CREATE TABLE apalis.workers (
    id text NOT NULL,
    worker_type text NOT NULL,
    storage_name text NOT NULL,
    layers text DEFAULT ''::text NOT NULL,
    last_seen timestamp with time zone DEFAULT now() NOT NULL,
    started_at timestamp with time zone
);
CREATE TABLE public.shedlock (
    name character varying(64) NOT NULL,
    lock_until timestamp without time zone NOT NULL,
    locked_at timestamp without time zone NOT NULL,
    locked_by character varying(255) NOT NULL
);
CREATE TABLE public.springtide_format (
    version bigint NOT NULL
);
CREATE TABLE public.springtide_jobs (
    name character varying(64) NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    schedule text NOT NULL,
    first_seen bigint NOT NULL,
    paused bigint DEFAULT 0 NOT NULL,
    not_before bigint,
    last_planned bigint,
    last_finished bigint,
    last_success bigint,
    holder text,
    claimed_as_of bigint,
    unfinished bigint,
    reruns bigint DEFAULT 0 NOT NULL
);
INSERT INTO apalis.jobs VALUES ('\x7b2274657874223a226772c3b6c39f6520e282ac205c22715c22205c7530303030222c2274696d6573223a327d', '01MBTZAVVMDVYGFZZ407M931PX', 'springtide:echo', 'Done', 1, 25, '2027-01-08 15:40:32.52+00', '{"Ok": "\"größe € \\\"q\\\" \\u0000größe € \\\"q\\\" \\u0000\""}', '2027-01-08 15:40:32.545467+00', 'vm-438-0wcjapgt', '2027-01-08 15:40:32.56342+00', 0, 'succeeded €', NULL);
INSERT INTO apalis.jobs VALUES ('\x7b2276616c7565223a302e307d', '01MBTZAVY1FRHBDP0YMQ83D9FR', 'springtide:invert', 'Done', 1, 25, '2027-01-08 15:40:32.583+00', '{"Err": "its result could not be read back from JSON: invalid type: null, expected f64 at line 1 column 4"}', '2027-01-08 15:40:32.602047+00', 'vm-438-0wcjapgt', '2027-01-08 15:40:32.617767+00', 0, NULL, NULL);
INSERT INTO apalis.jobs VALUES ('\x7b7d', '01MBTZAVZHP8R6FGTFX7CGKHX8', 'springtide:flaky', 'Killed', 3, 25, '2027-01-08 15:40:35.522+00', '{"Err": "still broken: a � in the works"}', NULL, NULL, '2027-01-08 15:40:35.522+00', 0, 'dead', '"failed"=>"3"');
INSERT INTO apalis.jobs VALUES ('\x7b2267617465223a6e756c6c2c226e756d626572223a337d', '01MBTZAYT5JC5KC171YPZ63MBK', 'springtide:wide', 'Pending', 0, 25, '2126-12-15 15:40:35.53+00', NULL, NULL, NULL, NULL, 0, 'delayed', NULL);
INSERT INTO apalis.jobs VALUES ('\x7b2267617465223a22676f222c226e756d626572223a347d', '01MBTZAYTCWPRRYTE96B9DEQSF', 'springtide:narrow', 'Queued', 1, 25, '2027-01-08 15:40:35.533+00', '{"Err": "Re-enqueued due to worker heartbeat timeout."}', '2027-01-08 15:40:44.609112+00', 'vm-579-z8zwj55k', NULL, 0, NULL, NULL);
INSERT INTO apalis.jobs VALUES ('\x7b2267617465223a22676f222c226e756d626572223a357d', '01MBTZBBJP4BWM6KCHCF8GQRSG', 'springtide:narrow', 'Queued', 0, 25, '2027-01-08 15:40:48.599+00', NULL, '2027-01-08 15:40:48.602536+00', 'vm-579-z8zwj55k', NULL, 0, NULL, NULL);
INSERT INTO apalis.jobs VALUES ('\x7b2267617465223a6e756c6c2c226e756d626572223a367d', '01MBTZBC2E0VB0YV28EGZH2EX8', 'springtide:narrow', 'Pending', 0, 25, '2027-01-08 15:40:49.102+00', NULL, NULL, NULL, NULL, 0, 'ready', NULL);
INSERT INTO apalis.jobs VALUES ('\x7b7d', '01MBTZBC2S8B6XKZWNRDSMGP8G', 'springtide:flaky', 'Pending', 1, 25, '2027-01-08 15:40:49.693+00', '{"Err": "still broken: a � in the works"}', NULL, NULL, '2027-01-08 15:40:49.141+00', 0, NULL, '"failed"=>"1"');
INSERT INTO apalis.workers VALUES ('vm-438-0wcjapgt', 'springtide', 'springtide', '', '2027-01-08 15:40:36.496+00', '2027-01-08 15:40:32.496+00');
INSERT INTO apalis.workers VALUES ('vm-579-z8zwj55k', 'springtide', 'springtide', '', '2027-01-08 15:40:48.604+00', '2027-01-08 15:40:36.595+00');
INSERT INTO public.shedlock VALUES ('run_once', '2027-01-08 15:40:32.666', '2027-01-08 15:40:32.656', 'vm-438-0wcjapgt/4');
INSERT INTO public.shedlock VALUES ('run_all', '2027-01-08 15:40:32.674', '2027-01-08 15:40:32.662', 'vm-438-0wcjapgt/5');
INSERT INTO public.shedlock VALUES ('skip', '2027-01-08 15:40:32.683', '2027-01-08 15:40:32.671', 'vm-438-0wcjapgt/6');
INSERT INTO public.shedlock VALUES ('no_rerun', '2027-01-08 15:40:44.644', '2027-01-08 15:40:32.65', 'vm-438-0wcjapgt/3');
INSERT INTO public.shedlock VALUES ('by_rate', '2027-01-08 15:40:35.338', '2027-01-08 15:40:35.331', 'vm-438-0wcjapgt/21');
INSERT INTO public.shedlock VALUES ('rerun', '2027-01-08 15:40:58.615', '2027-01-08 15:40:44.615', 'vm-579-z8zwj55k/1');
INSERT INTO public.springtide_format VALUES (1);
INSERT INTO public.springtide_jobs VALUES ('by_cron', 0, '', 1799422832516, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('by_delay', 0, 'delay 200ms after 86400000000ms', 1799422832545, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('slow', 0, 'rate 200ms after 86400000000ms', 1799422832550, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('run_once', 2, 'rate 3600000ms after 0ms', 1799422832575, 0, NULL, 1799422832575, 1799422832665, 1799422832665, 'vm-438-0wcjapgt/4', 1799422832596, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('run_all', 2, 'rate 3600000ms after 0ms', 1799422832582, 0, NULL, 1799422832582, 1799422832671, 1799422832671, 'vm-438-0wcjapgt/5', 1799422832596, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('skip', 2, 'rate 3600000ms after 0ms', 1799422832585, 0, NULL, 1799422832585, 1799422832681, 1799422832681, 'vm-438-0wcjapgt/6', 1799422832596, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('by_rate', 31, 'rate 200ms after 0ms', 1799422832526, 1, 1799422835525, 1799422835326, 1799422835338, 1799422835338, 'vm-438-0wcjapgt/21', 1799422835330, NULL, 0);
INSERT INTO public.springtide_jobs VALUES ('rerun', 2, 'once after 0ms', 1799422832561, 0, NULL, NULL, NULL, NULL, 'vm-579-z8zwj55k/1', 1799422844613, 1799422832561, 1);
INSERT INTO public.springtide_jobs VALUES ('no_rerun', 2, 'once after 0ms', 1799422832574, 0, NULL, NULL, 1799422844648, NULL, 'vm-438-0wcjapgt/3', 1799422832596, NULL, 0);
ALTER TABLE ONLY apalis.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY apalis.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.shedlock
    ADD CONSTRAINT shedlock_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.springtide_jobs
    ADD CONSTRAINT springtide_jobs_pkey PRIMARY KEY (name);
CREATE INDEX idx_apalis_jobs_fetch_partial ON apalis.jobs USING btree (job_type, priority DESC, run_at) WHERE ((status = 'Pending'::text) OR ((status = 'Failed'::text) AND (attempts < max_attempts)));
CREATE INDEX idx_apalis_workers_last_seen ON apalis.workers USING btree (last_seen);
CREATE INDEX idx_apalis_workers_worker_type ON apalis.workers USING btree (worker_type);
CREATE UNIQUE INDEX idx_jobs_idempotency_key ON apalis.jobs USING btree (job_type, idempotency_key);
CREATE INDEX lsidx ON apalis.workers USING btree (last_seen);
CREATE INDEX springtide_by_status ON apalis.jobs USING btree (status, run_at);
CREATE UNIQUE INDEX unique_worker_id ON apalis.workers USING btree (id);
CREATE INDEX wtidx ON apalis.workers USING btree (worker_type);
ALTER TABLE ONLY apalis.jobs
    ADD CONSTRAINT fk_worker_lock_by FOREIGN KEY (lock_by) REFERENCES apalis.workers(id);

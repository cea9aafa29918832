-- Written by Springtide 0.1.0 (commit 2d8a4a0), whose replica was then killed. Dumped with
-- sqlite3's .dump, without the rows of springtide_engine_migrations.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE springtide_engine_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
CREATE TABLE Workers (
    id TEXT NOT NULL UNIQUE,
    worker_type TEXT NOT NULL,
    storage_name TEXT NOT NULL,
    layers TEXT,
    last_seen INTEGER NOT NULL DEFAULT (strftime('%s', 'now'))
, started_at INTEGER);
INSERT INTO Workers VALUES('vm-439-bfezrz14','springtide','springtide','',1799422836,1799422832);
INSERT INTO Workers VALUES('vm-605-zt1fbfns','springtide','springtide','',1799422849,1799422837);
CREATE TABLE Jobs (
    job BLOB NOT NULL,
    id TEXT NOT NULL UNIQUE,
    job_type TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'Pending',
    attempts INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL DEFAULT 25,
    run_at INTEGER NOT NULL DEFAULT (strftime('%s', 'now')),
    last_result TEXT,
    lock_at INTEGER,
    lock_by TEXT,
    done_at INTEGER,
    priority INTEGER NOT NULL DEFAULT 0,
    metadata TEXT, idempotency_key TEXT,
    PRIMARY KEY(id),
    FOREIGN KEY(lock_by) REFERENCES Workers(id)
);
INSERT INTO Jobs VALUES(X'7b2274657874223a226772c3b6c39f6520e282ac205c22715c22205c7530303030222c2274696d6573223a327d','01MBTZAVHKFQ5JGB4CBWPYNFSQ','springtide:echo','Done',1,25,1799422832,'{"Ok":"\"größe € \\\"q\\\" \\u0000größe € \\\"q\\\" \\u0000\""}',1799422832,'vm-439-bfezrz14',1799422832,0,NULL,'succeeded €');
INSERT INTO Jobs VALUES(X'7b2276616c7565223a302e307d','01MBTZAVK17W935CM9G0W6NSY0','springtide:invert','Done',1,25,1799422832,'{"Err":"its result could not be read back from JSON: invalid type: null, expected f64 at line 1 column 4"}',1799422832,'vm-439-bfezrz14',1799422832,0,NULL,NULL);
INSERT INTO Jobs VALUES(X'7b7d','01MBTZAVKZP3GXN617C97R1AWH','springtide:flaky','Killed',3,25,1799422837,'{"Err":"still broken: a � in the works"}',NULL,NULL,1799422836,0,'{"failed":"3"}','dead');
INSERT INTO Jobs VALUES(X'7b2267617465223a6e756c6c2c226e756d626572223a337d','01MBTZAZA80DHBVW21CDKDYTZY','springtide:wide','Pending',0,25,4953022837,NULL,NULL,NULL,NULL,0,NULL,'delayed');
INSERT INTO Jobs VALUES(X'7b2267617465223a22676f222c226e756d626572223a347d','01MBTZAZAEWCY0Q74BDDEM27XW','springtide:narrow','Queued',1,25,1799422836,'{"Err": "Re-enqueued due to worker heartbeat timeout."}',1799422845,'vm-605-zt1fbfns',NULL,0,NULL,NULL);
INSERT INTO Jobs VALUES(X'7b2267617465223a22676f222c226e756d626572223a357d','01MBTZBC1Y5FDN1FBH0HWX2TQT','springtide:narrow','Queued',0,25,1799422849,NULL,1799422849,'vm-605-zt1fbfns',NULL,0,NULL,NULL);
INSERT INTO Jobs VALUES(X'7b2267617465223a6e756c6c2c226e756d626572223a367d','01MBTZBCJJMX1G0RSGT6KWG9XM','springtide:narrow','Pending',0,25,1799422849,NULL,NULL,NULL,NULL,0,NULL,'ready');
INSERT INTO Jobs VALUES(X'7b7d','01MBTZBCJRNH97J52MPPWP3X0P','springtide:flaky','Pending',1,25,1799422851,'{"Err":"still broken: a � in the works"}',NULL,NULL,1799422849,0,'{"failed":"1"}',NULL);
CREATE TABLE springtide_format (version BIGINT NOT NULL);
INSERT INTO springtide_format VALUES(1);
CREATE TABLE springtide_jobs (
         name VARCHAR(64) NOT NULL PRIMARY KEY,
         version BIGINT NOT NULL DEFAULT 0,
         schedule TEXT NOT NULL,
         first_seen BIGINT NOT NULL,
         paused BIGINT NOT NULL DEFAULT 0,
         not_before BIGINT,
         last_planned BIGINT,
         last_finished BIGINT,
         last_success BIGINT,
         holder TEXT,
         claimed_as_of BIGINT,
         unfinished BIGINT,
         reruns BIGINT NOT NULL DEFAULT 0
     );
INSERT INTO springtide_jobs VALUES('by_cron',0,'',1799422832195,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO springtide_jobs VALUES('by_rate',41,'rate 200ms after 0ms',1799422832225,1,1799422836040,1799422836025,1799422836038,1799422836038,'vm-439-bfezrz14/25',1799422836028,NULL,0);
INSERT INTO springtide_jobs VALUES('by_delay',0,'delay 200ms after 86400000000ms',1799422832232,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO springtide_jobs VALUES('slow',0,'rate 200ms after 86400000000ms',1799422832243,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO springtide_jobs VALUES('rerun',2,'once after 0ms',1799422832251,0,NULL,NULL,NULL,NULL,'vm-605-zt1fbfns/1',1799422846286,1799422832251,1);
INSERT INTO springtide_jobs VALUES('no_rerun',2,'once after 0ms',1799422832255,0,NULL,NULL,1799422846292,NULL,'vm-439-bfezrz14/3',1799422832275,NULL,0);
INSERT INTO springtide_jobs VALUES('run_once',2,'rate 3600000ms after 0ms',1799422832260,0,NULL,1799422832260,1799422832301,1799422832301,'vm-439-bfezrz14/4',1799422832275,NULL,0);
INSERT INTO springtide_jobs VALUES('run_all',2,'rate 3600000ms after 0ms',1799422832270,0,NULL,1799422832270,1799422832306,1799422832306,'vm-439-bfezrz14/5',1799422832275,NULL,0);
INSERT INTO springtide_jobs VALUES('skip',2,'rate 3600000ms after 0ms',1799422832273,0,NULL,1799422832273,1799422832310,1799422832310,'vm-439-bfezrz14/6',1799422832275,NULL,0);
CREATE TABLE shedlock (
         name VARCHAR(64) NOT NULL PRIMARY KEY,
         lock_until BIGINT NOT NULL,
         locked_at BIGINT NOT NULL,
         locked_by VARCHAR(255) NOT NULL
     );
INSERT INTO shedlock VALUES('by_rate',1799422836038,1799422836033,'vm-439-bfezrz14/25');
INSERT INTO shedlock VALUES('rerun',1799422858289,1799422846288,'vm-605-zt1fbfns/1');
INSERT INTO shedlock VALUES('no_rerun',1799422846288,1799422832291,'vm-439-bfezrz14/3');
INSERT INTO shedlock VALUES('run_once',1799422832302,1799422832295,'vm-439-bfezrz14/4');
INSERT INTO shedlock VALUES('run_all',1799422832307,1799422832299,'vm-439-bfezrz14/5');
INSERT INTO shedlock VALUES('skip',1799422832310,1799422832303,'vm-439-bfezrz14/6');
CREATE INDEX Idx ON Workers(id);
CREATE INDEX WTIdx ON Workers(worker_type);
CREATE INDEX LSIdx ON Workers(last_seen);
CREATE INDEX idx_jobs_job_type_status_run_at ON Jobs(job_type, status, run_at);
CREATE INDEX idx_jobs_status_run_at ON Jobs(status, run_at);
CREATE INDEX idx_jobs_running ON Jobs(run_at)
WHERE
    status = 'Running';
CREATE UNIQUE INDEX idx_jobs_idempotency_key ON Jobs(job_type, idempotency_key);
CREATE INDEX idx_jobs_pending ON Jobs (job_type, priority DESC, run_at ASC, id ASC)
WHERE
    status = 'Pending'
    AND lock_by IS NULL;
CREATE INDEX idx_jobs_failed ON Jobs (job_type, priority DESC, run_at ASC, id ASC)
WHERE
    status = 'Failed'
    AND attempts < max_attempts;
COMMIT;

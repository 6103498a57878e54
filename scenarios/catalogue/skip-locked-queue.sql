# A job queue with SKIP LOCKED: no job runs twice, and no worker waits.
#
# A worker locks the first free job and passes over those that others hold. Take away
# FOR UPDATE SKIP LOCKED, and two workers can claim the same job.
-- about: violation no_job_runs_twice
CREATE TABLE jobs (id int PRIMARY KEY, runs int NOT NULL);
INSERT INTO jobs VALUES (1, 0), (2, 0);
---
worker: CLIENTS 2;
worker: BEGIN;
worker: SELECT id FROM jobs WHERE runs = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED; -- into job
worker: UPDATE jobs SET runs = runs + 1 WHERE id = :job; -- if :job IS NOT NULL
worker: COMMIT;
---
SELECT max(runs) <= 1 FROM jobs; -- invariant no_job_runs_twice

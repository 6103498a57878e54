# Two workers pick the oldest job, and then mark it as theirs.
-- engine: postgres, mysql, mariadb
-- isolation: read-committed
CREATE TABLE jobs (id int PRIMARY KEY, state varchar(10) NOT NULL, worker int);
INSERT INTO jobs VALUES (1, 'ready', NULL), (2, 'ready', NULL);
---
w: CLIENTS 2;
w: SELECT jobs.id FROM jobs WHERE jobs.state = 'ready' ORDER BY jobs.id ASC LIMIT 1; -- into job
w: UPDATE jobs SET state = 'running', worker = :client WHERE jobs.id = :job;         -- if :job IS NOT NULL
---
SELECT :w1.job <> :w2.job OR :w1.job IS NULL OR :w2.job IS NULL; -- invariant one_worker_each

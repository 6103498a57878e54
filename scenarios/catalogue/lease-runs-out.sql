# A lease that runs out: two workers each believe that the job is theirs.
#
# A worker takes the job for thirty seconds, and marks it done when it has finished. If it stalls
# for longer, another takes the job over, and the first still reports. No isolation level helps.
# The cure is to finish only `WHERE holder = :client`, so that a worker who lost the lease finds out.
-- about: violation reported_once
CREATE TABLE jobs (id int PRIMARY KEY, holder int, held_until timestamp(6) NULL, reports int NOT NULL);
INSERT INTO jobs VALUES (1, NULL, NULL, 0);
---
worker: CLIENTS 2;
worker: UPDATE jobs SET holder = :client, held_until = now() + INTERVAL '30' SECOND
        WHERE id = 1 AND reports = 0 AND (held_until IS NULL OR held_until < now()); -- affected taken
worker: UPDATE jobs SET reports = reports + 1 WHERE id = 1; -- if :taken = 1
---
SELECT reports <= 1 FROM jobs; -- invariant reported_once

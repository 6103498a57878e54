# The waiter whose deadlock_timeout runs out first is the victim, though it did not close the cycle.

setup    { CREATE TABLE pair (id int PRIMARY KEY, n int); INSERT INTO pair VALUES (1, 0), (2, 0); }
teardown { DROP TABLE pair; }

session hasty
setup   { BEGIN; SET deadlock_timeout = '500ms'; }
step h1 { UPDATE pair SET n = 1 WHERE id = 1; }
step h2 { UPDATE pair SET n = 1 WHERE id = 2; }
step hc { COMMIT; }

session patient
setup   { BEGIN; SET deadlock_timeout = '1min'; }
step p2 { UPDATE pair SET n = 2 WHERE id = 2; }
step p1 { UPDATE pair SET n = 2 WHERE id = 1; }
step pc { COMMIT; }
teardown { SELECT * FROM pair ORDER BY id; }

permutation h1 p2 h2 p1(h2) hc pc
permutation h1 p2 p1 h2 hc pc
permutation h1(*) hc p1 pc

# A worker asks for a batch of two mails, and under one plan takes them all.
#
# LIMIT bounds one run of the subquery, and PostgreSQL may run it again for each row of the outer
# table. Each run passes over the rows that the statement has already changed, and so finds new ones.
# `greedy-claim-cured` shows the cure.
-- about: violation batch_of_two
CREATE TABLE mails (id int PRIMARY KEY, sender int);
INSERT INTO mails VALUES (1, NULL), (2, NULL), (3, NULL), (4, NULL);
---
worker: UPDATE mails SET sender = 1
        WHERE id IN (SELECT id FROM mails WHERE sender IS NULL ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED);
---
SELECT count(sender) <= 2 FROM mails; -- invariant batch_of_two

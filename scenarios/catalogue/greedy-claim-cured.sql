# A worker asks for a batch of two mails, and gets two under every plan.
#
# A WITH query that locks rows is never folded into the statement, so it runs once and its LIMIT holds.
# `greedy-claim` shows the same claim as a subquery.
-- about: violation batch_of_two
CREATE TABLE mails (id int PRIMARY KEY, sender int);
INSERT INTO mails VALUES (1, NULL), (2, NULL), (3, NULL), (4, NULL);
---
worker: WITH batch AS (SELECT id FROM mails WHERE sender IS NULL ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED)
        UPDATE mails SET sender = 1 FROM batch WHERE mails.id = batch.id;
---
SELECT count(sender) <= 2 FROM mails; -- invariant batch_of_two

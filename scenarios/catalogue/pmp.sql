# Phantom (predicate-many-preceders): the same search finds a new row the second time.
#
# No row that t1 read has changed, so locking those rows would not help. It takes one snapshot for
# the whole transaction, or a lock on the range that was searched.
-- about: G-single
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: SELECT id FROM accounts WHERE balance > 250;
t2: INSERT INTO accounts VALUES (3, 300);
t2: COMMIT;
t1: SELECT id FROM accounts WHERE balance > 250;
t1: COMMIT;

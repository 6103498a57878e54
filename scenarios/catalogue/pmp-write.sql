# A phantom in a write: DELETE matches other rows than the SELECT before it did.
#
# t2 finds account 2 and deletes by the same condition, while t1 raises every balance. MySQL's
# repeatable-read gives a snapshot to reads only. Its DELETE tests the newest rows, and removes
# account 1. PostgreSQL and MariaDB fail the DELETE at that level.
-- about: G-single
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: UPDATE accounts SET balance = balance + 100;
t2: SELECT id FROM accounts WHERE balance = 200;
t2: DELETE FROM accounts WHERE balance = 200;
t1: COMMIT;
t2: COMMIT;

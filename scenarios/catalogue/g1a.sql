# Aborted read: a transaction sees a write that is then rolled back.
#
# t2 may act on a balance that never existed. InnoDB allows it at read-uncommitted, where a read
# takes the newest version of a row. PostgreSQL runs that level as read-committed.
-- about: G1a
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: UPDATE accounts SET balance = 0 WHERE id = 1;
t2: SELECT balance FROM accounts WHERE id = 1;
t1: ROLLBACK;
t2: COMMIT;

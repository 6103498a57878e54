# Read skew through a write: the read is from before a transfer, and the DELETE from after it.
#
# In t1's snapshot account 2 holds 200. On MySQL at repeatable-read its DELETE looks past the
# snapshot, finds 250 and removes nothing.
-- about: G-single
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: SELECT balance FROM accounts WHERE id = 1;
t2: UPDATE accounts SET balance = balance - 50 WHERE id = 1;
t2: UPDATE accounts SET balance = balance + 50 WHERE id = 2;
t2: COMMIT;
t1: DELETE FROM accounts WHERE balance = 200;
t1: COMMIT;

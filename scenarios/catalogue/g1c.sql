# Circular information flow: each transaction sees the other's write.
#
# t1 reads what t2 wrote, so t2 came first; t2 reads what t1 wrote, so t1 came first. One of the
# two reads must be of uncommitted data, so read-committed is enough to prevent it.
-- about: G1c
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: UPDATE accounts SET balance = 111 WHERE id = 1;
t2: UPDATE accounts SET balance = 222 WHERE id = 2;
t1: SELECT balance FROM accounts WHERE id = 2;
t2: SELECT balance FROM accounts WHERE id = 1;
t1: COMMIT;
t2: COMMIT;

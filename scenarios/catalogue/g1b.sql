# Intermediate read: a transaction sees a value that its writer then replaces.
#
# t1 commits, but 150 was only a step on its way to 175. No serial order shows anyone the middle of
# a transaction. Reading only committed versions prevents it.
-- about: G1b
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: UPDATE accounts SET balance = 150 WHERE id = 1;
t2: SELECT balance FROM accounts WHERE id = 1;
t1: UPDATE accounts SET balance = 175 WHERE id = 1;
t1: COMMIT;
t2: COMMIT;

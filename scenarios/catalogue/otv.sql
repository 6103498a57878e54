# Observed transaction vanishes: a reader sees part of one writer and part of the next.
#
# t1 and t2 each set both balances. If t3 sees t2's value in one row and an older one in the other,
# t2 has happened and then has not. A snapshot for each statement prevents it.
-- about: G-single
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t3: BEGIN;
t1: UPDATE accounts SET balance = 111 WHERE id = 1;
t1: UPDATE accounts SET balance = 111 WHERE id = 2;
t1: COMMIT;
t2: UPDATE accounts SET balance = 222 WHERE id = 1;
t3: SELECT id, balance FROM accounts ORDER BY id;
t2: UPDATE accounts SET balance = 222 WHERE id = 2;
t2: COMMIT;
t3: COMMIT;

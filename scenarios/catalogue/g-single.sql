# Read skew: a reader sees one row from before a transfer and another from after it.
#
# The balances always add up to 300, and t1 counts 350. Each value was committed when it was read.
# One snapshot for the whole transaction prevents it.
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
t1: SELECT balance FROM accounts WHERE id = 2;
t1: COMMIT;

# Write skew: two transactions read the same rows, and each changes a different one.
#
# Each sees 300 in the two accounts together, and withdraws 250. They write different rows, so
# neither waits and no snapshot objects. Only serializable prevents it: PostgreSQL fails one
# transaction with 40001, and InnoDB's read locks turn it into a deadlock.
-- about: G2-item
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: SELECT id, balance FROM accounts WHERE id IN (1, 2);
t2: SELECT id, balance FROM accounts WHERE id IN (1, 2);
t1: UPDATE accounts SET balance = balance - 250 WHERE id = 1;
t2: UPDATE accounts SET balance = balance - 250 WHERE id = 2;
t1: COMMIT;
t2: COMMIT;

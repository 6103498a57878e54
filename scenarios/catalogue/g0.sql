# Dirty write: two transactions overwrite each other's uncommitted rows.
#
# Each sets both balances. If t1's value survived in one row and t2's in the other, neither would
# have come first. Every engine prevents that at every level: a writer keeps its row locked until
# it ends, so the second writer waits.
-- about: G0
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: UPDATE accounts SET balance = 111 WHERE id = 1;
t2: UPDATE accounts SET balance = 222 WHERE id = 1;
t2: UPDATE accounts SET balance = 222 WHERE id = 2;
t1: UPDATE accounts SET balance = 111 WHERE id = 2;
t1: COMMIT;
t2: COMMIT;

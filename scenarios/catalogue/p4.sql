# Lost update: two transactions read a value, add to it and write it back.
#
# The second write is computed from a balance that is no longer there, and one deposit disappears.
# At repeatable-read, PostgreSQL and MariaDB fail the second writer; MySQL lets it through.
# FOR UPDATE on the read, or `balance = balance + 10`, keeps both deposits.
-- about: G-single
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: SELECT balance FROM accounts WHERE id = 1; -- into balance
t2: SELECT balance FROM accounts WHERE id = 1; -- into balance
t1: UPDATE accounts SET balance = :balance + 10 WHERE id = 1;
t2: UPDATE accounts SET balance = :balance + 20 WHERE id = 1;
t1: COMMIT;
t2: COMMIT;

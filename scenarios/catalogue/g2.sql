# Write skew on a predicate: each finds no such row, and inserts one.
#
# What each relies on is that a row is absent, and an absent row cannot be locked. Serializable
# guards the search itself: PostgreSQL with predicate locks, and InnoDB with gap locks.
-- about: G2
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO accounts VALUES (1, 100), (2, 200);
---
t1: BEGIN;
t2: BEGIN;
t1: SELECT id FROM accounts WHERE balance > 250;
t2: SELECT id FROM accounts WHERE balance > 250;
t1: INSERT INTO accounts VALUES (3, 300);
t2: INSERT INTO accounts VALUES (4, 400);
t1: COMMIT;
t2: COMMIT;

# Two transactions that share no row deadlock on the gap between two rows.
#
# Each locks a missing key before it inserts it. From repeatable-read up, InnoDB locks the gap where
# the key would be. Gap locks do not conflict with each other, but each stops the other's INSERT.
# PostgreSQL locks no gaps.
-- about: deadlock
CREATE TABLE seats (number int PRIMARY KEY, guest varchar(10) NOT NULL);
INSERT INTO seats VALUES (10, 'cy'), (20, 'di');
---
ana: BEGIN;
ben: BEGIN;
ana: SELECT guest FROM seats WHERE number = 13 FOR UPDATE;
ben: SELECT guest FROM seats WHERE number = 17 FOR UPDATE;
ana: INSERT INTO seats VALUES (13, 'ana');
ben: INSERT INTO seats VALUES (17, 'ben');
ana: COMMIT;
ben: COMMIT;

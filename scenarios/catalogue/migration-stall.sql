# Adding a column takes no time, and yet the site stops until a report has finished.
#
# ALTER TABLE needs the table to itself, so it waits for the report. Locks are granted in order, so
# every later reader waits behind it, though none conflicts with the report.
# `migration-stall-cured` shows the cure.
-- about: stall
CREATE TABLE users (id int PRIMARY KEY, name varchar(20) NOT NULL);
INSERT INTO users VALUES (1, 'Ada');
---
report: BEGIN;
report: SELECT count(*) FROM users;
deploy: ALTER TABLE users ADD COLUMN plan int;
web:    SELECT name FROM users WHERE id = 1;
report: COMMIT;

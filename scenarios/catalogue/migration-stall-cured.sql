# The migration gives up after a second, so nobody waits behind it for longer.
#
# A deploy then tries again later. Compare `migration-stall`.
-- about: stall
CREATE TABLE users (id int PRIMARY KEY, name varchar(20) NOT NULL);
INSERT INTO users VALUES (1, 'Ada');
---
report: BEGIN;
report: SELECT count(*) FROM users;
deploy: SET lock_timeout = '1s';
deploy: ALTER TABLE users ADD COLUMN plan int;
web:    SELECT name FROM users WHERE id = 1;
report: COMMIT;

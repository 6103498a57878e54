# Get or create: two requests look for a user, find none, and both create one.
#
# A transaction does not help below serializable, as there is no row to lock. Make `email` UNIQUE
# and the second INSERT fails, which the application can take to mean "read again".
-- about: violation one_user
CREATE TABLE users (id int PRIMARY KEY, email varchar(40) NOT NULL);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT id FROM users WHERE email = 'ada@example.com';  -- into id
t: INSERT INTO users VALUES (:client, 'ada@example.com'); -- if :id IS NULL
t: COMMIT;
---
SELECT count(*) <= 1 FROM users WHERE email = 'ada@example.com'; -- invariant one_user

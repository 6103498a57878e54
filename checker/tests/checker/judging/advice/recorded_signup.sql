# A recorded search that found nothing, and the INSERT after it.
-- engine: postgres, mariadb
CREATE TABLE member (id serial PRIMARY KEY, email varchar(50) NOT NULL);
---
t: CLIENTS 2;
t: SELECT 1 AS a FROM member WHERE member.email = 'ada@example.com' LIMIT 1;  -- diverge-unless no rows
t: INSERT INTO member (email) VALUES ('ada@example.com') RETURNING id; -- diverge-unless rows (*)

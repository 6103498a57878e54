# No row and no key stands for "a shift that overlaps", and there is no parent to lock.
-- engine: postgres, mysql, mariadb
-- isolation: read-committed
CREATE TABLE shifts (id int PRIMARY KEY, nurse varchar(10) NOT NULL, starts int NOT NULL, ends int NOT NULL);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT 1 AS a FROM shifts WHERE (shifts.nurse = 'ida' AND shifts.starts < 8 + :client AND shifts.ends > :client) LIMIT 1; -- into clash
t: INSERT INTO shifts VALUES (:client, 'ida', :client, 8 + :client); -- if :clash IS NULL
t: COMMIT;
---
SELECT count(*) = 1 FROM shifts; -- invariant no_overlap

# The next number is the greatest so far plus one.
-- engine: postgres, mysql, mariadb
CREATE TABLE invoices (id int PRIMARY KEY, tenant varchar(10) NOT NULL, seq int NOT NULL);
INSERT INTO invoices VALUES (9, 'acme', 1);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT MAX(invoices.seq) FROM invoices WHERE invoices.tenant = 'acme'; -- into last
t: INSERT INTO invoices (id, tenant, seq) VALUES (:client, 'acme', :last + 1);
t: COMMIT;
---
SELECT count(DISTINCT seq) = count(*) FROM invoices; -- invariant numbers_differ

# A count of children decides on another child. Only the name says who the parent is.
-- engine: postgres, mysql, mariadb
CREATE TABLE events (id int PRIMARY KEY, capacity int NOT NULL);
CREATE TABLE tickets (id int PRIMARY KEY, event_id int NOT NULL);
CREATE INDEX tickets_event ON tickets (event_id);
INSERT INTO events VALUES (1, 2);
INSERT INTO tickets VALUES (9, 1);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT COUNT(*) AS count_1 FROM tickets AS t0 WHERE t0.event_id = 1; -- into sold
t: INSERT INTO tickets (id, event_id) VALUES (:client, 1);              -- if :sold < 2
t: COMMIT;
---
SELECT count(*) <= 2 FROM tickets; -- invariant within_capacity

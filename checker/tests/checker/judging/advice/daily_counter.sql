# update_or_create of a counter: the first hit of a day inserts, and the others add.
-- engine: postgres, mysql, mariadb
-- isolation: read-committed
CREATE TABLE page_views (id int PRIMARY KEY, path varchar(50) NOT NULL, day date NOT NULL, hits int NOT NULL);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT page_views.id, page_views.hits FROM page_views WHERE page_views.path = '/' AND page_views.day = '2030-01-01' LIMIT 1; -- into id, hits
t: IF :id IS NULL THEN
t:   INSERT INTO page_views (id, path, day, hits) VALUES (:client, '/', '2030-01-01', 1);
t: ELSE
t:   UPDATE page_views SET hits = :hits + 1 WHERE page_views.id = :id;
t: END IF;
t: COMMIT;
---
SELECT count(*) = 1 AND sum(hits) = 2 FROM page_views; -- invariant counted

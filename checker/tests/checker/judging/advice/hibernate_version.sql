# The entity counts its versions, and nothing checks them. The text is worked out from two reads.
-- engine: postgres, mysql
CREATE TABLE page (id bigint PRIMARY KEY, body varchar(100) NOT NULL, version int NOT NULL);
CREATE TABLE revision (id bigint PRIMARY KEY, page_version int NOT NULL);
INSERT INTO page VALUES (1, 'a', 0);
---
t: CLIENTS 2;
t: BEGIN;
t: select p1_0.body,p1_0.version from page p1_0 where p1_0.id=1; -- into body, version
t: update page set body=concat(:body,'b'),version=:version+1 where id=1;
t: insert into revision (id,page_version) values (:client,:version+1);
t: COMMIT;

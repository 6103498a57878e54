# A relay that remembers the last id it sent can skip an event for ever.
#
# Ids are drawn when a row is inserted, and rows appear when they commit. The relay can see event 2
# while event 1 is uncommitted, and it never looks below 2 again. Sequences are outside
# transactions, so no isolation level helps.
-- about: violation no_event_skipped
CREATE TABLE outbox (id serial PRIMARY KEY, event varchar(10) NOT NULL);
---
slow:  BEGIN;
slow:  INSERT INTO outbox (event) VALUES ('paid');
fast:  INSERT INTO outbox (event) VALUES ('shipped');
relay: SELECT count(*), coalesce(max(id), 0) FROM outbox; -- into sent, last_id
slow:  COMMIT;
---
SELECT count(*) = :relay.sent FROM outbox WHERE id <= :relay.last_id; -- invariant no_event_skipped

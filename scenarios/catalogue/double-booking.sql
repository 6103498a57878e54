# Double booking: two guests each find the room free for overlapping nights.
#
# FOR UPDATE locks the rows that it finds, and here it finds none. Only InnoDB, from
# repeatable-read up, keeps a lock on all that it scanned, gaps too, so the second guest waits.
-- about: violation no_overlap
CREATE TABLE bookings (id int PRIMARY KEY, room int NOT NULL, arrives int NOT NULL, leaves int NOT NULL);
INSERT INTO bookings VALUES (1, 7, 1, 3);
---
ana: BEGIN;
ben: BEGIN;
ana: SELECT id FROM bookings WHERE room = 7 AND arrives < 14 AND leaves > 10 FOR UPDATE; -- into clash
ben: SELECT id FROM bookings WHERE room = 7 AND arrives < 16 AND leaves > 12 FOR UPDATE; -- into clash
ana: INSERT INTO bookings VALUES (2, 7, 10, 14); -- if :clash IS NULL
ben: INSERT INTO bookings VALUES (3, 7, 12, 16); -- if :clash IS NULL
ana: COMMIT;
ben: COMMIT;
---
SELECT count(*) = 0
FROM bookings a JOIN bookings b ON a.room = b.room AND a.id < b.id
WHERE a.arrives < b.leaves AND b.arrives < a.leaves; -- invariant no_overlap

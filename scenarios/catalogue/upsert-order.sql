# Two batch upserts list the same keys in opposite orders, and deadlock.
#
# Each is one statement, but it locks its rows one at a time. No order of whole statements shows
# this, so a test that takes turns never finds it. Sorting each batch by key avoids it.
-- about: deadlock
CREATE TABLE views (page int PRIMARY KEY, hits int NOT NULL);
INSERT INTO views VALUES (1, 0), (2, 0);
---
t1: INSERT INTO views VALUES (1, 1), (2, 1) ON CONFLICT (page) DO UPDATE SET hits = views.hits + 1;
t2: INSERT INTO views VALUES (2, 1), (1, 1) ON CONFLICT (page) DO UPDATE SET hits = views.hits + 1;

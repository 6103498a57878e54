# A batch of two, by a subquery that some plans run again for each row.
-- engine: postgres
CREATE TABLE "oban_jobs" ("id" bigint PRIMARY KEY, "state" text NOT NULL, "attempt" int NOT NULL);
INSERT INTO "oban_jobs" VALUES (1, 'available', 0), (2, 'available', 0), (3, 'available', 0), (4, 'available', 0);
---
w: UPDATE "oban_jobs" AS o0 SET "state" = 'executing', "attempt" = o0."attempt" + 1
   WHERE (o0."id" IN (SELECT so0."id" FROM "oban_jobs" AS so0 WHERE (so0."state" = 'available') ORDER BY so0."id" LIMIT 2 FOR UPDATE SKIP LOCKED))
   RETURNING o0."id"; -- affected n
---
SELECT :w.n <= 2; -- invariant within_demand

# A new foreign key waits for a long writer, and holds up the others.
-- engine: postgres
CREATE TABLE "teams" ("id" bigint PRIMARY KEY);
CREATE TABLE "players" ("id" bigint PRIMARY KEY, "team_id" bigint, "score" int);
INSERT INTO "teams" VALUES (1);
INSERT INTO "players" VALUES (1, 1, 0);
---
batch:  BEGIN;
batch:  UPDATE "players" SET "score" = 1 WHERE "id" = 1;
deploy: ALTER TABLE "players" ADD CONSTRAINT "fk_team" FOREIGN KEY ("team_id") REFERENCES "teams" ("id");
web:    INSERT INTO "players" VALUES (2, 1, 0);
batch:  COMMIT;

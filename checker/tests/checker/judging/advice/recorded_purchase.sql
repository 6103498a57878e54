# As a recording has it: the application's arithmetic and its test are gone, and only values are left.
-- engine: postgres
CREATE TABLE "item" ("id" bigint PRIMARY KEY, "name" text NOT NULL, "listed" boolean NOT NULL, "price" numeric(8, 2) NOT NULL, "stock" int NOT NULL);
INSERT INTO "item" VALUES (1, 'Lamp', true, 19.90, 5);
---
t: CLIENTS 2;
t: SELECT "item"."id", "item"."name", "item"."listed", "item"."price", "item"."stock" FROM "item" WHERE "item"."id" = 1 LIMIT 21; -- diverge-unless rows (1, 'Lamp', 't', 19.90, 5)
t: BEGIN;
t: UPDATE "item" SET "name" = 'Lamp', "listed" = true, "price" = '19.9'::numeric, "stock" = 3 WHERE "item"."id" = 1; -- diverge-unless affected 1
t: COMMIT;

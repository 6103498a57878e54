# A migration in a transaction builds an index, and writers queue behind it.
-- engine: postgres
CREATE TABLE "orders" ("id" bigint PRIMARY KEY, "placed_on" date);
INSERT INTO "orders" VALUES (1, NULL);
---
batch:  BEGIN;
batch:  UPDATE "orders" SET "placed_on" = '2030-01-01' WHERE "id" = 1;
deploy: BEGIN;
deploy: CREATE INDEX "index_orders_on_placed_on" ON "orders" ("placed_on");
deploy: COMMIT;
web:    INSERT INTO "orders" VALUES (2, NULL);
batch:  COMMIT;

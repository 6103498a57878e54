# save() writes every column back, after a test of the stock that may be stale.
-- engine: postgres
CREATE TABLE "shop_product" ("id" bigint PRIMARY KEY, "title" varchar(50) NOT NULL, "price" numeric(8, 2) NOT NULL, "stock" integer NOT NULL);
CREATE TABLE "shop_order" ("id" bigserial PRIMARY KEY, "product_id" bigint NOT NULL REFERENCES "shop_product" DEFERRABLE INITIALLY DEFERRED, "paid" numeric(8, 2) NOT NULL);
INSERT INTO "shop_product" VALUES (1, 'Lamp', 19.90, 1);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT "shop_product"."id", "shop_product"."title", "shop_product"."price", "shop_product"."stock"
   FROM "shop_product" WHERE "shop_product"."id" = 1 LIMIT 21; -- into id, title, price, stock
# The view answers "sold out" otherwise.
t: IF :stock >= 1 THEN
t:   INSERT INTO "shop_order" ("product_id", "paid") VALUES (1, :price) RETURNING "shop_order"."id";
t:   UPDATE "shop_product" SET "title" = :title, "price" = :price, "stock" = :stock - 1 WHERE "shop_product"."id" = :id;
t: END IF;
t: COMMIT;
---
SELECT count(*) <= 1 FROM "shop_order"; -- invariant sold_once

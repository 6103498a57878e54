# with_lock on the account, after a child row has taken FOR KEY SHARE on it.
-- engine: postgres
CREATE TABLE "accounts" ("id" bigserial PRIMARY KEY, "seats" int NOT NULL);
CREATE TABLE "memberships" ("id" bigserial PRIMARY KEY, "account_id" bigint NOT NULL REFERENCES "accounts");
INSERT INTO "accounts" VALUES (1, 0);
---
t: CLIENTS 2;
t: BEGIN;
t: INSERT INTO "memberships" ("account_id") VALUES (1) RETURNING "id"; -- into membership
t: SELECT "accounts".* FROM "accounts" WHERE "accounts"."id" = 1 LIMIT 1 FOR UPDATE; -- into id, seats
t: SELECT COUNT(*) FROM "memberships" WHERE "memberships"."account_id" = :id; -- into n
t: UPDATE "accounts" SET "seats" = :n WHERE "accounts"."id" = :id;
t: COMMIT;

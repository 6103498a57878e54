# validates :email, uniqueness: { case_sensitive: false }, with no index behind it.
-- engine: postgres
CREATE TABLE "users" ("id" bigserial PRIMARY KEY, "email" varchar NOT NULL, "deleted_at" timestamp);
CREATE TABLE "profiles" ("id" bigserial PRIMARY KEY, "user_id" bigint NOT NULL);
---
t: CLIENTS 2;
t: CHOOSE email IN ('ada@example.com', 'Ada@example.com');
t: BEGIN;
t: SELECT 1 AS one FROM "users" WHERE LOWER("users"."email") = LOWER(:email) AND "users"."deleted_at" IS NULL LIMIT 1; -- into taken
t: ROLLBACK; -- if :taken IS NOT NULL
t: INSERT INTO "users" ("email") VALUES (:email) RETURNING "id"; -- into id
t: INSERT INTO "profiles" ("user_id") VALUES (:id) RETURNING "id";
t: COMMIT;

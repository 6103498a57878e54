# The version is tested by a SELECT, and the UPDATE then goes by the key alone.
-- engine: postgres
CREATE TABLE "Doc" ("id" integer PRIMARY KEY, "editor" integer, "version" integer NOT NULL);
INSERT INTO "Doc" VALUES (1, NULL, 0);
---
t: CLIENTS 2;
t: BEGIN;
t: SELECT "public"."Doc"."id" FROM "public"."Doc" WHERE ("public"."Doc"."id" = 1 AND "public"."Doc"."version" = 0) OFFSET 0; -- into id
t: UPDATE "public"."Doc" SET "editor" = :client, "version" = ("public"."Doc"."version" + 1) WHERE "public"."Doc"."id" IN (:id);
t: COMMIT;
---
SELECT "version" = 1 FROM "Doc"; -- invariant one_editor

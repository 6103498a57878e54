# A trigger counts a post's comments anew after each one is added, and still gets it wrong.
#
# A trigger runs in its writer's transaction, so it cannot see another writer's comment. On PostgreSQL
# its UPDATE waits for the post and then stores the count that it made before the wait. On InnoDB the
# count may lock the comments, and so deadlock. `comments = comments + 1` is right everywhere.
-- about: violation counted
CREATE TABLE posts (id int PRIMARY KEY, comments int NOT NULL);
CREATE TABLE comments (id int PRIMARY KEY, post int NOT NULL);
INSERT INTO posts VALUES (1, 0);
CREATE FUNCTION recount() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE posts SET comments = (SELECT count(*) FROM comments WHERE post = NEW.post) WHERE id = NEW.post;
  RETURN NULL;
END $$;
CREATE TRIGGER recount AFTER INSERT ON comments FOR EACH ROW EXECUTE FUNCTION recount();
---
t: CLIENTS 2;
t: BEGIN;
t: INSERT INTO comments VALUES (:client, 1);
t: COMMIT;
---
SELECT comments = (SELECT count(*) FROM comments) FROM posts; -- invariant counted

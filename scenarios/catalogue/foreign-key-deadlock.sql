# Each adds a comment and then counts it on the post: a deadlock on a lock that no statement names.
#
# The foreign-key check takes a shared lock on the post. On InnoDB each UPDATE then waits for the
# other's shared lock. PostgreSQL's FOR KEY SHARE guards only the key, and lets the UPDATE pass.
# Updating the post first avoids it.
-- about: deadlock
CREATE TABLE posts (id int PRIMARY KEY, comments int NOT NULL);
CREATE TABLE comments (id int PRIMARY KEY, post int NOT NULL, FOREIGN KEY (post) REFERENCES posts (id));
INSERT INTO posts VALUES (1, 0);
---
t: CLIENTS 2;
t: BEGIN;
t: INSERT INTO comments VALUES (:client, 1);
t: UPDATE posts SET comments = comments + 1 WHERE id = 1;
t: COMMIT;

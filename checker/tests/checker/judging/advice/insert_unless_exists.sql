# One statement, and still two clients can both find nothing.
-- engine: postgres
CREATE TABLE follows (follower int NOT NULL, followed int NOT NULL);
---
t: CLIENTS 2;
t: INSERT INTO follows (follower, followed) SELECT 1, 2 WHERE NOT EXISTS (SELECT 1 FROM follows f WHERE f.follower = 1 AND f.followed = 2);

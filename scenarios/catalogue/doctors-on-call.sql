# Two doctors each count two on call, and both leave.
#
# Either transaction alone keeps the rule. Together they are a write skew, which snapshot isolation
# allows. Serializable prevents it, at the price of an error that the loser must retry.
-- about: G2-item
CREATE TABLE doctors (name varchar(10) PRIMARY KEY, on_call int NOT NULL);
INSERT INTO doctors VALUES ('alice', 1), ('bob', 1);
---
alice: BEGIN;
bob:   BEGIN;
alice: SELECT count(*) FROM doctors WHERE on_call = 1;      -- into n
bob:   SELECT count(*) FROM doctors WHERE on_call = 1;      -- into n
alice: UPDATE doctors SET on_call = 0 WHERE name = 'alice'; -- if :n > 1
bob:   UPDATE doctors SET on_call = 0 WHERE name = 'bob';   -- if :n > 1
alice: COMMIT;
bob:   COMMIT;
---
SELECT count(*) > 0 FROM doctors WHERE on_call = 1; -- invariant someone_on_call

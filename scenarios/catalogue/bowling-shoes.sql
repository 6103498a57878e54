# Two bowlers reach for the last pair of shoes. Can each end up with one shoe?
#
# That would be a dirty write. Whoever takes the left shoe holds its lock to the end, so the other
# waits, and then takes both or fails.
-- about: G0
CREATE TABLE shoes (side varchar(5) PRIMARY KEY, bowler varchar(10));
INSERT INTO shoes VALUES ('left', NULL), ('right', NULL);
---
ana: BEGIN;
ben: BEGIN;
ana: UPDATE shoes SET bowler = 'ana' WHERE side = 'left';
ben: UPDATE shoes SET bowler = 'ben' WHERE side = 'left';
ben: UPDATE shoes SET bowler = 'ben' WHERE side = 'right';
ana: UPDATE shoes SET bowler = 'ana' WHERE side = 'right';
ana: COMMIT;
ben: COMMIT;
---
SELECT min(bowler) = max(bowler) FROM shoes; -- invariant one_bowler_has_the_pair

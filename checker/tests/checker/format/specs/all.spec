# With no permutation listed, each one is run.

setup    { CREATE TABLE flags (id int); }
teardown { DROP TABLE flags; }

session writer
step raise { INSERT INTO flags VALUES (1); }
step lower { DELETE FROM flags; }

session reader
step look { SELECT id FROM flags; }

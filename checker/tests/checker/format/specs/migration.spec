setup
{
  CREATE TABLE t (id int PRIMARY KEY);
  CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN RAISE NOTICE 'adding %', NEW; RETURN NEW; END $$;
}
teardown { DROP TABLE t; DROP FUNCTION tell; }

session m
step widen  { BEGIN; ALTER TABLE t ADD COLUMN v int DEFAULT 7; SELECT * FROM t; }
step watch  { CREATE TRIGGER tell BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell(); }
step keep   { COMMIT; }
step undo   { ROLLBACK; }

session a
step add    { INSERT INTO t VALUES (1) RETURNING *; }

permutation widen watch add keep
permutation watch widen add undo

CREATE TABLE loose (x int, y int[]);
INSERT INTO loose VALUES (NULL, NULL), (1, '{1,2}');
CREATE FUNCTION members(wanted int) RETURNS SETOF a LANGUAGE sql STABLE AS 'SELECT * FROM a WHERE team = wanted';
CREATE FUNCTION numbers(last int) RETURNS TABLE (i int) LANGUAGE sql AS 'SELECT generate_series(1, last)';
CREATE FUNCTION bump(wanted int) RETURNS SETOF int LANGUAGE sql AS 'UPDATE b SET qty = qty + 1 WHERE id = wanted RETURNING qty';
CREATE FUNCTION pair(x int, OUT low int, OUT high int) LANGUAGE sql AS 'SELECT x - 1, x + 1';
CREATE FUNCTION team_of(member a) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN member.team; END';
CREATE VIEW front AS SELECT b.id, qty, n FROM b LEFT JOIN a ON a.id = b.a_id;
CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP = 'DELETE' THEN DELETE FROM b WHERE id = OLD.id; RETURN OLD; END IF;
  IF NEW.qty > 100 THEN RETURN NULL; END IF;
  IF TG_OP = 'INSERT' THEN INSERT INTO b (id, qty) VALUES (NEW.id, NEW.qty);
  ELSE UPDATE b SET qty = NEW.qty WHERE id = OLD.id; END IF;
  NEW.n := 0;
  RETURN NEW;
END $$;
CREATE TRIGGER pass_on INSTEAD OF INSERT OR UPDATE OR DELETE ON front FOR EACH ROW EXECUTE FUNCTION pass_on();
CREATE FUNCTION count_new() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE b SET qty = (SELECT sum(added.id) FROM added) WHERE id = 1; RETURN NULL; END $$;
CREATE TRIGGER count_new AFTER INSERT ON tree REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION count_new();

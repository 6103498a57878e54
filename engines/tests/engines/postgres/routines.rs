//! Functions and triggers: what their statements see, when they fire, and what they lock.

use simdb_models::target::Level::{ReadCommitted, RepeatableRead};

use super::{CAPPED, ITEMS, check};

const READERS: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
    CREATE FUNCTION fresh(int) RETURNS int VOLATILE LANGUAGE sql AS 'SELECT v FROM t WHERE id = $1';
    CREATE FUNCTION steady(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT v FROM t WHERE id = $1';";

const LOGGED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE log (n serial, what text);
    INSERT INTO t VALUES (1, 10), (2, 20);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO log (what) VALUES (TG_NAME || ' ' || TG_OP); RETURN coalesce(NEW, OLD); END $$;
    CREATE TRIGGER bs BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION note();
    CREATE TRIGGER br BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER ar AFTER INSERT OR UPDATE OF v ON t FOR EACH ROW WHEN (NEW.v > 0) EXECUTE FUNCTION note();
    CREATE TRIGGER \"as\" AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION note();";

const MEDDLING: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
    CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN UPDATE t SET v = v + 1 WHERE id = OLD.id + 1; RETURN CASE WHEN OLD.id < 3 THEN OLD END; END $$;
    CREATE TRIGGER meddle BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle();";

const NAMED: &str = "
    CREATE TABLE parent (id int PRIMARY KEY);
    CREATE TABLE early (id int REFERENCES parent);
    CREATE TABLE late (id int REFERENCES parent);
    CREATE FUNCTION adopt() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO parent VALUES (NEW.id); RETURN NULL; END $$;
    CREATE TRIGGER \"Adopt\" AFTER INSERT ON early FOR EACH ROW EXECUTE FUNCTION adopt();
    CREATE TRIGGER adopt AFTER INSERT ON late FOR EACH ROW EXECUTE FUNCTION adopt();";

const CASCADING: &str = "
    CREATE TABLE parent (id int PRIMARY KEY);
    CREATE TABLE child (id int, parent_id int REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE log (gone bigint);
    INSERT INTO parent VALUES (1), (2);
    INSERT INTO child VALUES (1, 1), (2, 1), (3, 2);
    CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO log SELECT count(*) FROM gone; RETURN NULL; END $$;
    CREATE TRIGGER tally AFTER DELETE ON child REFERENCING OLD TABLE AS gone EXECUTE FUNCTION tally();";

#[test]
fn only_a_volatile_function_sees_what_was_committed_during_a_wait() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = v + 1 => 3
        b: UPDATE t SET v = 0 WHERE id = 1 RETURNING fresh(1), steady(1), fresh(2), steady(2) => (0, 10, 21, 20) after step 4
        a: COMMIT";
    check(ReadCommitted, READERS, transcript);
}

#[test]
fn a_select_list_is_computed_again_only_for_a_row_that_has_changed() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 31 WHERE id = 3               => 1
        a: SELECT v FROM t WHERE id = 1 FOR UPDATE        => (10)
        a: UPDATE t SET v = 21 WHERE id = 2               => 1
        b: SELECT fresh(3) FROM t WHERE id = 1 FOR UPDATE => (30) after step 7
        c: SELECT fresh(3) FROM t WHERE id = 2 FOR UPDATE => (31) after step 7
        a: COMMIT";
    check(ReadCommitted, READERS, transcript);
}

#[test]
fn an_exception_block_frees_its_locks_and_survives_a_deadlock() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1                 => 1
        c: BEGIN
        c: UPDATE t SET v = 3 WHERE id = 3                 => 1
        b: BEGIN
        b: DO $$ BEGIN UPDATE t SET v = 0 WHERE id = 2; PERFORM FROM t WHERE id = 3 FOR UPDATE; UPDATE t SET v = 0 WHERE id = 1; EXCEPTION WHEN deadlock_detected THEN NULL; END $$ => ok after step 8
        a: UPDATE t SET v = v + 1 WHERE id = 2 RETURNING v => (21) after step 8
        c: ROLLBACK
        b: SELECT v FROM t WHERE id = 2                    => (20)";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_routine_cannot_commit_inside_a_transaction_block() {
    let transcript = "
        a: BEGIN
        a: DO $$ BEGIN COMMIT; END $$ => error 2D000";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn a_do_block_commits_as_it_goes() {
    let transcript = "
        a: BEGIN
        a: SELECT v FROM t WHERE id = 3 FOR UPDATE => (30)
        b: DO $$ BEGIN UPDATE t SET v = 1 WHERE id = 1; COMMIT; UPDATE t SET v = 2 WHERE id = 2; ROLLBACK; UPDATE t SET v = v / (v - 30) WHERE id = 1; PERFORM FROM t WHERE id = 3 FOR SHARE; RAISE 'no'; END $$ => error P0001 after step 5
        c: SELECT v FROM t WHERE id = 2 FOR UPDATE => (20)
        a: COMMIT
        c: SELECT v FROM t ORDER BY id             => (1) (20) (30)
        c: DO $$ BEGIN COMMIT; EXCEPTION WHEN unique_violation THEN NULL; END $$ => error 2D000";
    check(RepeatableRead, ITEMS, transcript);
}

#[test]
fn the_planner_calls_a_stable_function_before_the_query_has_its_snapshot() {
    let transcript = "
        a: CREATE TABLE u AS SELECT 11 AS v
        a: BEGIN
        a: LOCK TABLE t
        a: UPDATE t SET v = 11 WHERE id = 1    => 1
        b: SELECT v FROM u WHERE v = steady(1) => (11) after step 6
        a: COMMIT";
    check(ReadCommitted, READERS, transcript);
}

#[test]
fn triggers_fire_in_order_for_an_upsert_a_merge_and_truncate() {
    let transcript = "
        a: INSERT INTO t VALUES (1, 0), (3, 0) ON CONFLICT (id) DO UPDATE SET v = 1 => 2
        a: DELETE FROM log RETURNING what    => (bs INSERT) (bs UPDATE) (br INSERT) (br UPDATE) (br INSERT) (ar UPDATE) (as UPDATE) (as INSERT)
        a: MERGE INTO t USING (VALUES (2), (4)) s (id) ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1) => 2
        a: DELETE FROM log RETURNING what    => (bs INSERT) (bs DELETE) (br DELETE) (br INSERT) (ar INSERT) (as DELETE) (as INSERT)
        a: UPDATE t SET id = id WHERE id = 1 => 1
        a: TRUNCATE t
        a: SELECT what FROM log ORDER BY n   => (bs UPDATE) (br UPDATE) (as UPDATE) (bs TRUNCATE) (as TRUNCATE)";
    check(ReadCommitted, LOGGED, transcript);
}

#[test]
fn a_before_trigger_locks_its_row_even_if_it_leaves_it_alone() {
    let transcript = "
        a: BEGIN
        a: DELETE FROM t WHERE id = 3                 => 0
        b: SELECT v FROM t WHERE id = 3 FOR KEY SHARE => (30) after step 4
        a: COMMIT";
    check(ReadCommitted, MEDDLING, transcript);
}

#[test]
fn a_row_that_a_trigger_has_changed_cannot_be_changed_by_its_statement() {
    let transcript = "
        a: DELETE FROM t => error 27000";
    check(ReadCommitted, MEDDLING, transcript);
}

#[test]
fn a_trigger_fires_before_or_after_the_foreign_keys_by_its_name() {
    let transcript = "
        a: INSERT INTO early VALUES (1) => 1
        a: INSERT INTO late VALUES (2)  => error 23503";
    check(ReadCommitted, NAMED, transcript);
}

#[test]
fn a_statement_trigger_gets_the_rows_of_all_cascades_at_once() {
    let transcript = "
        a: DELETE FROM parent => 2
        a: SELECT * FROM log  => (3)";
    check(ReadCommitted, CASCADING, transcript);
}

#[test]
fn a_deferred_trigger_sees_what_is_committed_by_then() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 18 WHERE id = 1 => 1
        b: UPDATE t SET v = 28 WHERE id = 2 => 1
        a: SAVEPOINT s
        a: SET CONSTRAINTS ALL IMMEDIATE    => error P0001
        a: ROLLBACK TO s
        a: COMMIT                           => error P0001";
    check(ReadCommitted, CAPPED, transcript);
}

#[test]
fn an_applications_setting_follows_its_transaction() {
    let transcript = "
        a: SELECT current_setting('app.who', true)   => (NULL)
        a: BEGIN
        a: SELECT set_config('app.who', 'ann', true) => (ann)
        a: SELECT current_setting('app.who')         => (ann)
        a: COMMIT
        a: SELECT current_setting('app.who') = ''    => (t)
        a: SET app.who = 'bo'
        a: SELECT current_setting('app.who')         => (bo)
        a: RESET ALL
        a: SELECT current_setting('app.who') = ''    => (t)
        a: SELECT current_setting('app.other')       => error 42704";
    check(ReadCommitted, ITEMS, transcript);
}

#[test]
fn the_depth_of_triggers_counts_those_of_foreign_keys() {
    let setup = "
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
        CREATE TABLE log (n serial, depth int);
        INSERT INTO parent VALUES (1), (2);
        INSERT INTO child VALUES (1), (2);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO log (depth) VALUES (pg_trigger_depth()); RETURN OLD; END $$;
        CREATE TRIGGER b BEFORE DELETE ON child FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER a AFTER DELETE ON child FOR EACH ROW WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION note();";
    let transcript = "
        a: DELETE FROM child WHERE id = 1   => 1
        a: DELETE FROM parent WHERE id = 2  => 1
        a: SELECT depth FROM log ORDER BY n => (1) (1) (2)
        a: SELECT pg_trigger_depth()        => (0)";
    check(ReadCommitted, setup, transcript);
}

#[test]
fn comparing_the_start_of_a_transaction_that_a_procedure_began_is_refused() {
    let simulate = |between: &str, query: &str| {
        let setup = format!(
            "CREATE TABLE t (id int PRIMARY KEY, at timestamptz);
            CREATE PROCEDURE stamp() LANGUAGE plpgsql AS $$
            BEGIN INSERT INTO t VALUES (1, now()); {between}; INSERT INTO t VALUES (2, now()); END $$;"
        );
        let (steps, target) =
            (format!("a: CALL stamp()\na: {query}"), super::target(ReadCommitted));
        let script = &crate::transcript::parse(&setup, &steps, target.server())[0];
        simdb_checker::schedule::Simulation::new(script, target, Default::default()).err()
    };
    let counted = "SELECT count(DISTINCT at) FROM t";
    assert!(simulate("COMMIT", counted).unwrap().message.contains("comparing a now()"));
    assert!(simulate("NULL", counted).is_none());
    assert!(simulate("COMMIT", "SELECT id FROM t").is_none());
}

//! Exclusion constraints, generated columns, NULLS NOT DISTINCT and partitions.

use simdb_models::target::Level::{ReadCommitted, Serializable};

use super::check;

const ROOMS: &str = "
    CREATE TABLE stay (id int PRIMARY KEY, nights int4range, EXCLUDE USING gist (nights WITH &&));
    INSERT INTO stay VALUES (1, '[1,3)');";

const LATE_ROOMS: &str = "
    CREATE TABLE stay (id int PRIMARY KEY, nights int4range, EXCLUDE USING gist (nights WITH &&) INITIALLY DEFERRED);";

const DOUBLED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (2 * v) STORED UNIQUE, half int GENERATED ALWAYS AS (v / 2));
    INSERT INTO t VALUES (1, 10), (2, 20);";

const NULLS: &str = "
    CREATE TABLE t (k int UNIQUE NULLS NOT DISTINCT, v int);";

const ZONES: &str = "
    CREATE TABLE t (id int, zone int, v int, PRIMARY KEY (id, zone)) PARTITION BY RANGE (zone);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
    INSERT INTO t VALUES (1, 1, 0), (2, 11, 0);";

const QUEUES: &str = "
    CREATE TABLE job (queue text, id int, key int, PRIMARY KEY (queue, id)) PARTITION BY LIST (queue);
    CREATE TABLE rest PARTITION OF job DEFAULT;
    CREATE UNIQUE INDEX ON rest (key);
    CREATE TABLE mail (queue text NOT NULL, id int NOT NULL, key int);
    CREATE TABLE run (queue text, id int, FOREIGN KEY (queue, id) REFERENCES job ON UPDATE CASCADE);
    CREATE TABLE sms PARTITION OF job FOR VALUES IN ('sms');
    INSERT INTO job VALUES ('fax', 1, 1);
    INSERT INTO run VALUES ('fax', 1);";

#[test]
fn an_overlapping_insert_waits_for_the_first() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO stay VALUES (2, '[3,6)')                        => 1
        b: INSERT INTO stay VALUES (3, '[6,8)')                        => 1
        b: INSERT INTO stay VALUES (4, '[4,5)')                        => error 23P01 after step 6
        c: INSERT INTO stay VALUES (5, '[2,3)') ON CONFLICT DO NOTHING => 0
        a: COMMIT";
    check(ReadCommitted, ROOMS, transcript);
}

#[test]
fn deferred_exclusion_checks_wait_for_each_other() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: INSERT INTO stay VALUES (1, '[1,4)') => 1
        b: INSERT INTO stay VALUES (2, '[3,6)') => 1
        a: SET CONSTRAINTS ALL IMMEDIATE
        b: COMMIT                               => error 23P01 after step 7
        a: COMMIT";
    check(ReadCommitted, LATE_ROOMS, transcript);
}

#[test]
fn a_gist_search_spares_ssi_the_rows_that_it_does_not_find() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: SELECT id FROM stay WHERE nights && '[5,6)' => no rows
        b: SELECT id FROM stay WHERE nights && '[7,8)' => no rows
        a: DELETE FROM stay WHERE id = 1               => 1
        b: INSERT INTO stay VALUES (2, '[20,21)')      => 1
        a: COMMIT
        b: COMMIT";
    check(Serializable, ROOMS, transcript);
}

#[test]
fn a_generated_key_makes_an_update_lock_more_strongly() {
    let transcript = "
        a: BEGIN
        a: SELECT twice, half FROM t WHERE id = 1 FOR KEY SHARE   => (20, 5)
        b: UPDATE t SET v = 12 WHERE id = 1 RETURNING twice, half => (24, 6) after step 4
        a: INSERT INTO t VALUES (3, 20)                           => error 23505";
    check(ReadCommitted, DOUBLED, transcript);
}

#[test]
fn nulls_can_be_duplicates_and_an_upsert_tells_which_it_did() {
    let transcript = "
        a: BEGIN
        a: INSERT INTO t VALUES (NULL, 1) ON CONFLICT (k) DO UPDATE SET v = 2 RETURNING xmax = 0 => (t)
        b: INSERT INTO t VALUES (NULL, 1) ON CONFLICT (k) DO UPDATE SET v = 2 RETURNING xmax = 0 => (f) after step 4
        a: COMMIT
        a: INSERT INTO t VALUES (NULL, 3) => error 23505";
    check(ReadCommitted, NULLS, transcript);
}

#[test]
fn a_waiter_cannot_follow_a_row_to_another_partition() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET zone = 12 WHERE id = 1 => 1
        b: UPDATE t SET v = 1 WHERE id = 1     => error 40001 after step 4
        a: COMMIT
        b: SELECT id FROM high ORDER BY id     => (1) (2)
        b: UPDATE high SET zone = 1            => error 23514
        b: INSERT INTO t VALUES (3, 20, 0)     => error 23514";
    check(ReadCommitted, ZONES, transcript);
}

#[test]
fn a_pruned_partition_is_neither_locked_nor_read() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: LOCK TABLE low
        b: SELECT sum(v) FROM t WHERE zone >= 10 => (0)
        a: SELECT sum(v) FROM t WHERE zone = 1   => (0)
        a: INSERT INTO t VALUES (3, 2, 1)        => 1
        b: INSERT INTO t VALUES (4, 12, 1)       => 1
        a: COMMIT
        b: COMMIT";
    check(Serializable, ZONES, transcript);
}

#[test]
fn a_partition_has_arbiters_of_its_own_and_children_follow_a_move() {
    let transcript = "
        a: INSERT INTO job VALUES ('fax', 2, 1) ON CONFLICT DO NOTHING => 0
        a: INSERT INTO job VALUES ('fax', 2, 1) ON CONFLICT (queue, id) DO NOTHING => error 23505
        a: UPDATE job SET queue = 'sms'                                => 1
        a: SELECT * FROM run                                           => (sms, 1)
        a: DELETE FROM sms                                             => error 23503";
    check(ReadCommitted, QUEUES, transcript);
}

#[test]
fn a_hash_sends_each_key_where_the_server_does_and_prunes_the_rest() {
    let setup = "
        CREATE TABLE h (id bigint) PARTITION BY HASH (id);
        CREATE TABLE h3 PARTITION OF h FOR VALUES WITH (MODULUS 4, REMAINDER 3);
        CREATE TABLE h0 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE h1 PARTITION OF h FOR VALUES WITH (REMAINDER 1, MODULUS 4);
        INSERT INTO h VALUES (1), (2), (3), (4), (5), (-7), (5000000000), (NULL);";
    let transcript = "
        a: SELECT count(*), sum(id) FROM h0 => (5, 4999999996)
        a: SELECT sum(id) FROM h1           => (8)
        a: INSERT INTO h1 VALUES (4)        => error 23514
        a: BEGIN
        a: LOCK TABLE h0
        b: UPDATE h SET id = 4 WHERE id = 3 => 1
        b: SELECT count(*) FROM h3          => (2)";
    check(ReadCommitted, setup, transcript);
}

#[test]
fn a_vector_is_stored_as_the_server_prints_it() {
    let transcript = "
        a: INSERT INTO t VALUES ('[ 0.10,123456789]') => 1
        a: SELECT v FROM t                            => ([0.1,1.2345679e+08])
        a: UPDATE t SET v = '[1]'                     => error 22000";
    check(ReadCommitted, "CREATE TABLE t (v vector(2));", transcript);
}

#[test]
fn a_star_in_a_path_pattern_stands_for_any_number_of_labels() {
    let transcript = "
        a: SELECT p ~ '*.7', p ~ '0.*.5.*', p ~ ('*.' || '5')::lquery, p ~ '0.5' FROM t => (t, t, f, f)";
    check(ReadCommitted, "CREATE TABLE t (p ltree); INSERT INTO t VALUES ('0.5.7');", transcript);
}

#[test]
fn a_record_parameter_takes_any_row_and_a_field_names_its_column() {
    let setup = "
        CREATE TABLE t (id int, gone boolean, tags int[]);
        INSERT INTO t VALUES (1, false, '{7}');
        CREATE FUNCTION counts(item record) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RETURN NOT item.gone; END $$;";
    let transcript = "
        a: SELECT id, tags FROM (SELECT (t).id, tags[1] FROM t WHERE counts(t)) one => (1, 7)";
    check(ReadCommitted, setup, transcript);
}

#[test]
fn a_trigger_can_read_the_comment_before_its_statement() {
    let setup = "
        CREATE TABLE t (id int);
        CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF current_query() <> '/**/ DELETE FROM t' THEN RAISE 'unmarked'; END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER guard BEFORE DELETE ON t EXECUTE FUNCTION guard();";
    let transcript = "
        a: DELETE FROM t      => error P0001
        a: /**/ DELETE FROM t => 0";
    check(ReadCommitted, setup, transcript);
}

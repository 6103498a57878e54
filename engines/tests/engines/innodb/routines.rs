//! Functions, triggers and procedures.

use simdb_models::target::Level::{ReadCommitted, ReadUncommitted, RepeatableRead};

use super::check;

const ROUTINES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE u (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 0), (2, 0);
    INSERT INTO u VALUES (1, 0), (2, 0);
    CREATE TABLE log (id int AUTO_INCREMENT PRIMARY KEY, what varchar(20));
    DELIMITER //
    CREATE FUNCTION peek() RETURNS int READS SQL DATA RETURN (SELECT v FROM t WHERE id = 1)//
    CREATE FUNCTION peek_into() RETURNS int READS SQL DATA
    BEGIN DECLARE x int; SELECT v INTO x FROM t WHERE id = 1; RETURN x; END//
    CREATE FUNCTION bump() RETURNS int DETERMINISTIC
    BEGIN UPDATE t SET v = v + 1 WHERE id = 2; RETURN (SELECT v FROM t WHERE id = 1); END//
    CREATE FUNCTION fill() RETURNS int DETERMINISTIC
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1062 BEGIN END;
      INSERT INTO t VALUES (5, 0), (1, 0), (6, 0);
      INSERT INTO log (what) VALUES ('filled');
      RETURN LAST_INSERT_ID();
    END//
    CREATE PROCEDURE both_rows()
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1213 INSERT INTO log (what) VALUES ('lost');
      UPDATE t SET v = 7 WHERE id = 1;
      UPDATE t SET v = 7 WHERE id = 2;
    END//
    DELIMITER ;";

const TRIGGERS: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE u (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 0), (2, 0);
    INSERT INTO u VALUES (1, 0), (2, 0);
    CREATE TABLE c (id int PRIMARY KEY, u int, FOREIGN KEY (u) REFERENCES u (id) ON DELETE CASCADE);
    INSERT INTO c VALUES (1, 2);
    CREATE TABLE log (id int AUTO_INCREMENT PRIMARY KEY, what varchar(20) UNIQUE);
    CREATE TRIGGER fix BEFORE INSERT ON t FOR EACH ROW SET NEW.v = coalesce(NEW.v, 9);
    CREATE TRIGGER added AFTER INSERT ON t FOR EACH ROW INSERT INTO log (what) VALUES (concat('+', NEW.v));
    CREATE TRIGGER gone AFTER DELETE ON t FOR EACH ROW INSERT INTO log (what) VALUES (concat('-', OLD.id));
    CREATE TRIGGER sum AFTER UPDATE ON t FOR EACH ROW UPDATE u SET v = v + NEW.v WHERE id = 1;
    CREATE TRIGGER orphan AFTER DELETE ON c FOR EACH ROW INSERT INTO log (what) VALUES ('child');";

#[test]
fn a_function_locks_what_it_reads_as_its_caller_would() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 1           => 1
        b: SELECT peek()                             => (0)
        b: UPDATE u SET v = peek_into() WHERE id = 1 => 1
        b: UPDATE u SET v = peek() WHERE id = 2      => 1 after step 6
        a: COMMIT
        b: SELECT v FROM u                           => (0) (1)";
    check(RepeatableRead, ROUTINES, transcript);
}

#[test]
fn a_function_reads_a_table_that_it_also_writes_exclusively() {
    let transcript = "
        a: BEGIN
        a: SELECT bump()                                   => (0)
        b: SELECT v FROM t WHERE id = 1 LOCK IN SHARE MODE => (0) after step 4
        a: COMMIT";
    check(ReadCommitted, ROUTINES, transcript);
}

#[test]
fn a_function_cannot_write_a_table_that_its_caller_uses() {
    let transcript = "
        a: SELECT bump() FROM t              => error 1442
        a: SELECT bump() FROM u WHERE id = 1 => (0)";
    check(RepeatableRead, ROUTINES, transcript);
}

#[test]
fn a_handled_error_in_a_function_keeps_the_earlier_rows_and_hides_its_keys() {
    let transcript = "
        a: SELECT fill()           => (1)
        a: SELECT id FROM t        => (1) (2) (5)
        a: SELECT LAST_INSERT_ID() => (0)";
    check(RepeatableRead, ROUTINES, transcript);
}

#[test]
fn each_statement_of_a_procedure_commits_by_itself() {
    let transcript = "
        a: BEGIN
        a: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: CALL both_rows()                => ok after step 5
        c: SELECT v FROM t                 => (7) (0)
        a: COMMIT
        b: SELECT ROW_COUNT()              => (1) | (2)";
    check(RepeatableRead, ROUTINES, transcript);
}

#[test]
fn a_procedure_that_handles_a_deadlock_goes_on_outside_its_transaction() {
    let transcript = "
        a: BEGIN
        b: BEGIN
        a: UPDATE u SET v = 1              => 2
        a: UPDATE t SET v = 1 WHERE id = 2 => 1
        b: CALL both_rows()                => ok after step 6
        a: UPDATE t SET v = 1 WHERE id = 1 => 1
        b: ROLLBACK
        c: SELECT what FROM log            => (lost)";
    check(RepeatableRead, ROUTINES, transcript);
}

#[test]
fn a_trigger_waits_inside_its_statement() {
    let transcript = "
        a: BEGIN
        a: UPDATE u SET v = 10 WHERE id = 1        => 1
        b: UPDATE t SET v = 1                      => 2 after step 5
        c: SELECT v FROM t WHERE id = 2 FOR UPDATE => (0)
        a: COMMIT
        c: SELECT v FROM u WHERE id = 1            => (12)";
    check(RepeatableRead, TRIGGERS, transcript);
}

#[test]
fn replace_fires_both_triggers_and_a_cascade_fires_none() {
    let transcript = "
        a: REPLACE INTO t VALUES (1, NULL)  => 2
        a: DELETE FROM u WHERE id = 2       => 1
        a: SELECT what FROM log ORDER BY id => (-1) (+9)";
    check(RepeatableRead, TRIGGERS, transcript);
}

#[test]
fn ignore_does_not_forgive_a_triggers_error() {
    let transcript = "
        a: INSERT IGNORE INTO t VALUES (3, 1), (4, 1) => error 1062
        a: SELECT id FROM t                           => (1) (2)";
    check(RepeatableRead, TRIGGERS, transcript);
}

#[test]
fn an_update_locks_all_its_rows_first_if_a_before_trigger_names_the_new_key() {
    for (row, seen) in [("NEW", 0), ("OLD", 1)] {
        let setup = format!(
            "{} CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW SET NEW.v = {row}.id;",
            super::TWO
        );
        let transcript = format!(
            "a: BEGIN
             a: SELECT id FROM t WHERE id = 2 FOR UPDATE => (2)
             b: UPDATE t SET v = 1                       => 2 after step 5
             c: SELECT v FROM t WHERE id = 1             => ({seen})
             a: COMMIT"
        );
        check(ReadUncommitted, &setup, &transcript);
    }
}

#[test]
fn on_mysql_9_a_function_reads_a_parent_as_its_foreign_key_opened_it() {
    let setup = "
        CREATE TABLE p (id int PRIMARY KEY, v int);
        CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE);
        INSERT INTO p VALUES (1, 0);
        DELIMITER //
        CREATE FUNCTION f() RETURNS int DETERMINISTIC
        BEGIN UPDATE p SET v = 1 WHERE id = 2; RETURN (SELECT v FROM p WHERE id = 1); END//
        DELIMITER ;";
    let transcript = "
        a: BEGIN
        a: SELECT f() => (0)
        b: SELECT v FROM p WHERE id = 1 LOCK IN SHARE MODE => (0) | (0) after step 5
        c: UPDATE p SET v = 2 WHERE id = 1                 => 1 after step 5
        a: COMMIT";
    check(RepeatableRead, setup, transcript);
}

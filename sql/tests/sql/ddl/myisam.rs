//! A MyISAM table is taken only where nothing could show its engine.

use simdb_models::diagnostic::DiagnosticKind::Unmodelled;
use simdb_models::profile::Server::{Mariadb, Mysql};

use super::{assert_refused, bind};

const WORDS: &str = "
    CREATE TABLE words (page int unsigned NOT NULL, body text, UNIQUE (page), FULLTEXT (body)) ENGINE = MyISAM;
    INSERT INTO words VALUES (1, 'a'), (2, 'b');";

#[test]
fn one_client_may_use_one_row_at_a_time() {
    let steps = "INSERT INTO words VALUES (3, 'c');
        t: UPDATE words SET body = 'd' WHERE page = 3;
        t: SELECT body FROM words WHERE page = 3 AND body <> '';
        t: DELETE FROM words WHERE page = 3";
    for server in [Mysql, Mariadb] {
        assert_eq!(bind(server, WORDS, steps).unwrap().schema.tables[0].name, "words");
    }
}

#[test]
fn what_could_show_the_engine_is_refused() {
    for (steps, cause) in [
        ("SELECT * FROM words", "not for one row"),
        ("DELETE FROM words WHERE page = page", "not for one row"),
        ("INSERT INTO words VALUES (3, 'c'), (1, 'a')", "not for one row"),
        ("REPLACE INTO words VALUES (1, 'a')", "not for one row"),
        ("BEGIN;\nt: DELETE FROM words WHERE page = 1", "in a transaction"),
        ("SET autocommit = 0;\nt: DELETE FROM words WHERE page = 1", "in a transaction"),
        ("DELETE FROM words WHERE page = 1;\nu: DELETE FROM words WHERE page = 2", "one client"),
        ("LOCK TABLES words WRITE", "LOCK TABLES"),
        ("TRUNCATE words", "in DDL"),
    ] {
        assert_refused(Mysql, WORDS, steps, Unmodelled, cause);
    }
    for (more, step, cause) in [
        ("CREATE TABLE copy LIKE words;", "SELECT * FROM copy", "MyISAM table `copy`"),
        ("CREATE PROCEDURE p() DELETE FROM words WHERE page = 1;", "CALL p()", "in a routine"),
        (
            "CREATE TABLE n (id serial) ENGINE = MyISAM;",
            "DELETE FROM n WHERE id = 1",
            "AUTO_INCREMENT",
        ),
    ] {
        assert_refused(Mysql, &format!("{WORDS}\n{more}"), step, Unmodelled, cause);
    }
}

#[test]
fn a_table_that_was_converted_is_innodbs() {
    let setup = format!("{WORDS}\nALTER TABLE words ENGINE = InnoDB;");
    assert!(bind(Mysql, &setup, "SELECT * FROM words").is_ok());
}

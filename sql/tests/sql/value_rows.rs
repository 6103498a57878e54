//! The rows in the text of an INSERT can be found and rearranged.

use simdb_models::profile::Server;
use simdb_scenarios::file;
use simdb_sql::ValueRows;

fn reversed(sql: &str) -> Option<String> {
    let scripts = file::parse("test.sql", &format!("t: {sql}"), Server::Mysql).unwrap();
    let mut found = ValueRows::of(&scripts[0].steps[0].sql, Server::Mysql)?;
    found.rows.reverse();
    Some(found.text())
}

#[test]
fn only_the_rows_move() {
    assert_eq!(
        reversed("INSERT INTO t (a) VALUES ('é)'),(abs(-1)) ON DUPLICATE KEY UPDATE a = VALUES(a)")
            .unwrap(),
        "INSERT INTO t (a) VALUES (abs(-1)), ('é)') ON DUPLICATE KEY UPDATE a = VALUES(a)"
    );
}

#[test]
fn other_statements_have_none() {
    assert_eq!(reversed("INSERT INTO t SELECT 1"), None);
    assert_eq!(reversed("VALUES (1), (2)"), None);
}

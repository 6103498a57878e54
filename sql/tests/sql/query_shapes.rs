//! Choices of the binder that change no result of a lone statement, but do change its locks.

use simdb_models::profile::Server::{self, Mysql, Postgres};
use simdb_models::sql::{DataStatement, LockStrength, Statement, WhenBusy};

use crate::step;

fn data(server: Server, sql: &str) -> DataStatement {
    match step(server, sql).unwrap() {
        Statement::Data(data) => *data,
        other => panic!("{sql} is {other:?}"),
    }
}

fn locks(server: Server, sql: &str) -> Vec<(String, LockStrength, WhenBusy)> {
    let data = data(server, sql);
    let each = data.blocks().flat_map(|block| {
        let locked = block.from.iter().filter_map(|item| Some((item, block.lock_on(item.source)?)));
        locked.map(|(item, lock)| (item.name.clone(), lock.strength, lock.when_busy))
    });
    each.collect()
}

#[test]
fn of_two_locking_clauses_the_stronger_wins_on_each_table() {
    let sql =
        "SELECT 1 FROM accounts a, entries e FOR KEY SHARE OF e, a NOWAIT FOR NO KEY UPDATE OF e";
    assert_eq!(
        locks(Postgres, sql),
        [
            ("a".to_owned(), LockStrength::KeyShare, WhenBusy::NoWait),
            ("e".to_owned(), LockStrength::NoKeyUpdate, WhenBusy::NoWait),
        ]
    );
}

#[test]
fn a_locking_clause_reaches_into_a_subquery_only_on_postgres_and_never_into_with() {
    let derived = "SELECT * FROM (SELECT id FROM accounts LIMIT 1) AS one FOR UPDATE";
    assert_eq!(locks(Postgres, derived).len(), 1);
    assert_eq!(locks(Mysql, derived), []);
    assert_eq!(
        locks(Postgres, "WITH a AS (SELECT id FROM accounts) SELECT * FROM a FOR UPDATE"),
        []
    );
}

#[test]
fn mysql_locks_only_the_last_select_of_a_union() {
    let sql = "SELECT id FROM accounts UNION SELECT id FROM entries FOR UPDATE";
    assert_eq!(locks(Mysql, sql), [("entries".to_owned(), LockStrength::Update, WhenBusy::Wait)]);
}

#[test]
fn a_with_query_is_merged_unless_it_is_shared_or_locks() {
    let blocks_and_ctes = |sql| {
        let data = data(Postgres, sql);
        (data.blocks().count(), data.ctes.len())
    };
    assert_eq!(
        blocks_and_ctes("WITH a AS (SELECT * FROM accounts) SELECT * FROM a WHERE id = 1"),
        (1, 0)
    );
    assert_eq!(
        blocks_and_ctes("WITH a AS (SELECT * FROM accounts) SELECT 1 FROM a, a AS b"),
        (2, 1)
    );
    assert_eq!(
        blocks_and_ctes("WITH a AS (SELECT * FROM accounts FOR UPDATE) SELECT * FROM a"),
        (2, 1)
    );
    assert_eq!(blocks_and_ctes("WITH a AS MATERIALIZED (SELECT 1) SELECT * FROM a"), (2, 1));
}

/// As PostgreSQL 18 heads them.
#[test]
fn headings() {
    let sql = "SELECT ID, a.owner::text, 1, count(*), 1::bigint, CASE WHEN true THEN 1 END, \
               (SELECT max(amount) FROM entries), EXISTS (SELECT 1), 2 AS \"Two\" \
               FROM accounts a GROUP BY id";
    let data = data(Postgres, sql);
    let names: Vec<_> = data.body.outputs().unwrap().iter().map(|output| &*output.name).collect();
    assert_eq!(names, ["id", "owner", "?column?", "count", "int8", "case", "max", "exists", "Two"]);
}

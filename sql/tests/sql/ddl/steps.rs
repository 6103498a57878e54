//! DDL as a step. The expected errors are those that the real servers gave.

use simdb_models::diagnostic::DiagnosticKind::{BadInput, Unmodelled};
use simdb_models::id::{CatalogId, ColumnId, IndexId};
use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};
use simdb_models::program::Program;
use simdb_models::schema::IndexState;
use simdb_models::sql::{SchemaChange, Statement, TableAction};

use super::assert_refused;

const SHOP: &str = "CREATE TABLE spare (a int);
    CREATE TABLE shelves (id int PRIMARY KEY, label varchar(5));
    CREATE TABLE books (id int PRIMARY KEY, shelf int, pages int,
        CONSTRAINT on_shelf FOREIGN KEY (shelf) REFERENCES shelves (id));
    CREATE INDEX by_pages ON books (pages);";

fn bind(server: Server, steps: &str) -> Program {
    crate::bind(server, &format!("{SHOP}\n---\n{steps}")).unwrap()
}

fn change(program: &Program, step: usize) -> &SchemaChange {
    match program.statement(program.steps[step].statement) {
        Statement::SchemaChange(change) => change,
        other => panic!("{other:?}"),
    }
}

fn actions(change: &SchemaChange) -> Vec<TableAction> {
    change.table_actions().map(|(_, action)| action.clone()).collect()
}

#[test]
fn a_script_with_no_ddl_has_one_catalog() {
    assert_eq!(bind(Postgres, "t: DELETE FROM books").catalogs().count(), 1);
}

#[test]
fn a_column_that_is_dropped_and_added_again_is_another() {
    for server in Server::ALL {
        let steps = "m: ALTER TABLE shelves DROP label\nm: ALTER TABLE shelves ADD label int";
        let program = bind(server, steps);
        let dropped = program.in_catalog(change(&program, 0).leads_to);
        let added = program.in_catalog(change(dropped, 1).leads_to);
        let shown = [&program, dropped, added].map(|it| it.schema.tables[0].column_order.clone());
        assert_eq!(
            shown,
            [&[0, 1][..], &[0], &[0, 2]]
                .map(|ids| Vec::from_iter(ids.iter().copied().map(ColumnId)))
        );
        assert!(program.catalogs().all(|it| it.schema.tables[0].columns.len() == 3));
        assert_eq!(program.idle_tables, ["spare", "books"]);
    }
}

#[test]
fn a_statement_is_rejected_in_a_catalog_that_it_does_not_fit_once_it_has_its_locks() {
    let program =
        bind(Postgres, "m: ALTER TABLE books ADD isbn text\nt: UPDATE books SET isbn = 'x'");
    let id = program.steps[1].statement;
    assert!(matches!(program.statement(id), Statement::Rejected(error) if error.code == "42703"));
    assert_eq!(&*program.tables_only_opened(id)[0].name, "books");
    assert!(program.in_catalog(CatalogId(1)).statement(id).as_data().is_some());
}

#[test]
fn a_statement_that_fits_no_catalog_is_bad_input() {
    for (steps, cause) in [
        ("ALTER TABLE books ADD isbn text;\nt: SELECT isnb FROM books", "no column `isnb`"),
        ("CREATE TABLE loans (a int);\nt: SELECT b FROM loans", "\"b\""),
        ("ALTER TABLE boks ADD isbn text", "there is no table `boks`"),
    ] {
        assert_refused(Postgres, SHOP, steps, BadInput, cause);
    }
    assert_refused(
        Postgres,
        SHOP,
        "CREATE VIEW v AS SELECT 1",
        Unmodelled,
        "CREATE VIEW as a step",
    );
}

#[test]
fn the_servers_reject_ddl_with_their_own_errors() {
    #[rustfmt::skip]
    let cases = [
        ("CREATE TABLE books (a int)", ["42P07", "1050", "1050"]),
        ("DROP TABLE shelves", ["2BP01", "3730", "1451"]),
        ("TRUNCATE TABLE shelves", ["0A000", "1701", "1701"]),
        ("ALTER TABLE books ADD pages int", ["42701", "1060", "1060"]),
        ("ALTER TABLE books DROP COLUMN isbn", ["42703", "1091", "1091"]),
        ("ALTER TABLE books DROP CONSTRAINT other", ["42704", "3940", "1091"]),
        ("ALTER TABLE books ADD CHECK (isbn > 0)", ["42703", "1054", "1054"]),
        ("ALTER TABLE books RENAME TO shelves", ["42P07", "1050", "1050"]),
        ("CREATE INDEX by_pages ON books (id)", ["42P07", "1061", "1061"]),
        ("CREATE INDEX other ON books (isbn)", ["42703", "1072", "1072"]),
    ];
    for (sql, codes) in cases {
        for (server, code) in [Postgres, Mysql, Mariadb].into_iter().zip(codes) {
            let program = bind(server, &format!("m: {sql}; -- on-error continue"));
            let found = change(&program, 0).rejection.as_ref().map(|error| error.code);
            assert_eq!(found, Some(code), "{server}: {sql}");
        }
    }
}

#[test]
fn postgresql_locks_both_tables_of_a_foreign_key() {
    for (sql, locks) in [
        (
            "ALTER TABLE books ADD FOREIGN KEY (pages) REFERENCES shelves",
            "books ShareRowExclusive, shelves ShareRowExclusive",
        ),
        (
            "ALTER TABLE books DROP CONSTRAINT on_shelf",
            "books AccessExclusive, shelves AccessExclusive",
        ),
        ("CREATE TABLE signs (shelf int REFERENCES shelves)", "shelves ShareRowExclusive"),
        ("CREATE INDEX ON books (shelf)", "books Share"),
    ] {
        let program = bind(Postgres, &format!("m: {sql}"));
        let found =
            change(&program, 0).tables.iter().map(|it| format!("{} {:?}", it.name, it.mode));
        assert_eq!(found.collect::<Vec<_>>().join(", "), locks);
    }
}

#[test]
fn only_a_new_type_that_changes_values_rewrites_the_table() {
    for (ty, rewrites) in
        [("varchar(9)", false), ("text", false), ("varchar(2)", true), ("int USING 1", true)]
    {
        let program = bind(Postgres, &format!("m: ALTER TABLE shelves ALTER label TYPE {ty}"));
        let found = actions(change(&program, 0));
        assert!(
            matches!(found[..], [TableAction::Convert { rewrites: it, .. }] if it == rewrites),
            "{ty}"
        );
    }
    let program = bind(Postgres, "m: ALTER TABLE shelves ALTER label TYPE int");
    assert_eq!(change(&program, 0).rejection.as_ref().unwrap().code, "42804");
}

#[test]
fn an_index_that_is_built_concurrently_passes_through_three_catalogs() {
    let first = bind(Postgres, "m: CREATE INDEX CONCURRENTLY ON shelves (label)");
    let (mut program, mut next, mut states) = (&first, Some(first.steps[0].statement), Vec::new());
    while let Some(Statement::SchemaChange(change)) = next.map(|id| program.statement(id)) {
        (program, next) = (first.in_catalog(change.leads_to), change.stage.unwrap().next);
        states.push(program.schema.tables[0].index_at(IndexId(1)).state);
    }
    assert_eq!(states, [IndexState::Declared, IndexState::Ready, IndexState::Valid]);
}

#[test]
fn ddl_that_fails_or_succeeds_together_leads_to_few_catalogs() {
    let count = |server, steps: &str| bind(server, steps).catalogs().count();
    let adds: String = (0..4).map(|n| format!("m: ALTER TABLE books ADD c{n} int\n")).collect();
    let in_transaction = format!("m: BEGIN\n{adds}m: COMMIT");
    assert_eq!(
        [count(Postgres, &in_transaction), count(Postgres, &adds), count(Mysql, &in_transaction)],
        [5, 16, 16]
    );
    // Changes to different tables give the same catalog in either order.
    assert_eq!(
        count(Postgres, "a: ALTER TABLE books ADD c int\nb: ALTER TABLE spare ADD c int"),
        4
    );
    assert_eq!(count(Postgres, "m: BEGIN\nm: TRUNCATE shelves\nm: ALTER TABLE books ADD c int"), 2);
}

#[test]
fn past_the_limit_the_history_with_no_failure_is_still_bound() {
    let adds: String = (0..10).map(|n| format!("m: ALTER TABLE spare ADD c{n} int\n")).collect();
    let first = bind(Postgres, &adds);
    let last =
        (0..10).fold(&first, |program, step| first.in_catalog(change(program, step).leads_to));
    assert_eq!((first.catalogs().count(), last.schema.tables[0].column_order.len()), (128, 11));
}

#[test]
fn everything_that_is_not_modelled_is_named_at_once() {
    let text = "CREATE TABLE a (v int) ENGINE = MEMORY; CREATE TEMPORARY TABLE b (v int); SET GLOBAL slow_query_log = 1;
        ---
        t: SELECT v FROM a; -- into v
        t: SELECT v FROM a WHERE v = :v
        t: SELECT * FROM b
        t: XA START 'x'";
    let error = crate::bind(Mysql, text).unwrap_err();
    let causes = ["slow_query_log", "memory", "temporary tables", "two-phase commit"];
    assert_eq!(error.each().count(), causes.len(), "{error}");
    assert!(error.each().zip(causes).all(|(one, cause)| one.message.contains(cause)), "{error}");
}

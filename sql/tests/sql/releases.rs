//! What an older release lacks, and the comments that only some releases run.

use simdb_models::program::Program;
use simdb_models::sql::Statement;
use simdb_models::target::Target;
use simdb_scenarios::file;

fn bind(engine: &str, sql: &str) -> Program {
    let profile = Target::parse(engine).unwrap().profile;
    let text = format!(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int REFERENCES p (id));\n---\nt: {sql}"
    );
    simdb_sql::bind(&file::parse("test.sql", &text, profile.server()).unwrap()[0], profile).unwrap()
}

fn error(engine: &str, sql: &str) -> Option<String> {
    let program = bind(engine, sql);
    match program.statement(program.steps[0].statement) {
        Statement::Rejected(error) => Some(error.code.to_string()),
        _ => None,
    }
}

#[test]
fn an_older_release_rejects_what_came_after_it() {
    let merge = "MERGE INTO p USING c ON p.id = c.id WHEN MATCHED THEN DELETE";
    for (old, new, sql, code) in [
        ("postgres-14", "postgres-15", merge, "42601"),
        ("postgres-16", "postgres-17", &format!("{merge} RETURNING p.id"), "42601"),
        ("postgres-15", "postgres-16", "SELECT * FROM (SELECT 1)", "42601"),
        ("postgres-16", "postgres-17", "SET transaction_timeout = 0", "42704"),
        ("postgres-17", "postgres-18", "SELECT uuidv4()", "42883"),
        ("mariadb-10.11", "mariadb-11.8", "SELECT @@transaction_isolation", "1193"),
        ("mariadb-10.11", "mariadb-11.8", "DELETE FROM c AS x WHERE x.id = 1", "1064"),
    ] {
        assert_eq!((error(old, sql).as_deref(), error(new, sql)), (Some(code), None), "{sql}");
    }
}

#[test]
fn mysql_8_makes_no_foreign_key_of_a_columns_references() {
    for (engine, keys) in [("mysql-8.4", 0), ("mysql-9.6", 1), ("mariadb-10.11", 1)] {
        let tables = bind(engine, "INSERT INTO c VALUES (1)").schema.tables;
        assert_eq!(tables.last().unwrap().foreign_keys.len(), keys, "{engine}");
    }
}

#[test]
fn a_versioned_comment_runs_where_its_number_says() {
    let engines = ["postgres", "mysql-8.0", "mysql-9.6", "mariadb-10.11", "mariadb-11.8"];
    for (mark, runs) in [
        ("!", [false, true, true, true, true]),
        ("!50699", [false, true, true, true, true]),
        ("!80000", [false, true, true, false, false]),
        ("!90000", [false, false, true, false, false]),
        ("!100100", [false, false, false, true, true]),
        ("M!80000", [false, false, false, true, true]),
        ("M!110000", [false, false, false, false, true]),
    ] {
        let locks = engines.map(|engine| {
            let program = bind(engine, &format!("SELECT '/*!é' FROM p /*{mark} FOR UPDATE */"));
            let data = program.statement(program.steps[0].statement).as_data().unwrap();
            data.blocks().any(|block| !block.locks.is_empty())
        });
        assert_eq!(locks, runs, "{mark}");
    }
}

//! Setups in which DDL and rows take turns, and the tables that are more than columns.

use simdb_models::diagnostic::DiagnosticKind::{BadInput, Unmodelled};
use simdb_models::id::Origin;
use simdb_models::profile::Server::{Mysql, Postgres};
use simdb_models::program::Program;

use super::{assert_refused, bind, index_names, table};

/// For each statement of the setup, whether it checks the child's foreign key.
fn checked(program: &Program) -> Vec<bool> {
    let key = &program.schema.tables[0].foreign_keys[0];
    let origins =
        (0..program.setup.len()).map(|at| Origin::new(program.script.admin(), 0, at as u16));
    origins.map(|origin| program.enforces(key, origin)).collect()
}

#[test]
fn a_dump_may_fill_a_child_before_its_parent() {
    let tables = "CREATE TABLE cats (home int); CREATE TABLE homes (id int PRIMARY KEY);";
    let rows = "INSERT INTO cats VALUES (1); INSERT INTO homes VALUES (1);";
    let key = "ALTER TABLE cats ADD FOREIGN KEY (home) REFERENCES homes (id);";
    let late = bind(Postgres, &format!("{tables} {rows} {key}"), "SELECT 1").unwrap();
    // The last statement is the query by which the key is validated.
    assert_eq!((checked(&late), late.catalogs().count()), (vec![false, false, true], 1));
    let off = format!(
        "{tables} {key} SET foreign_key_checks = 0; {rows} SET foreign_key_checks = 1; DELETE FROM cats;"
    );
    assert_eq!(checked(&bind(Mysql, &off, "SELECT 1").unwrap()), [false, false, true]);
}

#[test]
fn what_only_adds_to_a_staged_setup_takes_no_catalog_of_its_own() {
    let setup = "CREATE TABLE k (a int); INSERT INTO k VALUES (0); ALTER TABLE k ADD CHECK (a > 0) NOT VALID;
        CREATE INDEX ON k (a); ALTER TABLE k ADD PRIMARY KEY (a);";
    assert_eq!(bind(Postgres, setup, "SELECT 1").unwrap().catalogs().count(), 2);
}

#[test]
fn rows_that_fit_only_the_table_of_their_day_are_written_in_their_turn() {
    let setup = "CREATE TABLE k (a int); INSERT INTO k VALUES (1); ALTER TABLE k ADD b int;";
    assert_eq!(bind(Mysql, setup, "SELECT b FROM k").unwrap().catalogs().count(), 2);
}

#[test]
fn a_do_block_may_ask_what_exists_before_it_defines() {
    let setup = "CREATE TABLE k (a int); CREATE TYPE mood AS ENUM ('ok');
        DO $$ BEGIN CREATE TYPE mood AS ENUM ('sad'); EXCEPTION WHEN duplicate_object THEN NULL; END $$;
        DO $$ BEGIN
          IF to_regclass('k') IS NULL THEN CREATE TABLE k (z int);
          ELSIF NOT EXISTS (SELECT 1 FROM pg_indexes WHERE indexname = 'i') THEN CREATE INDEX i ON k (a);
          END IF;
        END $$;";
    assert_eq!(index_names(&table(Postgres, setup, "k")), "i");
    let by_rows = "CREATE TABLE k (a int); DO $$ BEGIN IF EXISTS (SELECT 1 FROM k) THEN DROP TABLE k; END IF; END $$;";
    assert_refused(Postgres, by_rows, "SELECT 1", Unmodelled, "this condition");
}

#[test]
fn a_partition_inherits_columns_and_indexes_and_is_listed_by_its_bound() {
    let setup = "CREATE TABLE p (a int PRIMARY KEY, b int) PARTITION BY RANGE (a);
        CREATE TABLE rest PARTITION OF p DEFAULT;
        CREATE TABLE high (b int, a int NOT NULL);
        ALTER TABLE p ATTACH PARTITION high FOR VALUES FROM (9) TO (MAXVALUE);
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (-5) TO (9);
        CREATE INDEX ON p (b); ALTER TABLE p ADD c int;";
    let schema = bind(Postgres, setup, "SELECT * FROM low").unwrap().schema;
    let family = schema.with_partitions(schema.table_named("p").unwrap());
    let family = Vec::from_iter(family.into_iter().map(|id| schema.table(id)));
    assert_eq!(Vec::from_iter(family.iter().map(|it| &*it.name)), ["p", "low", "high", "rest"]);
    assert_eq!(index_names(family[2]), "high_pkey high_b_idx");
    assert!(family.iter().all(|it| it.columns.iter().map(|it| &*it.name).eq(["a", "b", "c"])));
    let overlap = format!("{setup} CREATE TABLE mid PARTITION OF p FOR VALUES FROM (8) TO (10);");
    assert_refused(Postgres, &overlap, "SELECT * FROM p", BadInput, "overlap");
}

#[test]
fn a_column_carries_the_rules_of_its_domain() {
    let setup = "CREATE DOMAIN amount AS int NOT NULL DEFAULT 1 CHECK (VALUE > 0); CREATE TABLE k (a amount);";
    let k = table(Postgres, setup, "k");
    assert!(k.columns[0].not_null && k.columns[0].default.is_some());
    assert_eq!(
        (&*k.checks[0].name, k.checks[0].domain.as_deref()),
        ("amount_check", Some("amount"))
    );
    assert_refused(Postgres, setup, "SELECT 0::amount", Unmodelled, "amount");
}

#[test]
fn a_view_is_refused_once_its_star_would_mean_more() {
    let setup = "CREATE TABLE k (a int); CREATE VIEW whole AS SELECT * FROM k;
        CREATE VIEW part AS SELECT a FROM k; ALTER TABLE k ADD b int;";
    bind(Postgres, setup, "SELECT * FROM part").unwrap();
    assert_refused(Postgres, setup, "SELECT * FROM whole", Unmodelled, "the view `whole`");
}

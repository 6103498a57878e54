//! DDL as people and migration tools write it.

use simdb_models::diagnostic::DiagnosticKind::{BadInput, Unmodelled};
use simdb_models::profile::Server::{self, Mariadb, Mysql, Postgres};

use super::{assert_refused, bind, index_names, table};

/// The start of a table `k`, after a table that it can refer to.
const K: &str = "CREATE TABLE p (id int PRIMARY KEY, a int, b int, UNIQUE (a, b));
    CREATE TABLE k (id int PRIMARY KEY, a int, b int NOT NULL, c int";

#[test]
fn innodb_orders_and_names_its_indexes() {
    #[rustfmt::skip]
    let cases = [
        (", KEY (a), UNIQUE (c), UNIQUE (b), KEY (a, c));", "PRIMARY b c a a_2"),
        (", KEY (a)); CREATE UNIQUE INDEX u ON k (c);", "PRIMARY a u"),
        (", KEY (a)); ALTER TABLE k ADD UNIQUE u (c), ADD KEY (b), ADD UNIQUE v (b);", "PRIMARY a v u b"),
        (", KEY (a)); CREATE UNIQUE INDEX u ON k (c); ALTER TABLE k MODIFY a bigint;", "PRIMARY u a"),
        (", KEY (a)); CREATE UNIQUE INDEX u ON k (c); ALTER TABLE k ADD FOREIGN KEY (b) REFERENCES p (id);", "PRIMARY u a b"),
        (", CONSTRAINT u UNIQUE (a), CONSTRAINT v UNIQUE w (b));", "PRIMARY w u"),
        (" REFERENCES p (id), KEY (a));", "PRIMARY c a"),
        (", CONSTRAINT f FOREIGN KEY i (a) REFERENCES p (id), FOREIGN KEY j (c) REFERENCES p (id));", "PRIMARY f j"),
        (", FOREIGN KEY (a) REFERENCES p (id), FOREIGN KEY (a, b) REFERENCES p (a, b));", "PRIMARY a"),
        (", FOREIGN KEY (a) REFERENCES p (id), KEY (c)); CREATE INDEX x ON k (a, b);", "PRIMARY c x"),
        (", KEY (a), KEY (c)); DROP INDEX a ON k; ALTER TABLE k DROP PRIMARY KEY; CREATE UNIQUE INDEX u ON k (b);", "u c"),
    ];
    for server in [Mysql, Mariadb] {
        for (rest, expected) in cases {
            assert_eq!(index_names(&table(server, &format!("{K}{rest}"), "k")), expected, "{rest}");
        }
    }
}

#[test]
fn postgres_orders_and_names_its_indexes() {
    #[rustfmt::skip]
    let cases = [
        ("CREATE TABLE k (a int UNIQUE, id int PRIMARY KEY UNIQUE, b int, UNIQUE (a, b));", "k_pkey k_a_key k_a_b_key"),
        ("CREATE TABLE k (a text UNIQUE); ALTER TABLE k ADD PRIMARY KEY (a);", "k_a_key k_pkey"),
        ("CREATE TABLE k (a text); CREATE INDEX ON k (a); CREATE INDEX ON k (a DESC);", "k_a_idx k_a_idx1"),
        ("CREATE TABLE k (a text, b int); CREATE INDEX ON k (lower(a), (b + 1)) INCLUDE (b);", "k_lower_expr_b_idx"),
        ("CREATE TABLE k (a int); CREATE UNIQUE INDEX i ON k (a); ALTER TABLE k ADD CONSTRAINT u UNIQUE USING INDEX i;", "u"),
        ("CREATE TABLE k (a int UNIQUE, b int UNIQUE); ALTER TABLE k DROP a; ALTER INDEX k_b_key RENAME TO i;", "i"),
    ];
    for (setup, expected) in cases {
        assert_eq!(index_names(&table(Postgres, setup, "k")), expected, "{setup}");
    }
    let (name, column) = ("t".repeat(40), "c".repeat(40));
    let long = table(Postgres, &format!("CREATE TABLE {name} ({column} int UNIQUE);"), &name);
    assert_eq!(index_names(&long), format!("{}_{}_key", &name[..29], &column[..29]));
}

#[test]
fn checks_and_foreign_keys_get_each_servers_names() {
    let setup = format!("{K} REFERENCES p (id), CHECK (a > b), CHECK (a > 0));");
    for (server, expected) in [
        (Postgres, ["k_a_check", "k_check", "k_c_fkey"]),
        (Mysql, ["k_chk_1", "k_chk_2", "k_ibfk_1"]),
        (Mariadb, ["CONSTRAINT_1", "CONSTRAINT_2", "k_ibfk_1"]),
    ] {
        let program = bind(server, &setup, "INSERT INTO k (id, b) VALUES (1, 1)").unwrap();
        let k = &program.schema.tables[1];
        assert_eq!([&*k.checks[0].name, &k.checks[1].name, &k.foreign_keys[0].name], expected);
    }
}

#[test]
fn a_parents_children_are_checked_by_age_but_on_mariadb_by_name() {
    let setup = "CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE old (a int, CONSTRAINT z FOREIGN KEY (a) REFERENCES p (id));
        CREATE TABLE young (a int, CONSTRAINT a FOREIGN KEY (a) REFERENCES p (id));";
    for (server, first) in [(Postgres, "old"), (Mysql, "old"), (Mariadb, "young")] {
        let schema = bind(server, setup, "DELETE FROM p").unwrap().schema;
        assert_eq!(schema.table(schema.tables[0].referenced_by[0].0).name, first);
    }
}

#[test]
fn migrations_leave_the_final_table() {
    let setup = "CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (a int CHECK (a > 0), b int, r int REFERENCES p (id));
        ALTER TABLE t RENAME TO k;
        ALTER TABLE p RENAME COLUMN id TO n;
        ALTER TABLE k ADD COLUMN c int NOT NULL DEFAULT 5, DROP COLUMN b;
        ALTER TABLE k ALTER COLUMN c DROP DEFAULT;";
    for server in Server::ALL {
        let program = bind(server, setup, "INSERT INTO k VALUES (1, 2, 3)").unwrap();
        let k = &program.schema.tables[1];
        assert_eq!(
            k.columns.iter().map(|column| &*column.name).collect::<Vec<_>>(),
            ["a", "r", "c"]
        );
        assert!(k.columns[2].not_null && k.columns[2].default.is_none());
        assert_eq!((k.checks.len(), k.foreign_keys[0].columns[0].index()), (1, 1));
    }
}

#[test]
fn sequences_take_their_range_from_their_type_and_direction() {
    let setup = "CREATE SEQUENCE down INCREMENT BY -2;
        CREATE TABLE k (a smallserial, b int DEFAULT nextval('public.down'), c int GENERATED BY DEFAULT AS IDENTITY (START 7));";
    let schema = bind(Postgres, setup, "INSERT INTO k DEFAULT VALUES").unwrap().schema;
    let found: Vec<_> =
        schema.sequences.iter().map(|s| (&*s.name, s.start, s.increment, s.max)).collect();
    assert_eq!(
        found,
        [("down", -1, -2, -1), ("k_a_seq", 1, 1, 32_767), ("k_c_seq", 7, 1, i32::MAX.into())]
    );
}

#[test]
fn ddl_after_rows_runs_in_its_turn_unless_it_only_adds() {
    let filled = "CREATE TABLE k (a int, b int DEFAULT 1); INSERT INTO k (a) VALUES (1);";
    for server in Server::ALL {
        let grown = table(
            server,
            &format!("{filled} CREATE INDEX i ON k (a); ALTER TABLE k ADD c int;"),
            "k",
        );
        assert_eq!((grown.columns.len(), grown.indexes.len()), (3, 1));
        for change in ["ALTER TABLE k ALTER b SET DEFAULT 2", "ALTER TABLE k DROP b", "TRUNCATE k"]
        {
            let program = bind(server, &format!("{filled} {change};"), "SELECT * FROM k").unwrap();
            let runs =
                program.setup_statements().map(|(catalog, id)| catalog.statement(id).as_data());
            assert_eq!(Vec::from_iter(runs.map(|data| data.is_some())), [true, false], "{change}");
        }
    }
}

#[test]
fn a_mistake_is_named() {
    #[rustfmt::skip]
    let cases = [
        (Postgres, "CREATE TABLE k (a integr);", "there is no type `integr`"),
        (Postgres, "CREATE TABLE k (a int PRIMRY KEY);", "found `PRIMRY`"),
        (Postgres, "CREATE TABLE k (a int, a int);", "declared twice"),
        (Postgres, "CREATE TABLE k (a int,);", "expected a name"),
        (Postgres, "CREATE TABLE k (a int, PRIMARY KEY (b));", "no column `b`"),
        (Postgres, "CREATE TABLE k (a int CHECK (b > 0));", "`b`"),
        (Postgres, "CREATE TABLE k (a int); CREATE TABLE k (a int);", "already exists"),
        (Postgres, "CREATE TABLE k (a int); CREATE INDEX ON q (a);", "there is no table `q`"),
        (Postgres, "CREATE TABLE k (a int REFERENCES q);", "`q`, which is not a table"),
        (Postgres, "CREATE TABLE k (a int AUTO_INCREMENT);", "PostgreSQL has no AUTO_INCREMENT"),
        (Mysql, "CREATE TABLE k (a int AUTO_INCREMENT);", "no key starts with"),
        (Mysql, "CREATE TABLE p (id bigint PRIMARY KEY); CREATE TABLE k (a int REFERENCES p (id));", "types differ"),
    ];
    for (server, setup, cause) in cases {
        assert_refused(server, setup, "INSERT INTO k (a) VALUES (1)", BadInput, cause);
    }
}

#[test]
fn what_a_server_would_take_is_not_called_a_mistake() {
    #[rustfmt::skip]
    let cases = [
        (Postgres, "CREATE TABLE k (a date) PARTITION BY HASH (a); CREATE TABLE p PARTITION OF k FOR VALUES WITH (MODULUS 1, REMAINDER 0);", "partitions by hash"),
        (Postgres, "CREATE TABLE k (a int); ALTER TABLE k FORCE ROW LEVEL SECURITY;", "row-level security"),
        (Mysql, "CREATE TABLE k (a int); SET GLOBAL innodb_deadlock_detect = 0;", "innodb_deadlock_detect"),
        (Mysql, "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE k (a int REFERENCES p (id) ON DELETE SET DEFAULT);", "SET DEFAULT"),
    ];
    for (server, setup, cause) in cases {
        assert_refused(server, setup, "INSERT INTO k (a) VALUES (1)", Unmodelled, cause);
    }
    let cached = "CREATE SEQUENCE s CACHE 20;";
    assert_refused(Postgres, cached, "SELECT nextval('s')", Unmodelled, "sequence");
    assert_refused(Postgres, cached, "SELECT nextval('z')", BadInput, "sequence");
}

#[test]
fn no_statement_that_is_cut_short_panics() {
    let words = "CREATE TABLE k ( a decimal ( 4 , 1 ) DEFAULT 1 CHECK ( a > 0 ) , CONSTRAINT c UNIQUE ( a DESC ) , \
        FOREIGN KEY ( a ) REFERENCES k ( a ) ON DELETE CASCADE ) ; ALTER TABLE k ADD UNIQUE ( a ) , DROP COLUMN a , \
        ADD b int , ADD PRIMARY KEY ( b ) ; CREATE INDEX i ON k ( b ) ;";
    let words: Vec<&str> = words.split(' ').collect();
    for server in Server::ALL {
        let binds = |end: &usize| {
            bind(server, &format!("{};", words[..*end].join(" ")), "SELECT * FROM k").is_ok()
        };
        let bound: Vec<usize> = (1..=words.len()).filter(binds).collect();
        assert!(
            bound.len() < words.len() / 4 && bound.contains(&words.len()),
            "{server}: {bound:?}"
        );
    }
}

#[test]
fn a_definer_may_be_the_current_user() {
    let setup =
        "CREATE TABLE k (a int); CREATE DEFINER = CURRENT_USER() VIEW v AS SELECT a FROM k;";
    super::bind(Mysql, setup, "SELECT a FROM v").unwrap();
}

#[test]
fn a_dropped_schema_takes_its_tables_and_the_triggers_of_its_functions() {
    let setup = "CREATE SCHEMA s; CREATE TABLE s.u (v int); CREATE TABLE t (v int);
        CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER f BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION s.f();";
    assert_eq!(table(Postgres, setup, "t").triggers.len(), 1);
    let dropped = format!("{setup} DROP SCHEMA IF EXISTS s CASCADE;");
    assert!(table(Postgres, &dropped, "t").triggers.is_empty());
    assert_refused(Postgres, &dropped, "SELECT * FROM s.u", BadInput, "no table");
    let renamed = format!("{setup} ALTER SCHEMA s RENAME TO z;");
    assert_refused(Postgres, &renamed, "SELECT 1", Unmodelled, "renaming a schema");
}

#[test]
fn an_event_trigger_stops_only_ddl() {
    let setup = "CREATE TABLE t (v int);
        CREATE EVENT TRIGGER e ON ddl_command_start EXECUTE FUNCTION forbid();";
    assert!(bind(Postgres, setup, "DELETE FROM t").is_ok());
    assert_refused(Postgres, setup, "ALTER TABLE t ADD w int", Unmodelled, "event trigger `e`");
    assert!(bind(Postgres, &format!("{setup} DROP EVENT TRIGGER e;"), "DROP TABLE t").is_ok());
}

#[test]
fn a_count_is_not_taken_for_a_question_of_what_exists() {
    let setup = "DO $$ BEGIN IF EXISTS (SELECT count(*) FROM pg_tables WHERE tablename = 'x') THEN
        CREATE TABLE t (v int); END IF; END $$;";
    assert_refused(Postgres, setup, "SELECT 1", Unmodelled, "this condition");
}

#[test]
fn a_rule_on_a_view_is_not_passed_over() {
    let setup = "CREATE TABLE t (v int); CREATE VIEW w AS SELECT v FROM t;
        CREATE RULE keep AS ON DELETE TO w DO INSTEAD NOTHING;";
    assert_refused(Postgres, setup, "DELETE FROM w", Unmodelled, "the rule `keep`");
}

//! The planner, held to what EXPLAIN gives on tables of each age and size.

use std::sync::Arc;

use simdb_engines::Engine;
use simdb_models::condition::Statistics;
use simdb_models::history::Detail;
use simdb_models::profile::{Profile, Server};
use simdb_models::target::{Level, Target};

use crate::transcript::parse;

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, k int, a int, b int, v int);
    CREATE INDEX t_k ON t (k);
    CREATE INDEX t_ab ON t (a, b);
    CREATE TABLE wide (id int PRIMARY KEY, k int, name varchar(255), state text);
    CREATE INDEX wide_k ON wide (k);
    CREATE INDEX wide_new ON wide (id) WHERE state = 'new';";

const ROWS: &str = "
    INSERT INTO t VALUES (1, 1, 1, 1, 1, 0), (2, 2, 1, 1, 2, 0), (3, 3, 2, 2, 1, 1);
    INSERT INTO wide VALUES (1, 1, 'x', 'new'), (2, 1, 'y', 'old');";

fn engine(profile: Profile, setup: &str, sql: &str) -> Engine {
    let script = &parse(&format!("{TABLES}{setup}"), &format!("a: {sql}"), Server::Postgres)[0];
    Engine::new(Arc::new(simdb_sql::bind(script, profile).unwrap()), Level::ReadCommitted).unwrap()
}

/// The scans of the statement in alphabetical order, each as its method and its index or table.
fn paths(engine: &Engine) -> String {
    let mut paths = Vec::new();
    for path in engine.assumed_paths() {
        let method = path.method.name().split(' ').next().unwrap_or_default();
        paths.push(format!("{method} {}", path.index.unwrap_or(path.alias)));
    }
    paths.sort();
    paths.join(", ")
}

#[track_caller]
fn check(plans: &str) {
    check_for(Statistics::Fresh, plans);
}

#[track_caller]
fn check_for(kind: Statistics, plans: &str) {
    for (sql, expected) in plans.lines().filter_map(|line| line.split_once("=>")) {
        let fresh = engine(Profile::newest(Server::Postgres), ROWS, sql.trim());
        let plannings = fresh.plannings(&fresh.start(Detail::Nothing).unwrap(), &[kind]);
        assert_eq!(paths(plannings[0].as_ref().unwrap_or(&fresh)), expected.trim(), "{sql}");
    }
}

#[test]
fn the_shape_of_a_condition_decides() {
    let plans = "
        SELECT * FROM t WHERE id = 1 AND v = 2 => Index t_pkey
        SELECT * FROM t WHERE id = 1 AND u = 1 => Index t_u_key
        SELECT * FROM t WHERE id IN (1, 2)     => Bitmap t_pkey
        SELECT * FROM t WHERE id > 1           => Bitmap t_pkey
        SELECT * FROM t WHERE id <> 1          => Seq t
        SELECT * FROM t WHERE id + 0 = 1       => Seq t
        SELECT * FROM t WHERE k = 1            => Bitmap t_k
        SELECT * FROM t WHERE k = 1 OR id = 2  => Bitmap t_k
        SELECT * FROM t WHERE a = 1 AND b = 2  => Index t_ab
        SELECT * FROM t WHERE b = 2            => Seq t";
    check(plans);
}

#[test]
fn an_order_or_a_limit_can_make_an_index_worth_following() {
    let plans = "
        SELECT * FROM t ORDER BY id DESC                => Index t_pkey
        SELECT * FROM t WHERE k = 1 LIMIT 1             => Seq t
        SELECT * FROM t WHERE v = 1 ORDER BY id LIMIT 1 => Index t_pkey
        SELECT * FROM t WHERE v = 1 ORDER BY id LIMIT 5 => Seq t
        SELECT * FROM t ORDER BY k, id LIMIT 1          => Index t_k
        SELECT max(k) FROM t                            => Index t_k
        SELECT sum(k) FROM t                            => Seq t";
    check(plans);
}

#[test]
fn wide_rows_and_partial_indexes_change_the_price() {
    let plans = "
        SELECT * FROM wide WHERE id > 1                            => Seq wide
        SELECT * FROM wide WHERE k = 1                             => Index wide_k
        SELECT * FROM wide WHERE state = 'new' ORDER BY id LIMIT 1 => Index wide_new
        SELECT * FROM wide WHERE state = 'old' ORDER BY id LIMIT 1 => Seq wide";
    check(plans);
}

#[test]
fn a_join_looks_up_few_rows_and_hashes_many() {
    let plans = "
        SELECT * FROM t JOIN wide w ON w.id = t.k WHERE t.id = 1         => Index t_pkey, Index wide_pkey
        SELECT * FROM t JOIN wide w ON w.id = t.v                        => Seq t, Seq w
        DELETE FROM t WHERE id IN (SELECT k FROM wide LIMIT 1)           => Index t_pkey, Seq wide
        DELETE FROM t WHERE NOT EXISTS (SELECT FROM wide WHERE id = t.v) => Seq t, Seq wide
        DELETE FROM wide USING (VALUES (1), (2)) s (n) WHERE id = n      => Seq wide";
    check(plans);
}

#[test]
fn a_small_analyzed_table_is_read_whole_even_for_its_key() {
    let plans = "
        SELECT * FROM t WHERE id = 1                             => Seq t
        SELECT * FROM t WHERE k = 1                              => Seq t
        SELECT * FROM t WHERE v = 1 ORDER BY id LIMIT 1          => Seq t
        SELECT max(k) FROM t                                     => Seq t
        SELECT * FROM t JOIN wide w ON w.id = t.k WHERE t.id = 1 => Seq t, Seq w";
    check_for(Statistics::Analyzed, plans);
    check_for(Statistics::Stale, plans);
}

#[test]
fn a_large_table_is_searched_by_any_index_that_applies() {
    let plans = "
        SELECT * FROM t WHERE id IN (1, 2)                       => Index t_pkey
        SELECT * FROM t WHERE id < 3                             => Index t_pkey
        SELECT * FROM t WHERE k = 1                              => Index t_k
        SELECT * FROM t WHERE k = 1 LIMIT 1                      => Index t_k
        SELECT * FROM t WHERE k = 1 OR id = 2                    => Bitmap t_k
        SELECT * FROM t WHERE v = 1                              => Seq t
        SELECT * FROM t WHERE v = 0 ORDER BY id LIMIT 1          => Index t_pkey
        SELECT * FROM t WHERE v = 1 ORDER BY id LIMIT 1          => Seq t
        SELECT * FROM t JOIN wide w ON w.id = t.k WHERE t.id = 1 => Index t_pkey, Index wide_pkey";
    check_for(Statistics::Large, plans);
}

#[test]
fn the_setup_can_tell_the_planner_that_a_table_is_small() {
    let path = |engine_name: &str, setup: &str| {
        let profile = Target::parse(engine_name).unwrap().profile;
        paths(&engine(profile, setup, "SELECT * FROM t WHERE id = 1"))
    };
    let many = "INSERT INTO t SELECT n, n FROM generate_series(1, 2000) n; ANALYZE t;";
    let indexed = format!("{ROWS} CREATE INDEX ON t (v);");
    assert_eq!(path("postgres", &format!("{ROWS} ANALYZE t;")), "Seq t");
    assert_eq!(path("postgres", &format!("ANALYZE t; {ROWS}")), "Seq t");
    assert_eq!(path("postgres", &format!("{ROWS} ANALYZE wide;")), "Index t_pkey");
    assert_eq!(path("postgres", many), "Index t_pkey");
    // From release 18 an index counts the rows only where autovacuum is on, which a search tries.
    assert_eq!(path("postgres", &indexed), "Index t_pkey");
    assert_eq!(path("postgres-17", &indexed), "Seq t");
}

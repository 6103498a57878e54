//! `clean` removes a dead run's schema, and nothing else.

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::{Fate, Options, clean};

use crate::servers::{Live, eventually, on_each_server};

fn fates(live: &Live) -> Vec<Fate> {
    let leftovers = clean(live.url.as_str(), &Options::default(), false).unwrap();
    leftovers.into_iter().map(|leftover| leftover.fate).collect()
}

#[test]
#[ignore = "needs real servers"]
fn a_live_runs_schema_and_a_users_own_are_left_alone() {
    on_each_server(|live| {
        live.admin("CREATE SCHEMA simdb_ffffffffffffffff; CREATE SCHEMA simdb_notes");
        let mut recorder = live.recorder();
        recorder.record(&live.script("a: SELECT 1"), Level::ReadCommitted, &[]).unwrap();
        assert!(matches!(fates(live)[..], [Fate::InUse, Fate::Foreign(_)]));
        assert_eq!(live.scratch_schemas().len(), 3);
        live.admin("DROP SCHEMA simdb_ffffffffffffffff; DROP SCHEMA simdb_notes");
    });
}

#[test]
#[ignore = "needs real servers"]
fn a_schema_that_the_users_tables_have_come_to_need_is_kept() {
    let live = Live::take(Server::Postgres);
    let setup =
        "CREATE EXTENSION citext; CREATE TABLE t (id serial PRIMARY KEY, name citext DEFAULT 'a');
        CREATE VIEW v AS TABLE t;\n---\na: SELECT 1";
    let mut recorder = live.recorder();
    recorder.record(&live.script(setup), Level::ReadCommitted, &[]).unwrap();
    std::mem::forget(recorder);
    let schema = live.scratch_schemas().remove(0);
    let kill = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{schema}'"
    );
    eventually("the run's sessions end", || live.admin(&kill).is_empty());
    assert!(live.recorder().server().notes.iter().any(|note| note.contains(&schema)));

    live.admin(&format!("CREATE TABLE people (email {schema}.citext)"));
    assert_eq!(
        fates(&live),
        [Fate::Kept("the table column public.people.email depends on it".into())]
    );
    live.admin("DROP TABLE people");
    assert_eq!(fates(&live), [Fate::Removed]);
    assert_eq!(live.admin("SELECT 1 FROM pg_extension WHERE extname = 'citext'"), [""; 0]);
}

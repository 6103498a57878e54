//! `clean` removes a dead run's schema, and nothing else.

use std::time::Duration;

use simdb_models::profile::Server;
use simdb_models::target::Level;
use simdb_recorder::{Fate, Options, Recorder, clean};

use crate::servers::{Live, eventually, on_each_server, results};

fn fates(live: &Live) -> Vec<Fate> {
    let leftovers = clean(live.url.as_str(), &Options::default(), false).unwrap();
    leftovers.into_iter().map(|leftover| leftover.fate).collect()
}

fn impatient(live: &Live) -> Recorder {
    let options = Options { timeout: Duration::from_secs(2), ..Options::default() };
    Recorder::connect(live.url.as_str(), options).unwrap()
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
    let refusal = impatient(&live).record(&live.script(setup), Level::ReadCommitted, &[]);
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains(&schema) && refusal.contains("`simdb clean`"), "{refusal}");

    live.admin(&format!("CREATE TABLE people (email {schema}.citext)"));
    assert_eq!(
        fates(&live),
        [Fate::Kept("the table column public.people.email depends on it".into())]
    );
    live.admin("DROP TABLE people");
    assert_eq!(fates(&live), [Fate::Removed]);
    assert_eq!(live.admin("SELECT 1 FROM pg_extension WHERE extname = 'citext'"), [""; 0]);
}

const CITEXT: &str = "CREATE EXTENSION citext;\n---\na: SELECT 'a'::citext = 'A'";

#[test]
#[ignore = "needs real servers"]
fn a_live_run_does_not_drop_a_column_that_has_come_to_use_its_extension() {
    let live = Live::take(Server::Postgres);
    let (mut recorder, script) = (live.recorder(), live.script(CITEXT));
    recorder.record(&script, Level::ReadCommitted, &[]).unwrap();
    let schema = live.scratch_schemas().remove(0);
    live.admin(&format!("CREATE TABLE people AS SELECT 'ann'::{schema}.citext AS email"));
    let next = recorder.record(&script, Level::ReadCommitted, &[]).unwrap_err();
    for refusal in [next, recorder.close().unwrap_err()].map(|it| it.to_string()) {
        assert!(refusal.contains("public.people.email depends on it"), "{refusal}");
    }
    live.admin("ALTER EXTENSION citext SET SCHEMA public");
    assert_eq!(fates(&live), [Fate::Removed]);
    assert_eq!(live.admin("SELECT email FROM people"), ["ann"]);
    live.admin("DROP TABLE people; DROP EXTENSION citext");
}

#[test]
#[ignore = "needs real servers"]
fn nothing_of_a_runs_own_passes_for_a_users_object() {
    let live = Live::take(Server::Postgres);
    let names =
        "btree_gin btree_gist citext hstore intarray ltree pg_trgm pgcrypto unaccent uuid-ossp";
    let setup =
        names.split(' ').map(|name| format!("CREATE EXTENSION \"{name}\";\n")).collect::<String>();
    let script = live.script(&format!(
        "{setup}CREATE TABLE t (id serial, v citext DEFAULT 'a' CHECK (v <> 'b'), EXCLUDE USING gist (id WITH =));
        CREATE VIEW w AS TABLE t; CREATE POLICY p ON t USING (v = 'a');
        CREATE DOMAIN d AS citext CHECK (VALUE <> 'c'); CREATE STATISTICS s ON id, v FROM t;
        ---
        a: CREATE TEMPORARY TABLE u (v citext DEFAULT 'a' CHECK (v <> 'b'))"
    ));
    let mut recorder = live.recorder();
    for _ in 0..2 {
        assert_eq!(
            results(&recorder.record(&script, Level::ReadCommitted, &[]).unwrap().trace),
            ["ok"]
        );
    }
    recorder.close().unwrap();
}

#[test]
#[ignore = "needs real servers"]
fn two_runs_that_need_one_extension_take_turns() {
    let live = Live::take(Server::Postgres);
    let script = live.script(CITEXT);
    std::thread::scope(|scope| {
        for mut recorder in [live.recorder(), live.recorder()] {
            let script = &script;
            scope.spawn(move || {
                for _ in 0..5 {
                    let run = recorder.record(script, Level::ReadCommitted, &[]).unwrap();
                    assert_eq!(results(&run.trace), ["t"]);
                }
            });
        }
    });
    let mut idle = live.recorder();
    idle.record(&script, Level::ReadCommitted, &[]).unwrap();
    let refusal = impatient(&live).record(&script, Level::ReadCommitted, &[]).unwrap_err();
    let place = format!("another run of simdb has it in its schema {}", live.scratch_schemas()[0]);
    assert!(refusal.to_string().contains(&place), "{refusal}");
}

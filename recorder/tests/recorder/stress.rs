//! Many clients on a real server, and what their history shows.

use std::sync::atomic::Ordering;
use std::time::Duration;

use simdb_checker::history::{self, History, Model, Outcome, Validity, Workload, judge};
use simdb_models::profile::Server;
use simdb_models::symptom::{AnomalyKind, Phenomenon};
use simdb_models::target::Level;
use simdb_recorder::Options;
use simdb_recorder::stress::{Plan, Stress};

use crate::servers::{Live, on_each_server};

fn plan(level: Level, seconds: u64) -> Plan {
    Plan { level: Some(level), duration: Duration::from_secs(seconds), ..Plan::default() }
}

/// The history, and the model that the server promises.
fn run(url: &str, plan: Plan) -> (History, Model) {
    let mut stress = Stress::prepare(url, Options::default(), plan).unwrap();
    let (mut file, model) = (Vec::new(), Model::promised_by(stress.target));
    stress.run(&mut file).unwrap();
    stress.close().unwrap();
    (history::read("stress.edn", &mut &file[..]).unwrap(), model)
}

#[test]
#[ignore = "needs real servers"]
fn mysql_shows_g_single_at_repeatable_read() {
    let live = Live::take(Server::Mysql);
    let judgement = judge(&run(live.url.as_str(), plan(Level::RepeatableRead, 10)).0);
    let kinds: Vec<_> = judgement.anomalies.iter().map(|anomaly| anomaly.kind).collect();
    assert!(kinds.contains(&AnomalyKind::plain(Phenomenon::GSingle)), "{kinds:?}");
}

#[test]
#[ignore = "needs real servers"]
fn postgres_shows_nothing_at_serializable() {
    let live = Live::take(Server::Postgres);
    let (history, _) = run(live.url.as_str(), plan(Level::Serializable, 10));
    assert!(history.count(Outcome::Ok) > 100 && history.count(Outcome::Fail) > 0);
    assert_eq!(judge(&history).anomalies, []);
}

#[test]
#[ignore = "needs real servers"]
fn each_server_keeps_its_promise_at_each_level() {
    on_each_server(|live| {
        let workloads = [Workload::ListAppend, Workload::RwRegister].into_iter().cycle();
        for (level, workload) in Level::ALL.into_iter().zip(workloads) {
            let (history, model) = run(live.url.as_str(), Plan { workload, ..plan(level, 1) });
            let judgement = judge(&history);
            assert_eq!(history.workload, workload);
            assert_eq!(judgement.validity(model), Validity::Valid, "{level}: {judgement:?}");
        }
    });
}

/// A kill that strikes a COMMIT may come before or after it takes effect.
#[test]
#[ignore = "needs real servers"]
fn killed_clients_connect_again_and_raise_no_false_alarm() {
    let live = Live::take(Server::Postgres);
    let before = live.scratch_schemas();
    let (options, plan) = (Options::default(), plan(Level::Serializable, 120));
    let interrupt = options.interrupt.clone();
    let mut stress = Stress::prepare(live.url.as_str(), options, plan).unwrap();
    let schema = live.scratch_schemas().into_iter().find(|name| !before.contains(name)).unwrap();
    let kill = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
         WHERE application_name = '{schema}' AND query = 'COMMIT'"
    );
    let mut file = Vec::new();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| stress.run(&mut file));
        let mut killed = 0;
        while killed < 100 && !running.is_finished() {
            killed += live.admin(&kill).len();
        }
        interrupt.store(true, Ordering::Relaxed);
        assert!(running.join().unwrap().unwrap()[0].contains("more than a conflict"));
    });
    stress.close().unwrap();
    let history = history::read("stress.edn", &mut &file[..]).unwrap();
    assert!(history.count(Outcome::Info) > 0);
    assert_eq!(judge(&history).anomalies, []);
    assert_eq!(live.scratch_schemas(), before);
}

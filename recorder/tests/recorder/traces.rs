//! The models against what real servers did with the catalogue. `scripts/record-traces` records it.

use simdb_checker::trace::{self, CheckOptions, Observation};
use simdb_models::profile::{Profile, Server};
use simdb_models::target::Level;
use simdb_scenarios::{catalogue, file};

fn observations(server: Server) -> Vec<Observation> {
    let path = format!("{}/traces/{server}.jsonl", env!("CARGO_MANIFEST_DIR"));
    trace::read(&path, &std::fs::read_to_string(&path).unwrap()).unwrap()
}

fn find(server: Server, name: &str, level: Level) -> Observation {
    let wanted = |seen: &Observation| {
        seen.script.file.name.ends_with(&format!("({name})")) && seen.trace.isolation == level
    };
    observations(server).into_iter().find(wanted).unwrap()
}

#[test]
fn the_models_predict_every_recorded_run() {
    for observation in Server::ALL.into_iter().flat_map(observations) {
        let difference =
            trace::check(&observation, CheckOptions::default()).unwrap().comparison.difference;
        assert_eq!(
            difference, None,
            "{} at {}",
            observation.script.file.name, observation.trace.isolation
        );
    }
}

#[test]
fn every_built_in_is_recorded_as_it_now_stands() {
    let steps = |script: &simdb_models::script::Script| {
        script.steps.iter().map(|step| step.sql.one_line()).collect::<Vec<_>>()
    };
    for server in Server::ALL {
        let recorded: Vec<_> =
            observations(server).iter().map(|seen| steps(&seen.script)).collect();
        for entry in catalogue::ENTRIES {
            let current = steps(&file::load(entry.name, server).unwrap()[0]);
            assert!(
                recorded.contains(&current),
                "{} on {server}: run scripts/record-traces",
                entry.name
            );
        }
    }
}

#[test]
fn a_changed_value_or_another_engine_disagrees() {
    let mut observation = find(Server::Mysql, "p4", Level::RepeatableRead);
    let as_mariadb =
        CheckOptions { profile: Some(Profile::newest(Server::Mariadb)), ..CheckOptions::default() };
    assert!(!trace::check(&observation, as_mariadb).unwrap().agrees());
    let rows = observation.trace.steps.iter_mut().find_map(|step| step.rows.as_mut()).unwrap();
    rows[0][0] = Some("4711".to_owned());
    assert!(!trace::check(&observation, CheckOptions::default()).unwrap().agrees());
}

/// In the first two every reading is one instant, so each row matches `seen = now()`. In the third a
/// client without autocommit goes on after an error.
#[test]
fn a_trace_of_format_1_is_checked_as_it_was_recorded() {
    let text = include_str!("../../traces/format-1.jsonl");
    let agreeing = |text: &str| -> Vec<bool> {
        let check = |seen| trace::check(&seen, CheckOptions::default()).unwrap().agrees();
        trace::read("format-1.jsonl", text).unwrap().into_iter().map(check).collect()
    };
    assert_eq!(agreeing(text), [true; 3]);
    assert_eq!(agreeing(&text.replace("\"format_version\":1", "\"format_version\":2")), [false; 3]);
}

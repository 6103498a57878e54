//! The wording of results that the commands' transcripts do not show, and the JSON that is read back.

mod pages;
mod sentences;
mod shards;

use simdb_checker::tasks::Scenario;
use simdb_models::script::Script;
use simdb_models::target::Target;

/// `scenario` is the name of a built-in, or steps on a small table with `|` between them.
fn load(scenario: &str, engine: &str) -> (Vec<Script>, Target) {
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 10), (2, 20);";
    let scenario = match scenario.contains(':') {
        true => Scenario::from_text(
            "test.sql",
            format!("{setup}\n---\n{}", scenario.replace('|', "\n")),
        ),
        false => Scenario::named(scenario),
    };
    let target = Target::parse(engine).unwrap();
    (scenario.scripts(target.server()).unwrap(), target)
}

//! The setup of a scenario, and the text of its whole file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::quoted;
use simdb_models::condition::{Pins, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::Target;
use simdb_scenarios::file;

use super::catalog::{Catalog, Name};
use super::definition::terminated;
use super::part::Part;
use super::rows::Rows;
use crate::anomaly::Edges;
use crate::schedule::Simulation;
use crate::tasks::engine_name;

/// Each set of plans takes a search of its own, and longer requests have too many. They get the plans of a new
/// database, which is what a test runs on.
pub const MOST_STEPS_FOR_ALL_PLANS: usize = 16;

/// The server, and the rows that the clients find there.
#[derive(Clone)]
pub struct Stage {
    pub catalog: Arc<Catalog>,
    pub target: Target,
    /// In seconds since 1970, if it matters and is known.
    pub clock: Option<i64>,
    pub rows: Rows,
    /// The next value of each sequence or AUTO_INCREMENT counter that is not to start afresh.
    pub counters: BTreeMap<String, i64>,
}

impl Stage {
    pub fn text(&self, parts: &[Part]) -> String {
        let (catalog, server) = (&self.catalog, self.target.server());
        let named =
            parts.iter().flat_map(|part| &part.steps).flat_map(|step| step.names.iter().cloned());
        let needed = catalog.closure(named.collect());
        let mut text = format!(
            "-- engine: {}\n-- isolation: {}\n",
            engine_name(self.target.profile),
            self.target.level
        );
        let settings = self.target.profile.changed_variables();
        let settings = settings.iter().map(|(name, value)| format!("{name}={value}")).join(", ");
        let is_long =
            parts.iter().map(|part| part.steps.len()).sum::<usize>() > MOST_STEPS_FOR_ALL_PLANS;
        let plans = is_long.then(|| vec![Statistics::Fresh]);
        let pins = Pins { clock: self.clock, plans, ..Pins::default() }.written().join(", ");
        for (key, value) in
            [("settings", settings), ("pin", pins)].iter().filter(|(_, it)| !it.is_empty())
        {
            text += &format!("-- {key}: {value}\n");
        }
        let definitions = |is_late: bool| {
            let own = catalog.definitions(&needed).filter(|it| it.after_rows == is_late);
            own.map(|it| terminated(&it.sql, server)).join("")
        };
        text += &definitions(false);
        let tables = catalog
            .parents_first(self.rows.iter().map(|(table, _)| table).unique().collect())
            .into_iter();
        for table in tables.filter(|table| needed.contains(&***table)) {
            let rows = self.rows.of(table).map(|row| &**row);
            text.extend(
                catalog.schema.insert(server, catalog.spelt(table), rows).map(|sql| sql + ";\n"),
            );
        }
        for (counter, next) in &self.counters {
            text += &match server.is_postgres() {
                true => {
                    let name = counter
                        .split('.')
                        .map(|part| format!("\"{}\"", part.replace('"', "\"\"")))
                        .join(".");
                    format!("SELECT setval({}, {next}, false);\n", quoted(server, &name))
                }
                false => {
                    format!("ALTER TABLE {} AUTO_INCREMENT = {next};\n", catalog.spelt(counter))
                }
            };
        }
        text += &definitions(true);
        for part in parts {
            for (at, step) in part.steps.iter().enumerate() {
                text.extend(step.calls.as_ref().map(|it| part.sql(&it.1, at, catalog) + ";\n"));
            }
        }
        text += "---\n";
        text + &parts.iter().map(|part| part.text(catalog)).join("\n")
    }

    pub fn simulation(&self, text: &str) -> Result<Arc<Simulation>, Diagnostic> {
        let scripts = file::parse("the request", text, self.target.server())?;
        Simulation::new(&scripts[0], self.target, Edges::default())
    }

    /// Keeps the counters of the tables that these clients insert into, and moves each past its table's rows.
    pub fn count_past_rows(&mut self, parts: &[Part]) {
        let steps = || parts.iter().flat_map(|part| &part.steps);
        let tables: BTreeSet<&Name> = steps().flat_map(|step| &step.access.inserts).collect();
        for table in tables {
            let Some((at, counter)) =
                self.catalog.keys(table).ok().and_then(|it| it.counted.as_ref())
            else {
                continue;
            };
            let keys = self.rows.of(table).filter_map(|row| row[*at].as_ref()?.parse::<i64>().ok());
            if let Some(next) = keys.max().map(|last| last.saturating_add(1)) {
                let known = self.counters.entry(counter.clone()).or_insert(next);
                *known = next.max(*known);
            }
        }
    }
}

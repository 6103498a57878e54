//! One run, put into words once for every kind of output: the terminal, HTML and the graph formats.
//!
//! A [`Story`] is a schedule as a list of [`Beat`]s, one for each stretch of time in which a statement
//! runs. Where the model ran it, it is told from the frames of a replay: the `narrator` words the
//! engine's events, and a [`Scene`] shows the versions and locks. Where a real server ran it, it is
//! told from the trace alone. A [`Diagram`] is its dependency graph, with a sentence for each edge.

mod dependencies;
pub mod history;
mod locked_up;
mod locks;
mod names;
mod narrator;
mod recorded;
mod replayed;
mod results;
mod scene;

use serde::Serialize;
use simdb_models::id::{ClientId, StepId};
use simdb_models::script::Script;

pub use dependencies::Diagram;
pub use names::{Insides, Names};
pub use replayed::Telling;
pub use results::outcome;
pub use scene::{NumberLine, Scene, Version};

use crate::sentences::glossary::Glossary;
use crate::words::{Line, verb};

#[derive(Clone, Debug, Serialize)]
pub struct Story {
    pub clients: Vec<String>,
    pub beats: Vec<Beat>,
    /// The final tables, and what held or broke.
    pub ending: Vec<Line>,
    /// Its errors and its locks, explained.
    terms: Glossary,
}

/// A stretch of time in which one statement runs.
#[derive(Clone, Debug, Serialize)]
pub struct Beat {
    pub client: usize,
    /// `None` for the ROLLBACK that a client sends by itself.
    pub step: Option<usize>,
    pub sql: String,
    /// The statement began in an earlier beat.
    pub resumed: bool,
    pub results: Vec<Line>,
    /// What the engine did, and why.
    pub notes: Vec<String>,
    /// The engine afterwards, if that was asked for and has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<Scene>,
    /// The deadlock whose victim this statement is.
    #[serde(skip_serializing_if = "Option::is_none")]
    deadlock: Option<Deadlock>,
}

#[derive(Clone, Debug, Serialize)]
struct Deadlock {
    /// Each client waits for the next, and the last for the first.
    cycle: Vec<usize>,
    victim: usize,
}

impl Story {
    fn new(script: &Script, beats: Vec<Beat>) -> Story {
        let clients = script.clients.iter().map(|client| client.name.clone()).collect();
        Story { clients, beats, ending: Vec::new(), terms: Glossary::default() }
    }
}

impl Beat {
    pub fn issued(script: &Script, id: StepId) -> Beat {
        let step = script.step(id);
        let condition = step.condition.as_ref().map(|sql| format!(" -- if {}", sql.one_line()));
        let sql = step.sql.one_line() + &condition.unwrap_or_default();
        Beat::new(step.client, Some(id), sql)
    }

    fn resumed(script: &Script, id: StepId) -> Beat {
        let step = script.step(id);
        Beat {
            resumed: true,
            ..Beat::new(step.client, Some(id), format!("({} resumes)", verb(step)))
        }
    }

    fn new(client: ClientId, step: Option<StepId>, sql: String) -> Beat {
        Beat {
            client: client.index(),
            step: step.map(StepId::number),
            sql,
            resumed: false,
            results: Vec::new(),
            notes: Vec::new(),
            scene: None,
            deadlock: None,
        }
    }
}

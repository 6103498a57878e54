//! What the page can ask for. Each task makes the calls that the command of its name makes.

use serde::{Deserialize, Serialize};
use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::Simulation;
use simdb_checker::search::{self, Options};
use simdb_checker::tasks::advise::advise_denying;
use simdb_checker::tasks::challenge::{self, Attempt};
use simdb_checker::tasks::play::Game;
use simdb_checker::tasks::{Scenario, Selection, diff, matrix};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::script::Script;
use simdb_models::target::{Level, Target};
use simdb_report::document::{self, Document};
use simdb_report::{Line, Telling, sentences};

use crate::catalogue::Catalogue;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    task: Task,
    scenario: Source,
    /// `ENGINE:LEVEL`.
    target: String,
    /// For a diff: what to compare it with.
    other: String,
    /// For a game: the client of each move so far, by name.
    moves: Vec<String>,
    hint: bool,
    /// For a search: the scenario that this one is meant to be the cure of.
    challenge: Option<Challenge>,
    /// For a header: the halves of the target that overrule it.
    engine: Option<String>,
    level: Option<Level>,
}

#[derive(Deserialize)]
struct Challenge {
    scenario: Source,
    target: String,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Task {
    #[default]
    Catalogue,
    Header,
    Explore,
    Run,
    Play,
    Advise,
    Diff,
    Matrix,
}

/// With no text, it is the built-in of this name.
#[derive(Default, Deserialize)]
struct Source {
    name: String,
    text: Option<String>,
}

/// What a file's `engine` and `isolation` lines ask for.
#[derive(Serialize)]
struct Asked {
    /// The same for as long as those lines are.
    lines: String,
    /// Empty if it has neither line.
    targets: Vec<NamedTarget>,
}

#[derive(Serialize)]
struct NamedTarget {
    engine: String,
    level: Level,
}

#[derive(Serialize)]
struct Explored {
    document: Document,
    /// What the scenario comes to as an answer to the challenge.
    attempt: Option<Line>,
    solved: bool,
}

#[derive(Serialize)]
struct Played {
    position: document::Position,
    /// How many of the moves could be made.
    moves: usize,
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key of an answer is a string")
}

impl Source {
    fn scenario(&self) -> Scenario {
        match &self.text {
            Some(text) => Scenario::from_text(&self.name, text),
            None => Scenario::named(&self.name),
        }
    }
}

impl Request {
    pub fn parse(text: &str) -> Result<Request, Diagnostic> {
        serde_json::from_str(text).map_err(|error| Diagnostic::new(format!("bad request: {error}")))
    }

    pub fn answer(&self, options: &Options) -> Result<String, Diagnostic> {
        let scenario = self.scenario.scenario();
        Ok(match self.task {
            Task::Catalogue => json(&Catalogue::new()?),
            Task::Header => json(&self.header()?),
            Task::Explore => json(&self.explore(options)?),
            Task::Play => json(&self.play(options)?),
            Task::Run => {
                let (scripts, target) = self.load()?;
                let simulation = Simulation::new(&scripts[0], target, Edges::default())?;
                let races = search::races(&simulation, &[], 0, options)?;
                json(&document::predicted(&races, Telling::Staged, &|| false)?)
            }
            Task::Advise => {
                let (scripts, target) = self.load()?;
                json(&document::fixes(&advise_denying(&scripts, target, &[], options)?))
            }
            Task::Diff => {
                let found =
                    diff::diff(&scenario, [target(&self.target)?, target(&self.other)?], options)?;
                json(&document::diff(scenario.name(), &found, false, Telling::Staged)?)
            }
            Task::Matrix => {
                let picked = target(&self.target)?.profile;
                let releases = Server::ALL.map(|server| {
                    if server == picked.server() { picked.name() } else { server.name().to_owned() }
                });
                let found =
                    matrix::matrix(&[scenario], &matrix::columns(&releases, &[])?, options)?;
                json(&document::matrix(&found)?)
            }
        })
    }

    fn load(&self) -> Result<(Vec<Script>, Target), Diagnostic> {
        let target = target(&self.target)?;
        Ok((self.scenario.scenario().scripts(target.server())?, target))
    }

    /// A header that names only a level leaves the engine as it is.
    fn header(&self) -> Result<Asked, Diagnostic> {
        let header = self.scenario.scenario().header()?;
        let present = header.engines.is_empty().then_some(target(&self.target)?.profile.name());
        let selection = Selection { engine: self.engine.clone().or(present), level: self.level };
        let is_silent = header.engines.is_empty() && header.levels.is_empty();
        let targets = if is_silent { Vec::new() } else { selection.targets(&header)? };
        let named = |Target { profile, level }| NamedTarget { engine: profile.name(), level };
        Ok(Asked {
            lines: json(&(&header.engines, &header.levels)),
            targets: targets.into_iter().map(named).collect(),
        })
    }

    fn explore(&self, options: &Options) -> Result<Explored, Diagnostic> {
        let (scripts, target) = self.load()?;
        let report = search::explore(&scripts, target, options)?;
        let judge = |Challenge { scenario, target: set_for }: &Challenge| {
            let set_for = self::target(set_for)?;
            let original = scenario.scenario().scripts(set_for.server())?;
            challenge::judge((&original[0], set_for), &scripts[0], &report)
        };
        let attempt = self.challenge.as_ref().map(judge).transpose()?;
        Ok(Explored {
            document: document::exploration(&report, &scripts, &[], Telling::Staged)?,
            attempt: attempt.map(sentences::attempt),
            solved: attempt == Some(Attempt::Solved),
        })
    }

    fn play(&self, options: &Options) -> Result<Played, Diagnostic> {
        let mut game = Game::new(self.scenario.scenario(), Vec::new(), target(&self.target)?)?;
        // Only the last move is news, unless an earlier one cannot be made.
        let (earlier, last) = self.moves.split_at(self.moves.len().saturating_sub(1));
        let mut notices = game.replay(earlier.to_vec())?;
        if game.moves() == earlier.len() {
            notices = game.replay(last.to_vec())?;
        }
        let hint = self.hint.then(|| search::hint(game.now(), options)).transpose()?;
        Ok(Played { position: document::position(&game, &notices, hint)?, moves: game.moves() })
    }
}

fn target(text: &str) -> Result<Target, Diagnostic> {
    Target::parse(text).map_err(Diagnostic::new)
}

//! A game in which the learner is the scheduler: they choose who goes next, and can take moves back.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Script;
use simdb_models::target::Target;

use super::{Scenario, choose};
use crate::anomaly::Edges;
use crate::schedule::{Schedule, Simulation};

/// A schedule under way, with every position that led to it.
pub struct Game {
    scenario: Scenario,
    choices: Vec<String>,
    /// The schedule before any move, and after each.
    history: Vec<Schedule>,
}

/// Something about a move that the player should be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The server can settle in this many ways, and the game took the first.
    Races(usize),
    /// On another engine or level, the moves so far could not all be made again.
    ReplayEnded {
        /// The client that cannot go next there.
        client: String,
        /// How many moves were made.
        moves: usize,
    },
}

impl Game {
    /// `choices` are the values of the file's parameters, as for [`choose`].
    pub fn new(
        scenario: Scenario,
        choices: Vec<String>,
        target: Target,
    ) -> Result<Game, Diagnostic> {
        let script = choose(scenario.scripts(target.server())?, &choices)?;
        let start = Schedule::new(&Simulation::new(&script, target, Edges::default())?);
        Ok(Game { scenario, choices, history: vec![start] })
    }

    /// The schedule after the last move.
    pub fn now(&self) -> &Schedule {
        self.history.last().expect("the start is never undone")
    }

    /// The scenario, as read for the current engine.
    pub fn script(&self) -> &Script {
        self.now().simulation().script()
    }

    /// The current engine and level.
    pub fn target(&self) -> Target {
        self.now().simulation().engine().target()
    }

    /// Whether any move has been made.
    pub fn has_begun(&self) -> bool {
        self.history.len() > 1
    }

    /// How many moves have been made.
    pub fn moves(&self) -> usize {
        self.history.len() - 1
    }

    /// The client with this name in any letter case, or else with this number, counted from 1.
    pub fn client(&self, word: &str) -> Option<ClientId> {
        let script = self.script();
        let named =
            script.client_ids().find(|id| script.client(*id).name.eq_ignore_ascii_case(word));
        named.or_else(|| script.client_ids().nth(word.parse::<usize>().ok()?.checked_sub(1)?))
    }

    /// Sends the client's next step, and lets the server settle.
    pub fn issue(&mut self, client: ClientId) -> Result<Option<Notice>, Diagnostic> {
        let mut ways = self.now().issue(client)?;
        let notice = (ways.len() > 1).then_some(Notice::Races(ways.len()));
        self.history.push(ways.swap_remove(0));
        Ok(notice)
    }

    /// Takes back the last move, if there is one.
    pub fn undo(&mut self) {
        self.history.truncate(self.history.len().max(2) - 1);
    }

    /// Takes back every move.
    pub fn restart(&mut self) {
        self.history.truncate(1);
    }

    /// Makes the same moves on another engine or level, as far as they can be made there.
    pub fn switch(&mut self, target: Target) -> Result<Vec<Notice>, Diagnostic> {
        let script = self.script();
        let mover = |step| script.client(script.step(step).client).name.clone();
        let movers: Vec<String> = self.now().order().iter().copied().map(mover).collect();
        *self = Game::new(self.scenario.clone(), self.choices.clone(), target)?;
        self.replay(movers)
    }

    /// Lets the clients of these names go in turn, until one of them cannot.
    pub fn replay(&mut self, movers: Vec<String>) -> Result<Vec<Notice>, Diagnostic> {
        let mut notices = Vec::new();
        for name in movers {
            let mut ready =
                self.now().ready().into_iter().map(|step| self.script().step(step).client);
            let Some(client) = self.client(&name).filter(|named| ready.any(|it| it == *named))
            else {
                notices.push(Notice::ReplayEnded { client: name, moves: self.moves() });
                break;
            };
            notices.extend(self.issue(client)?);
        }
        Ok(notices)
    }
}

//! The isolation levels at which a program's transactions can run.
//!
//! The engine's default level is only where a session starts. BEGIN, SET TRANSACTION and SET SESSION
//! can each ask for another, so whoever needs to know whether SSI or a dirty read is possible asks here.

use simdb_models::id::ClientId;
use simdb_models::program::Program;
use simdb_models::sql::{Control, Statement};
use simdb_models::target::Level;

/// The two ends of a set of levels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels {
    pub weakest: Level,
    pub strongest: Level,
}

impl Levels {
    /// The levels of every session, including the one that runs the setup.
    pub fn of_program(program: &Program, default: Level) -> Levels {
        Levels::asked_by(program.statements.iter().map(|bound| &bound.statement), default)
    }

    /// The levels of one client's transactions.
    pub fn of_client(program: &Program, client: ClientId, default: Level) -> Levels {
        let steps = program.script.client(client).steps.iter();
        Levels::asked_by(
            steps.flat_map(|&step| program.reachable(program.step(step).statement)),
            default,
        )
    }

    pub fn may_be_serializable(self) -> bool {
        self.strongest == Level::Serializable
    }

    pub fn may_read_uncommitted(self) -> bool {
        self.weakest == Level::ReadUncommitted
    }

    fn asked_by<'s>(statements: impl Iterator<Item = &'s Statement>, default: Level) -> Levels {
        let asked = statements.filter_map(|statement| match statement {
            Statement::Control(
                Control::Begin { modes, .. }
                | Control::SetTransaction(modes)
                | Control::SetSession(modes),
            ) => modes.level,
            _ => None,
        });
        asked.fold(Levels { weakest: default, strongest: default }, |levels, level| Levels {
            weakest: levels.weakest.min(level),
            strongest: levels.strongest.max(level),
        })
    }
}

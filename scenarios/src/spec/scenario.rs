//! A spec as scenarios, so that every command takes one.
//!
//! A session's steps are often alternatives, such as a COMMIT and a ROLLBACK, and only the
//! permutations say which go together. So each permutation is a script, unless an earlier one gives
//! every session the same steps.

use std::collections::HashSet;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{ClientId, StepId};
use simdb_models::script::{Client, Role, Script, Step};

use super::{Block, Spec};
use crate::file::lexer::is_word_char;
use crate::file::limits::{MAX_SCRIPTS, MAX_STEPS, past_limit};

impl Spec {
    pub(crate) fn scripts(&self) -> Result<Vec<Script>, Diagnostic> {
        let mut scripts = Vec::new();
        let mut seen = HashSet::new();
        for (turns, number) in self.permutations.iter().zip(1..) {
            let order: Vec<usize> = turns.iter().map(|turn| turn.step).collect();
            let mut by_session = order.clone();
            by_session.sort_by_key(|step| self.steps[*step].session);
            if !seen.insert(by_session) {
                continue;
            } else if scripts.len() == MAX_SCRIPTS {
                let span = &self.steps[order[0]].span;
                return Err(past_limit(span, MAX_SCRIPTS, "permutations with different steps"));
            }
            let choices = vec![format!("permutation = {number}")];
            scripts.push(Script { choices, ..self.script(&order)? });
        }
        match &mut scripts[..] {
            [] => scripts.push(self.script(&Vec::from_iter(0..self.steps.len()))?),
            [only] => only.choices.clear(),
            _ => {}
        }
        Ok(scripts)
    }

    fn script(&self, order: &[usize]) -> Result<Script, Diagnostic> {
        let steps = || order.iter().map(|step| &self.steps[*step]);
        let mut script =
            Script { clients: Vec::new(), steps: Vec::new(), ..self.statements.clone() };
        script
            .setup
            .extend(self.setup.iter().map(|query| self.statements.step(*query).sql.clone()));
        let sessions = || self.sessions.iter().zip((0..).map(ClientId));
        let blocks = sessions()
            .map(|(session, id)| (id, &session.setup))
            .chain(steps().map(|step| (step.session, &step.block)))
            .chain(sessions().map(|(session, id)| (id, &session.teardown)));
        let mut in_transaction = vec![false; self.sessions.len()];
        let mut clients = vec![None; self.sessions.len()];
        for (session, block) in blocks {
            for statement in self.spell_out(block, &mut in_transaction[session.index()]) {
                let name = &self.sessions[session.index()].name;
                let client =
                    *clients[session.index()].get_or_insert_with(|| add_client(&mut script, name));
                push(&mut script, Step { client, ..self.statements.step(statement).clone() })?;
            }
        }
        if script.steps.is_empty() {
            return Err(Diagnostic::at(&self.steps[order[0]].span, "these steps hold no SQL"));
        }
        Ok(script)
    }

    /// Outside a transaction, the statements of one block are one.
    fn spell_out(&self, block: &Block, in_transaction: &mut bool) -> Block {
        let roles = block.iter().map(|statement| self.statements.step(*statement).role);
        match roles.into_iter().rfind(|role| *role == Role::Begin || role.ends_transaction()) {
            Some(Role::Commit { chain } | Role::Rollback { chain }) => *in_transaction = chain,
            Some(_) => *in_transaction = true,
            None if block.len() > 1 && !*in_transaction => {
                return [&[self.begin], &block[..], &[self.commit]].concat();
            }
            None => {}
        }
        block.clone()
    }
}

/// A session may have any name, and a client one that can be printed as a label.
fn add_client(script: &mut Script, session: &str) -> ClientId {
    let mut name = session.replace(|c| !is_word_char(c), "_");
    while name.is_empty()
        || script.clients.iter().any(|other| other.name.eq_ignore_ascii_case(&name))
    {
        name.push('_');
    }
    script.clients.push(Client { name, steps: Vec::new(), variables: Vec::new() });
    ClientId(script.clients.len() as u8 - 1)
}

pub(super) fn push(script: &mut Script, step: Step) -> Result<StepId, Diagnostic> {
    if script.steps.len() == MAX_STEPS {
        return Err(past_limit(&step.sql.span, MAX_STEPS, "statements in the sessions"));
    }
    let id = StepId(script.steps.len() as u16);
    script.clients[step.client.index()].steps.push(id);
    script.steps.push(step);
    Ok(id)
}

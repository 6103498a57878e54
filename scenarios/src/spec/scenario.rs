//! A spec as scenarios, so that every command takes one.
//!
//! A session's steps are often alternatives, such as a COMMIT and a ROLLBACK, and only the
//! permutations say which go together. So each permutation is a script, unless an earlier one gives
//! every session the same steps.

use std::collections::HashSet;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::{Role, Script};
use simdb_models::sort;

use super::{Block, Spec};
use crate::builder::ScriptBuilder;
use crate::limits::{MAX_SCRIPTS, past_limit};
use crate::text::is_word_char;

impl Spec {
    pub(crate) fn scripts(&self) -> Result<Vec<Script>, Diagnostic> {
        let mut scripts = Vec::new();
        let mut seen = HashSet::new();
        for (turns, number) in self.permutations.iter().zip(1..) {
            let order: Vec<usize> = turns.iter().map(|turn| turn.step).collect();
            let mut by_session = order.clone();
            sort::by_key(&mut by_session, |step| self.steps[*step].session);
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
        let mut script = ScriptBuilder::new(&self.statements.file);
        script.add_setup(self.statements.setup.iter().cloned());
        script.add_setup(self.setup.iter().map(|query| self.statements.step(*query).sql.clone()));
        let sessions = || self.sessions.iter().zip((0..).map(ClientId));
        let blocks = sessions()
            .map(|(session, id)| (id, &session.setup))
            .chain(steps().map(|step| (step.session, &step.block)))
            .chain(sessions().map(|(session, id)| (id, &session.teardown)));
        let mut in_transaction = vec![false; self.sessions.len()];
        let mut clients = vec![None; self.sessions.len()];
        // A session becomes a client at its first statement, so one with none is left out.
        for (session, block) in blocks.filter(|(_, block)| !block.is_empty()) {
            let at = session.index();
            let client = match clients[at] {
                Some(client) => client,
                None => *clients[at].insert(add_client(&mut script, &self.sessions[at].name)?),
            };
            let block = self.with_implicit_transaction(block, &mut in_transaction[at]);
            let steps = block.into_iter().map(|id| self.statements.step(id));
            script.add_statements(
                client,
                steps.map(|step| (step.sql.clone(), step.role)).collect(),
            )?;
        }
        let script = script.finish();
        if script.steps.is_empty() {
            return Err(Diagnostic::at(&self.steps[order[0]].span, "these steps hold no SQL"));
        }
        Ok(script)
    }

    /// Outside a transaction, the server runs the statements of one block as one transaction. A
    /// script's steps are sent one by one, so this writes out the BEGIN and the COMMIT.
    ///
    /// `in_transaction` follows the server, which is still in one after COMMIT AND CHAIN. A client's
    /// [`Boundaries`](simdb_models::boundaries::Boundaries) end there, and so cannot be used here.
    fn with_implicit_transaction(&self, block: &Block, in_transaction: &mut bool) -> Block {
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

/// A session may have any name, but a client's must be one that can be printed as a label.
fn add_client(script: &mut ScriptBuilder, session: &str) -> Result<ClientId, Diagnostic> {
    let mut name = session.replace(|c| !is_word_char(c), "_");
    while name.is_empty()
        || script.script().clients.iter().any(|other| other.name.eq_ignore_ascii_case(&name))
    {
        name.push('_');
    }
    script.add_client(&name)
}

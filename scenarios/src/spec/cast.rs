//! The statements that one permutation runs, as a script that can be bound.
//!
//! A spec's steps are often alternatives, and with DDL among them only a permutation says which catalogs
//! can come about. So each is bound by itself, with each session's statements in the order of their turns.

use std::collections::BTreeMap;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::sort;

use super::{Spec, Turn};
use crate::builder::ScriptBuilder;

/// A script with only some of a spec's statements.
pub struct Cast {
    /// Its clients are the spec's.
    pub script: Script,
    /// For each of those statements, its step in `script` each time that it runs.
    pub places: BTreeMap<StepId, Vec<StepId>>,
}

impl Spec {
    /// The statements that these turns come to, client by client. Those `carried_over` from earlier
    /// permutations come first.
    pub fn statements_of(&self, turns: &[Turn], carried_over: &[StepId]) -> Vec<StepId> {
        let blocks = [&self.setup]
            .into_iter()
            .chain(self.sessions.iter().map(|session| &session.setup))
            .chain(turns.iter().map(|turn| &self.steps[turn.step].block))
            .chain(self.sessions.iter().map(|session| &session.teardown))
            .chain([&self.teardown]);
        let mut all: Vec<StepId> = carried_over.iter().chain(blocks.flatten()).copied().collect();
        all.extend([self.begin, self.commit]);
        sort::by_key(&mut all, |id| self.statements.step(*id).client);
        all
    }

    /// A script of these statements, with the spec's setup.
    pub fn cast(&self, statements: &[StepId]) -> Result<Cast, Diagnostic> {
        let mut script = ScriptBuilder::new(&self.statements.file);
        script.add_setup(self.statements.setup.iter().cloned());
        for client in &self.statements.clients {
            script.add_client(&client.name)?;
        }
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for &id in statements {
            let step = self.statements.step(id);
            let added = script.add_statements(step.client, vec![(step.sql.clone(), step.role)])?;
            places.entry(id).or_default().extend(added);
        }
        let script = Script { dynamic_sql: self.statements.dynamic_sql.clone(), ..script.finish() };
        Ok(Cast { script, places })
    }
}

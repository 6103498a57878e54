//! One client of a scenario, and its lines in the file.

use itertools::Itertools;
use simdb_models::script::Recorded;
use simdb_scenarios::file;

use super::catalog::Catalog;
use super::rows::Mapping;
use super::step::Step;

/// A request's steps, as one client sends them.
#[derive(Clone)]
pub struct Part {
    pub name: String,
    pub steps: Vec<Step>,
    pub mapping: Mapping,
    /// For each step, what it answers when the client runs alone. It is empty until that is known.
    pub answers: Vec<Option<Recorded>>,
}

impl Part {
    pub fn new(name: &str, steps: Vec<Step>) -> Part {
        Part { name: name.to_owned(), steps, mapping: Mapping::default(), answers: Vec::new() }
    }

    /// The step at this position, or the function that it calls. That gets a name of its own.
    pub(super) fn sql(&self, step: &Step, at: usize, catalog: &Catalog) -> String {
        let mut sql = step.sql(&self.mapping, catalog);
        let Some((name, _)) = self.steps[at].calls.as_deref() else { return sql };
        sql = sql.replace("pg_temp.", "");
        for word in
            file::words(&sql, catalog.server()).iter().rev().filter(|word| word.text == *name)
        {
            sql.replace_range(word.range.clone(), &format!("{}_{at}", self.name));
        }
        sql
    }

    pub(super) fn text(&self, catalog: &Catalog) -> String {
        let line = |(at, step): (usize, &Step)| {
            let answer = self.answers.get(at).and_then(Option::as_ref);
            let directives = [
                step.keeps.clone(),
                step.fails.then(|| "on-error continue".to_owned()),
                answer.map(|answer| format!("diverge-unless {answer}")),
            ];
            let directives = directives.into_iter().flatten().join("; ");
            let comment = if directives.is_empty() { "" } else { " -- " };
            format!("{}: {};{comment}{directives}\n", self.name, self.sql(step, at, catalog))
        };
        self.steps.iter().enumerate().map(line).collect()
    }
}

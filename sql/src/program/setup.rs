//! A script's setup, with its DDL applied.

use std::ops::Range;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind, Span};
use simdb_models::profile::Profile;
use simdb_models::script::{Script, Sql};

use super::temporary::Temporary;
use crate::ddl::{Applied, Definitions, Work};

/// The DDL statements of a setup that run in their turn. Each takes a catalog of its own.
const MAX_STAGED: usize = 500;

pub struct Setup<'a> {
    pub script: &'a Script,
    /// As the whole setup leaves them.
    pub definitions: Definitions,
    /// What is left to run, each with the statement that it comes from.
    pub statements: Vec<(&'a Sql, Applied)>,
    /// The positions of the steps whose [temporary](super::temporary) definitions it has taken over.
    pub applied_steps: Vec<usize>,
    /// Where the setup sets NO_AUTO_VALUE_ON_ZERO and does not put it back.
    pub zero_left_in_force: Option<Span>,
    /// The first statement that is applied before rows which it is written after.
    pub first_folded_ddl: Option<usize>,
    /// Why some statements were left out.
    pub errors: Vec<Diagnostic>,
}

impl<'a> Setup<'a> {
    /// DDL runs in its turn from the statement at `staged_from` on, or from an earlier one that needs to.
    pub fn read(
        script: &'a Script,
        profile: Profile,
        staged_from: Option<usize>,
    ) -> Result<Setup<'a>, Diagnostic> {
        let (mut definitions, mut statements) = (Definitions::new(script, profile), Vec::new());
        let (mut errors, mut first_folded_ddl, mut staged) = (Vec::new(), None, 0);
        let temporary = Temporary::of(script, profile);
        let written = script.setup.iter().chain(temporary.definitions).enumerate();
        let turns = written.flat_map(|(at, sql)| {
            let executed = script.dynamic_sql.ddl_of(&sql.span).into_iter();
            let executed = executed.map(|(span, text)| {
                Some(Sql { text: text.to_string(), span, variables: Vec::new() })
            });
            executed.chain([None]).map(move |executed| (at, sql, executed))
        });
        for (at, sql, executed) in turns {
            let is_staged = staged_from.is_some_and(|first| first <= at);
            if is_staged {
                definitions.stage();
            }
            let has_rows = !statements.is_empty();
            let applied = match &executed {
                Some(ddl) => definitions.apply_executed(ddl),
                None => definitions.apply(sql),
            };
            match applied {
                Ok(applied) => {
                    staged +=
                        applied.iter().filter(|it| matches!(it.work, Work::Change(_))).count();
                    statements.extend(applied.into_iter().map(|applied| (sql, applied)));
                }
                // What is wrong after an error is likely to follow from that.
                Err(error) if errors.is_empty() || error.kind == DiagnosticKind::Unmodelled => {
                    errors.push(error)
                }
                Err(_) => {}
            }
            if definitions.needs_staging() && errors.is_empty() {
                return Setup::read(script, profile, Some(at));
            }
            if has_rows && !is_staged && definitions.has_just_defined() {
                first_folded_ddl.get_or_insert(at);
            }
            if staged > MAX_STAGED {
                let message = format!(
                    "more than {MAX_STAGED} DDL statements follow the first that changes the setup's rows"
                );
                return Err(Diagnostic::at(&sql.span, message)
                    .with_help("run the migrations on a server, and use a dump of that"));
            }
        }
        let zero_left_in_force =
            definitions.finish().map_err(|error| errors.push(error)).ok().flatten();
        let applied_steps = temporary.steps;
        Ok(Setup {
            script,
            definitions,
            statements,
            applied_steps,
            zero_left_in_force,
            first_folded_ddl,
            errors,
        })
    }

    /// The definitions before each DDL statement that runs in its turn.
    pub fn earlier(&self) -> impl Iterator<Item = &Definitions> {
        self.statements.iter().filter_map(|(_, applied)| match &applied.work {
            Work::Change(change) => Some(&change.0),
            _ => None,
        })
    }

    /// The runs of statements for which foreign keys are off.
    pub fn unchecked(&self) -> Vec<Range<usize>> {
        let mut parts: Vec<Range<usize>> = Vec::new();
        for (at, _) in
            self.statements.iter().enumerate().filter(|(_, it)| !it.1.checks_foreign_keys)
        {
            match parts.last_mut() {
                Some(last) if last.end == at => last.end += 1,
                _ => parts.push(at..at + 1),
            }
        }
        parts
    }
}

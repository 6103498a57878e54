//! Checks a whole scenario before any of it is sent.

use simdb_checker::trace::Variables;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::script::{Fault, Script, Sql};

use crate::guard::{Confined, Guard, SqlModes};
use crate::padding::Padding;
use crate::server::ServerInfo;
use crate::variable::{Literal, substitute};

/// A scenario that the guard lets through.
pub struct Admitted<'s> {
    pub script: &'s Script,
    pub setup: Vec<(String, &'s Span)>,
    /// Its sessions cannot be used for another run.
    pub taints: bool,
    /// What its header sets, and the server does not have already.
    pub variables: Variables,
    /// If it reads the clock, how many statements of `setup` come before the first that writes rows.
    pub clock_starts_at: Option<usize>,
    /// Whether InnoDB's purge is held back while it runs.
    pub holds_purge: bool,
    pub padding: Padding,
    guard: Guard,
}

impl<'s> Admitted<'s> {
    pub fn new(
        script: &'s Script,
        server: &ServerInfo,
        mut guard: Guard,
    ) -> Result<Admitted<'s>, Diagnostic> {
        let variables = server.variables_for(script)?;
        let mode = variables.get("sql_mode").or(server.variables.get("sql_mode"));
        guard.sql_modes = SqlModes::starting_with(mode.map_or("", String::as_str));
        let setup = confine_setup(script, &mut guard)?;
        if let Some(step) = script.steps.iter().find(|step| step.fault == Some(Fault::Crash)) {
            return Err(Diagnostic::at(
                &step.sql.span,
                "`fault crash` is for the models only: simdb never kills a real server",
            )
            .with_help("`simdb run` and `simdb explore` carry it out"));
        }
        let steps = script.steps.iter().map(|step| &step.sql);
        for sql in steps.chain(script.invariants.iter().map(|invariant| &invariant.sql)) {
            // A stand-in as long as the variable keeps a refusal pointing at the right place.
            let mut lengths = sql.variables.iter().map(|usage| usage.range.len());
            let text =
                sql.substitute(|_| format!("{:1$}", " 0", lengths.next().unwrap_or_default()));
            guard.step(&text).map_err(|refusal| refusal.at(&sql.span))?;
        }
        let all = || script.setup.iter().chain(after_the_setup(script));
        let taints = !variables.is_empty() || all().any(|sql| guard.taints_session(&sql.text));
        let clock_starts_at = all()
            .any(|sql| guard.reads_clock(&sql.text))
            .then(|| setup.iter().take_while(|(sql, _)| !guard.is_write(sql)).count());
        let padding = Padding::default();
        Ok(Admitted {
            script,
            setup,
            taints,
            variables,
            clock_starts_at,
            holds_purge: true,
            padding,
            guard,
        })
    }

    /// What to send for a step or an invariant. The values pass the guard together with the SQL.
    pub fn statement(&self, sql: &Sql, variables: &[Literal]) -> Result<Confined, Diagnostic> {
        let text = substitute(sql, variables, self.guard.server);
        self.guard.step(&text).map_err(|refusal| refusal.at(&sql.span))
    }

    /// What to send for an invariant, which sees no padding.
    pub fn invariant(&self, sql: &Sql, inputs: &[Literal]) -> Result<String, Diagnostic> {
        Ok(self.padding.hidden_from(&self.statement(sql, inputs)?.sql, &self.guard.scratch))
    }

    pub fn condition(&self, sql: &Sql, variables: &[Literal]) -> Result<Confined, Diagnostic> {
        let text = substitute(sql, variables, self.guard.server);
        let query = format!("SELECT CASE WHEN ({text}) THEN 1 ELSE 0 END");
        self.guard.step(&query).map_err(|refusal| refusal.at(&sql.span))
    }
}

/// A dump often has a function that cannot be checked. It is left out if nothing mentions it.
fn confine_setup<'s>(
    script: &'s Script,
    guard: &mut Guard,
) -> Result<Vec<(String, &'s Span)>, Diagnostic> {
    let (mut setup, mut unchecked) = (Vec::new(), Vec::new());
    for sql in &script.setup {
        match guard.setup(&sql.text) {
            Ok(confined) => setup.extend(confined.map(|confined| (confined, &sql.span))),
            Err(refusal) => match guard.routine(&sql.text) {
                Some(name) => unchecked.push((name, refusal.at(&sql.span))),
                None => return Err(refusal.at(&sql.span)),
            },
        }
    }
    let texts =
        setup.iter().map(|(sql, _)| sql).chain(after_the_setup(script).map(|sql| &sql.text));
    let mentioned = |name: &str| texts.clone().any(|text| text.to_lowercase().contains(name));
    match unchecked.into_iter().find(|(name, _)| mentioned(name)) {
        Some((_, refusal)) => Err(refusal),
        None => Ok(setup),
    }
}

fn after_the_setup(script: &Script) -> impl Iterator<Item = &Sql> + Clone {
    let steps = script.steps.iter().flat_map(|step| step.condition.iter().chain([&step.sql]));
    steps.chain(script.invariants.iter().map(|invariant| &invariant.sql))
}

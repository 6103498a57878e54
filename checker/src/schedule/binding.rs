//! Binds a script to be run, with what only its routines tell of it.
//!
//! A routine may put a statement together as text, which is known only once a run gets to its EXECUTE. That run is refused, but it notes the text,
//! and the next binding includes it. See [`simdb_models::dynamic_sql`].

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use simdb_engines::Engine;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::program::Program;
use simdb_models::routine::Instruction;
use simdb_models::script::{Role, Script};
use simdb_models::target::Target;

use super::{Simulation, run};
use crate::anomaly::Edges;
use crate::statements::{is_schema_change, may_write};
use crate::surroundings::{ClockAndUuidChoices, Time};

/// The most texts that the EXECUTEs of one script may run.
const MAX_TEXTS: usize = 100;

/// Binds the script with all that it executes when its steps run in the order of the file.
pub(crate) fn bind(script: &Script, target: Target) -> Result<Program, Diagnostic> {
    let mut program = with_dynamic_sql(script, target)?;
    // `SELECT pay(1)` looks like a read. Its client takes it for a write, to be done exactly once.
    for (at, step) in program.steps.iter().enumerate() {
        if program.script.steps[at].role != Role::Write
            && may_write(&program, step.statement)
            && !is_schema_change(&program, step.statement)
        {
            program.script.steps[at].role = Role::Write;
        }
    }
    Ok(program)
}

fn with_dynamic_sql(script: &Script, target: Target) -> Result<Program, Diagnostic> {
    let program = simdb_sql::bind(script, target.profile).or_else(|error| {
        let known = script.dynamic_sql.count();
        learn_from_setup(script, target);
        if script.dynamic_sql.count() == known {
            Err(error)
        } else {
            simdb_sql::bind(script, target.profile)
        }
    })?;
    if !executes_text(&program) {
        return Ok(program);
    }
    // Whatever else is wrong will be met again by whoever runs the program.
    _ = learn_from_run(script, target);
    simdb_sql::bind(script, target.profile)
}

fn learn_from_run(script: &Script, target: Target) -> Result<(), Diagnostic> {
    learning_dynamic_sql(script, || {
        let program = Arc::new(simdb_sql::bind(script, target.profile)?);
        let engine = Arc::new(Engine::new(program, target.level)?);
        let outside =
            ClockAndUuidChoices::of(&engine, &Time::Moving, Duration::ZERO)?.each.remove(0);
        run(&Simulation::on((engine, outside), Edges::default(), Vec::new())?, &[]).map(drop)
    })
}

/// A script that does not bind may name a table that one of the setup's routines makes. So the setup is run
/// alone, up to the end of each series of calls.
fn learn_from_setup(script: &Script, target: Target) {
    let texts = script.setup.iter().map(|sql| sql.text.trim_start().to_lowercase()).collect_vec();
    if !target.server().is_postgres() || !texts.iter().any(|text| text.contains("execute")) {
        return;
    }
    // A dump's own queries only set sequences and settings.
    let calls = |at: usize| {
        texts.get(at).is_some_and(|text| {
            ["select", "call", "do"].iter().any(|verb| text.starts_with(verb))
                && !text.starts_with("select pg_catalog.")
        })
    };
    for last in (0..texts.len()).filter(|at| calls(*at) && !calls(at + 1)).take(MAX_TEXTS) {
        let (setup, clients, steps, invariants) =
            (script.setup[..=last].to_vec(), Vec::new(), Vec::new(), Vec::new());
        if learn_from_run(&Script { setup, clients, steps, invariants, ..script.clone() }, target)
            .is_err()
        {
            return;
        }
    }
}

/// Does the work again for as long as it fails for want of a text that it has now noted. It must bind the
/// script afresh each time.
pub(crate) fn learning_dynamic_sql<T>(
    script: &Script,
    mut work: impl FnMut() -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    loop {
        let known = script.dynamic_sql.count();
        match work() {
            Err(_) if (known + 1..=MAX_TEXTS).contains(&script.dynamic_sql.count()) => {}
            result => return result,
        }
    }
}

fn executes_text(program: &Program) -> bool {
    let routines = program.catalogs().flat_map(|catalog| catalog.routines.values());
    routines
        .flat_map(|routine| routine.instructions())
        .any(|one| matches!(one, Instruction::Execute { .. }))
}

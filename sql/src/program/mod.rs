//! Binds a whole script: the setup, then the steps with their variables' types, then the invariants.
//!
//! ```text
//! Script ── apply the setup's DDL ── bind the rest ── find the tables in reach ── bind again ── Program
//!                                     │        ▲
//!                     if steps hold DDL: find the catalogs that they lead to
//! ```
//! Only bound statements tell which tables a scenario can touch. Leaving the others out renumbers
//! those that stay, so the statements are then bound a second time, against the smaller schema.

mod catalogs;
mod invariant;
mod locale;
mod migrations;
mod myisam;
mod reach;
mod rejected;
mod routines;
mod settings;
mod setup;
mod statements;
mod temporary;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::id::StatementId;
use simdb_models::profile::Profile;
use simdb_models::program::Program;
use simdb_models::script::Script;

use self::catalogs::Catalogs;
use self::migrations::Migrations;
use self::setup::Setup;
use self::statements::Bound;

/// Resolves all of a script's SQL for one server.
///
/// A step that the server itself would reject still binds, and gives the server's error when it runs.
///
/// # Errors
///
/// The diagnostic's [kind](simdb_models::diagnostic::DiagnosticKind) tells SQL that is wrong from
/// SQL that a server would run and simdb does not model. It [holds](Diagnostic::others) all else that is
/// found.
pub fn bind(script: &Script, profile: Profile) -> Result<Program, Diagnostic> {
    let profile = settings::with_header(profile, script)?;
    let mut setup = Setup::read(script, profile, None)?;
    loop {
        let mut errors = std::mem::take(&mut setup.errors);
        match (bind_after(&setup), setup.first_folded_ddl) {
            (Ok(program), _) if errors.is_empty() => return Ok(program),
            // A statement on rows may fit its tables only as they were in its turn.
            (Err(Failed { in_setup: true, .. }), Some(first)) if errors.is_empty() => {
                setup = Setup::read(script, profile, Some(first))?;
            }
            (bound, _) => {
                // What seems wrong after an error in the setup's DDL is likely to follow from that.
                let is_whole = errors.is_empty();
                let later = bound.err().into_iter().flat_map(|failed| failed.diagnostics);
                errors.extend(later.filter(|it| is_whole || it.kind == DiagnosticKind::Unmodelled));
                return Err(Diagnostic::together(errors).expect("a failure has a cause"));
            }
        }
    }
}

/// All that keeps a script from being bound.
struct Failed {
    diagnostics: Vec<Diagnostic>,
    /// Some of it is in the setup's statements on rows.
    in_setup: bool,
}

fn bind_after(setup: &Setup) -> Result<Program, Failed> {
    let none = Migrations::default();
    let mut fixed = Catalogs::new(setup, &none);
    let bound = fixed.bind_whole();
    let ddl = fixed.ddl_of_steps(&bound);
    if ddl.iter().all(Vec::is_empty) {
        return finish(&fixed, bound, &[]);
    }
    let migrations = Migrations::explore(setup, ddl);
    let changing = Catalogs::new(setup, &migrations);
    finish(&changing, changing.bind_whole(), &bound[0].failures)
}

fn finish(
    catalogs: &Catalogs,
    bound: Vec<Bound>,
    strict: &[(StatementId, Diagnostic)],
) -> Result<Program, Failed> {
    let mut each = bound.iter().zip(&catalogs.built);
    let refusal = each.find_map(|(bound, catalog)| myisam::refusal(&bound.program, catalog));
    let mut failed = match catalogs.finish(bound, strict) {
        Ok(program) if refusal.is_none() => return Ok(program),
        Ok(_) => Failed { diagnostics: Vec::new(), in_setup: false },
        Err(failed) => failed,
    };
    failed.diagnostics.extend(refusal);
    Err(failed)
}

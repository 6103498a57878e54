//! `simdb spec`.

use std::path::PathBuf;

use clap::Args;
use simdb_models::diagnostic::Diagnostic;

use crate::exit::Exit;
use crate::output;

#[derive(Args)]
pub struct SpecArgs {
    /// A .spec file; the output is what isolationtester prints for it
    file: PathBuf,
}

impl SpecArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let spec = simdb_scenarios::spec::load(&self.file)?;
        output::file(&simdb_checker::tasks::spec::run(&spec)?).map(|()| Exit::Fine)
    }
}

//! `simdb spec`.

use std::path::PathBuf;

use clap::Args;
use simdb_models::diagnostic::Diagnostic;

use super::Exit;
use crate::output;

#[derive(Args)]
pub struct Spec {
    /// A .spec file; the output is what isolationtester prints for it
    file: PathBuf,
}

impl Spec {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let spec = simdb_scenarios::spec::load(&self.file)?;
        output::file(&simdb_checker::spec::run(&spec)?).map(|()| Exit::Fine)
    }
}

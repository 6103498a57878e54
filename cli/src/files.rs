//! The files that arguments name.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use simdb_checker::tasks::Scenario;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_recorder::capture::make_private;
use simdb_scenarios::{as_utf8, catalogue, file};

/// Reads a file, or standard input for `-`.
pub fn read(path: &str) -> Result<String, Diagnostic> {
    let text = match path {
        "-" => std::io::read_to_string(as_utf8(std::io::stdin())),
        _ => std::fs::File::open(path).map(as_utf8).and_then(std::io::read_to_string),
    };
    text.map_err(|error| Diagnostic::environment(format!("cannot read {path}: {error}")))
}

/// Writes files that hold the user's data into a private folder.
pub fn write_private<'t>(
    folder: &Path,
    files: impl Iterator<Item = (PathBuf, &'t str)>,
) -> Result<(), Diagnostic> {
    for (path, text) in files {
        make_private(folder, &path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
            |error| {
                Diagnostic::environment(format!("cannot write {}: {error}", path.display()))
                    .with_help("choose another folder with --out")
            },
        )?;
    }
    Ok(())
}

/// Puts the scenarios in and below each folder in its place. No argument means every built-in.
pub fn scenarios(arguments: &[String]) -> Result<Vec<Scenario>, Diagnostic> {
    if arguments.is_empty() {
        return Ok(catalogue::ENTRIES.iter().map(|entry| Scenario::named(entry.name)).collect());
    }
    let mut found = Vec::new();
    for argument in arguments {
        match Path::new(argument).is_dir() {
            true => found.extend(in_folder(argument)?),
            false => found.push(argument.clone()),
        }
    }
    Ok(found.into_iter().map(Scenario::named).collect())
}

/// The `.sql` files in the order of their names, without the schemas that they include.
fn in_folder(folder: &str) -> Result<Vec<String>, Diagnostic> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry.map_err(|error| Diagnostic::environment(error.to_string()))?.into_path();
        if path.is_file() && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("sql")) {
            files.push(path.display().to_string());
        }
    }
    let included: HashSet<PathBuf> = files.iter().flat_map(|name| includes(name)).collect();
    files.retain(|name| !std::fs::canonicalize(name).is_ok_and(|path| included.contains(&path)));
    if files.is_empty() {
        return Err(Diagnostic::new(format!("the folder {folder} has no .sql file")));
    }
    Ok(files)
}

/// A scenario that does not load includes nothing here; its fault is reported when it is run.
fn includes(scenario: &str) -> Vec<PathBuf> {
    let scripts = Server::ALL.into_iter().filter_map(|server| file::load(scenario, server).ok());
    let mut names = HashSet::new();
    for script in scripts.filter_map(|scripts| scripts.into_iter().next()) {
        let sources = script.setup.iter().map(|sql| &sql.span.file.name);
        names.extend(sources.filter(|name| **name != script.file.name).cloned());
    }
    names.iter().filter_map(|name| std::fs::canonicalize(name).ok()).collect()
}

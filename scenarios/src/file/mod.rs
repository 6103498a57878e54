//! Scenario files, from text to [`Script`]s and back.
//!
//! A file has a header and up to three sections, and each part has its own modules:
//! ```text
//! # A lesson, and settings.        header
//! CREATE TABLE …;                  setup
//! ---
//! t1: SELECT …; -- into n          outline, directive, template, steps
//! ---
//! SELECT …; -- invariant NAME      invariant
//! ```
//! The steps are read in two passes. The first makes an outline of them as they are written. The
//! second runs once for each combination of a template's values, and makes one script of the outline.

mod assertion;
mod copy;
mod directive;
mod draft;
mod header;
mod invariant;
mod near_miss;
mod outline;
mod print;
mod setup;
mod steps;
mod template;
mod words;

use std::path::Path;
use std::sync::Arc;

pub use draft::{Draft, Line, Place};
pub use print::print;
use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::profile::Server;
use simdb_models::script::{Header, Script, Step};
use template::Instance;
pub use words::{Word, WordKind, words, words_as_sent};

use crate::builder::ScriptBuilder;
use crate::limits::{MAX_EXPANDED_BYTES, past_limit};
use crate::text::{Source, TextKind, Token, TokenKind, lex};
use crate::{catalogue, disk, secrets, spec};

/// Reads the scenario at a path, or the built-in of that name: one script for each choice of
/// parameter values, and so at least one. A `.spec` file is read as isolationtester's, and its
/// scripts may differ in their clients and steps.
pub fn load(scenario: &str, server: Server) -> Result<Vec<Script>, Diagnostic> {
    let path = disk::for_server(Path::new(scenario), server);
    if !is_file(&path) {
        let entry = built_in(scenario)?;
        return parse(entry.name, entry.text_for(server), server);
    }
    if spec::is_spec(&path) {
        return spec::load(&path)?.scripts();
    }
    scripts(Source { file: &disk::read(&path)?, server }, Some(&path))
}

/// Reads the output of `pg_dump` or `mysqldump`, as the setup of a script that has no clients.
pub fn load_dump(path: &Path, server: Server) -> Result<Script, Diagnostic> {
    let file = &secrets::blotted(Source { file: &disk::read(path)?, server }, TextKind::Sql);
    let source = Source { file, server };
    let mut script = ScriptBuilder::new(file);
    script.add_setup(setup::read(
        source,
        &lex(source, 0..file.text.len(), TextKind::Sql)?,
        Some(path),
    )?);
    Ok(script.finish())
}

/// Reads only the header, which may say what server to load the scenario for.
pub fn load_header(scenario: &str) -> Result<Header, Diagnostic> {
    let path = Path::new(scenario);
    if is_file(path) {
        return header::read(&disk::read(path)?);
    }
    let entry = built_in(scenario)?;
    parse_header(entry.name, entry.text)
}

/// Reads only the header of a scenario's text.
pub fn parse_header(name: &str, text: &str) -> Result<Header, Diagnostic> {
    header::read(&disk::source_file(name, text)?)
}

/// Reads a scenario from text. It opens no file, so an include is an error.
pub fn parse(name: &str, text: &str, server: Server) -> Result<Vec<Script>, Diagnostic> {
    scripts(Source { file: &disk::source_file(name, text)?, server }, None)
}

/// A pipe counts, and a folder does not hide the built-in of its name.
fn is_file(path: &Path) -> bool {
    path.exists() && !path.is_dir()
}

fn built_in(name: &str) -> Result<&'static catalogue::Entry, Diagnostic> {
    catalogue::find(name).ok_or_else(|| {
        if Path::new(name).is_dir() {
            return Diagnostic::new(format!("{name} is a folder"))
                .with_help("name a file in it; `simdb test` checks a whole folder");
        }
        Diagnostic::new(format!("no file or built-in scenario is named `{name}`"))
            .with_help("`simdb list` shows the built-ins")
            .suggest(
                name.trim_end_matches(".sql"),
                catalogue::ENTRIES.iter().map(|entry| entry.name),
            )
    })
}

fn scripts(source: Source, path: Option<&Path>) -> Result<Vec<Script>, Diagnostic> {
    as_written(source, path).map_err(|error| mistaken_separator(source, path).unwrap_or(error))
}

/// To SQL, `----` is a comment. It is the cause of an error if the file is right with `---` in its place.
fn mistaken_separator(source: Source, path: Option<&Path>) -> Option<Diagnostic> {
    const MOST_TRIED: usize = 6;
    let (text, mut at, mut lines) = (&source.file.text, 0, Vec::new());
    for line in text.split_inclusive('\n') {
        let dashes = line.trim();
        if dashes != "---" && (dashes.starts_with("---") || dashes.starts_with(['—', '–'])) {
            lines.push(at..at + line.trim_end().len());
        }
        at += line.len();
    }
    let lines = &lines[lines.len().saturating_sub(MOST_TRIED)..];
    let mended = lines.chunks(1).rev().chain(lines.windows(2).rev()).find(|lines| {
        let mut text = text.clone();
        lines.iter().rev().for_each(|line| text.replace_range(line.clone(), "---"));
        let file = &Arc::new(SourceFile { name: source.file.name.clone(), text });
        as_written(Source { file, ..source }, path).is_ok()
    })?;
    let span = Span::whole(&secrets::blotted(source, TextKind::Scenario)).slice(mended[0].clone());
    Some(
        Diagnostic::at(&span, "this line ends no section: that takes exactly three dashes")
            .with_help("write just `---`"),
    )
}

fn as_written(source: Source, path: Option<&Path>) -> Result<Vec<Script>, Diagnostic> {
    let file = &secrets::blotted(source, TextKind::Scenario);
    let source = Source { file, ..source };
    let header = header::read(file)?;
    let tokens = lex(source, header::end(file)..file.text.len(), TextKind::Scenario)?;
    for comment in tokens.iter().filter(|token| token.kind == TokenKind::Comment) {
        header::reject_stray(&source.span(&[*comment]))?;
    }
    for token in tokens.iter().take_while(|token| token.kind != TokenKind::Label) {
        if matches!(token.kind, TokenKind::Comment | TokenKind::Remark) {
            header::reject_near_miss(&source.span(&[*token]), &header)?;
        }
    }
    let [setup, steps, invariants] = sections(source, &tokens)?;
    let setup = setup::read(source, setup, path)?;
    let outline = outline::read(source, steps)?;
    if outline.steps.is_empty() {
        return Err(no_steps(file));
    }
    let queries = invariant::read(source, invariants)?;
    let (mut scripts, mut bytes) = (Vec::new(), 0);
    template::expand(source, &outline.templates, |instances| {
        let mut script = ScriptBuilder::new(file);
        script.set_header(header.clone());
        instances.iter().flat_map(Instance::choices).for_each(|choice| script.add_choice(choice));
        script.add_setup(setup.iter().cloned());
        steps::add(source, &outline.steps, instances, &mut script)?;
        for query in &queries {
            script.add_invariant(query.build(source, instances, &script.script().clients)?);
        }
        let script = script.finish();
        steps::reject_misspelt_client(&script)?;
        header::check_invariant_names(file, &header, &script.invariants)?;
        let sizes =
            setup.iter().map(|sql| sql.text.len()).chain(script.steps.iter().map(steps::sql_bytes));
        bytes += sizes.map(|text| text + size_of::<Step>()).sum::<usize>();
        if bytes > MAX_EXPANDED_BYTES {
            return Err(past_limit(
                &script.steps[0].sql.span,
                MAX_EXPANDED_BYTES >> 20,
                "MiB for all combinations of parameter values",
            ));
        }
        scripts.push(script);
        Ok(())
    })?;
    Ok(scripts)
}

/// The setup, the steps and the invariants.
fn sections<'t>(
    source: Source,
    tokens: &'t [Token<'t>],
) -> Result<[&'t [Token<'t>]; 3], Diagnostic> {
    let is_separator = |token: &Token| token.kind == TokenKind::Separator;
    if let Some(third) = tokens.iter().filter(|token| is_separator(token)).nth(2) {
        return Err(source
            .error(&[*third], "this `---` would start a fourth section")
            .with_help("a file has at most three: setup, steps and invariants"));
    }
    let mut sections = tokens.split(is_separator);
    let first = sections.next().unwrap_or_default();
    Ok(match sections.next() {
        Some(steps) => [first, steps, sections.next().unwrap_or_default()],
        None => [&[], first, &[]],
    })
}

fn no_steps(file: &Arc<SourceFile>) -> Diagnostic {
    let end = file.text.trim_end().len();
    let message = if end == 0 { "the file is empty" } else { "the file has no steps" };
    Diagnostic::at(&Span::whole(file).slice(end..end), message)
        .with_help("a step is a line such as `t1: BEGIN;`, after the setup and a `---`; `simdb show p4` prints an example")
}

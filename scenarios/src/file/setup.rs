//! The first section: plain statements, pasted dumps and included files.

use std::path::{Path, PathBuf};

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::script::Sql;

use crate::disk;
use crate::limits::{MAX_BYTES, MAX_INCLUDE_DEPTH, MAX_INCLUDES, MAX_SETUP_STATEMENTS, past_limit};
use crate::text::{Source, TextKind, Token, TokenKind, lex, split, trim};

const INCLUDES: [&str; 5] = ["\\i", "\\ir", "\\include", "\\include_relative", "source"];
/// What `pg_dump` says to psql alone.
const DROPPED: [&str; 5] = ["\\c", "\\restrict", "\\unrestrict", "\\connect", "\\encoding"];

/// `path` is that of the scenario's file, if it has one.
pub(super) fn read(
    source: Source,
    tokens: &[Token],
    path: Option<&Path>,
) -> Result<Vec<Sql>, Diagnostic> {
    let mut setup = Setup { statements: Vec::new(), bytes: source.file.text.len(), includes: 0 };
    if tokens.iter().any(|token| token.kind == TokenKind::Delimiter) {
        split(tokens)
            .flat_map(unended_lines)
            .try_for_each(|piece| setup.add(source, piece, path, 0))?;
    } else {
        let mut lines = tokens.chunk_by(|_, next| !next.starts_line);
        lines.try_for_each(|line| setup.add(source, line, path, 0))?;
    }
    Ok(setup.statements)
}

/// Monastery sends each line of a setup by itself, so there only some lines may end in `;`. This cuts
/// before a line that starts a statement, and that the statement so far cannot go on with.
fn unended_lines<'a, 't>(mut piece: &'a [Token<'t>]) -> impl Iterator<Item = &'a [Token<'t>]> {
    std::iter::from_fn(move || {
        let statement;
        (statement, piece) = piece.split_at(next_statement(piece).unwrap_or(piece.len()));
        (!statement.is_empty()).then_some(statement)
    })
}

fn next_statement(piece: &[Token]) -> Option<usize> {
    const HOLD_NO_STATEMENT: [&str; 7] =
        ["table", "index", "unique", "sequence", "type", "domain", "extension"];
    let mut code = piece.iter().enumerate().filter(|(_, token)| token.is_code());
    let ((_, verb), (_, mut last)) = (code.next()?, code.next()?);
    let is_simple = verb.is_any(&["insert", "update", "delete", "drop", "truncate", "set"])
        || verb.is_any(&["create", "alter"]) && last.is_any(&HOLD_NO_STATEMENT);
    let mut depth = 0;
    for (at, token) in code.take_while(|_| is_simple) {
        let is_then =
            |ahead: usize, words| piece.get(at + ahead).is_some_and(|it| it.is_any(words));
        let starts_statement = || match token.text.to_lowercase().as_str() {
            "create" | "truncate" => true,
            "insert" => is_then(1, &["into", "ignore"]),
            "delete" => is_then(1, &["from"]),
            "update" => is_then(2, &["set"]),
            "drop" | "alter" => is_then(1, &["table"]),
            _ => false,
        };
        let goes_on = || {
            last.is_any(&[
                ",", ".", "=", "on", "do", "key", "for", "as", "select", "set", "and", "or",
            ])
        };
        let is_call = is_then(1, &["(", "."]);
        if token.starts_line && depth == 0 && !is_call && starts_statement() && !goes_on() {
            return Some(at);
        }
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        last = token;
    }
    None
}

/// Further into a statement, a label is that of a block in one of MySQL's routines.
fn reject_step(source: Source, piece: &[Token]) -> Result<(), Diagnostic> {
    let mut opening = piece.iter().take_while(|token| !token.is_code());
    let Some(label) = opening.find(|token| token.kind == TokenKind::Label) else { return Ok(()) };
    Err(source.error(&[*label], "a step stands in the setup").with_help(
        "the sections are setup, steps and invariants; with no setup, start the file with `---`",
    ))
}

struct Setup {
    statements: Vec<Sql>,
    /// Of all the files that were read.
    bytes: usize,
    includes: usize,
}

impl Setup {
    /// `piece` holds at most one statement, and then at most one command.
    fn add(
        &mut self,
        source: Source,
        piece: &[Token],
        path: Option<&Path>,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        reject_step(source, piece)?;
        if let Some(code) = trim(piece) {
            self.push(source.plain_sql(code)?)?;
        }
        let Some(command) = piece.last().filter(|token| token.kind == TokenKind::Command) else {
            return Ok(());
        };
        let span = source.span(&[*command]);
        let (name, argument) =
            command.text.split_once(char::is_whitespace).unwrap_or((command.text, ""));
        let name = name.to_lowercase();
        if INCLUDES.contains(&name.as_str()) {
            self.include(source, &span, &included_path(&span, argument, path)?, depth + 1)
        } else if name == "copy" {
            super::copy::inserts(&span)?.into_iter().try_for_each(|insert| self.push(insert))
        } else if DROPPED.contains(&name.as_str()) {
            Ok(())
        } else {
            Err(Diagnostic::at(&span, format!("`{name}` is a command of psql, not SQL"))
                .with_help("remove it; `\\i FILE` is the one that simdb carries out"))
        }
    }

    fn push(&mut self, statement: Sql) -> Result<(), Diagnostic> {
        if self.statements.len() == MAX_SETUP_STATEMENTS {
            return Err(past_limit(
                &statement.span,
                MAX_SETUP_STATEMENTS,
                "statements in the setup",
            ));
        }
        self.statements.push(statement);
        Ok(())
    }

    fn include(
        &mut self,
        source: Source,
        command: &Span,
        path: &Path,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        self.includes += 1;
        if depth > MAX_INCLUDE_DEPTH {
            let error = past_limit(command, MAX_INCLUDE_DEPTH, "levels of included files");
            return Err(error.with_help("does a file include itself?"));
        } else if self.includes > MAX_INCLUDES {
            return Err(past_limit(command, MAX_INCLUDES, "included files"));
        }
        let file = disk::read(&disk::for_server(path, source.server))
            .map_err(|error| Diagnostic { span: Some(command.clone()), ..error })?;
        self.bytes += file.text.len();
        if self.bytes > MAX_BYTES {
            return Err(past_limit(
                command,
                MAX_BYTES >> 20,
                "MiB in a scenario and its included files",
            ));
        }
        let file = crate::secrets::blotted(Source { file: &file, ..source }, TextKind::Sql);
        let source = Source { file: &file, ..source };
        let tokens = lex(source, 0..file.text.len(), TextKind::Sql)?;
        split(&tokens).try_for_each(|piece| self.add(source, piece, Some(path), depth))
    }
}

/// Relative to the file that names it, so that a scenario runs from any folder.
fn included_path(
    command: &Span,
    argument: &str,
    including: Option<&Path>,
) -> Result<PathBuf, Diagnostic> {
    let name = argument.split(" --").next().unwrap_or_default().trim();
    let name = name.trim_end_matches(';').trim_matches(['\'', '"']);
    if name.is_empty() {
        return Err(
            Diagnostic::at(command, "this names no file").with_help("write `\\i schema.sql`")
        );
    }
    let including = including.ok_or_else(|| {
        Diagnostic::at(command, "only a scenario that is read from a file can include another")
            .with_help("paste the statements in its place")
    })?;
    Ok(including.parent().unwrap_or(including).join(name))
}

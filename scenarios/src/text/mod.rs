//! Cuts the text of a file into statements, for both scenario files and specs.
//!
//! ```text
//! text ── lex ── tokens ── split, trim ── one statement's tokens ── Source::sql, role ── Sql, Role
//! ```
//! This is not the tokenizer that the binder uses. It has to pass over any SQL at all, and over
//! what stands round the SQL: labels, `---`, psql's commands and DELIMITER.

mod lexer;
mod role;
mod statement;

use std::sync::Arc;

pub(crate) use lexer::{TextKind, Token, TokenKind, is_name, is_word_char, lex};
pub(crate) use role::{executed, prepared, role};
use simdb_models::diagnostic::SourceFile;
use simdb_models::profile::Server;
pub(crate) use statement::{Substitution, split, trim};

/// A file, and the server whose SQL it is read as.
#[derive(Clone, Copy)]
pub(crate) struct Source<'f> {
    pub file: &'f Arc<SourceFile>,
    pub server: Server,
}

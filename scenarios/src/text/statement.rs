//! From tokens to statements: where each ends, and its text.

use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::VariableId;
use simdb_models::profile::Server;
use simdb_models::script::{Sql, VariableUse};

use super::Source;
use super::lexer::{Token, TokenKind, is_word_char};
use crate::limits::{MAX_BYTES, past_limit};

/// What a `:name` stands for.
pub(crate) enum Substitution {
    /// A parameter, whose value is written into the SQL.
    Text(String),
    Variable(VariableId),
}

type Resolver<'r> = &'r mut dyn FnMut(&Token) -> Result<Substitution, Diagnostic>;

impl Source<'_> {
    /// From the first token to the last. There must be one.
    pub fn span(&self, tokens: &[Token]) -> Span {
        Span {
            file: self.file.clone(),
            range: tokens[0].start..tokens[tokens.len() - 1].range().end,
        }
    }

    pub fn error(&self, tokens: &[Token], message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.span(tokens), message)
    }

    /// The SQL of tokens that start and end with code. Line comments become spaces, so that offsets
    /// still match the file's, and `resolve` is asked about each `:name`.
    pub fn sql(&self, tokens: &[Token], resolve: Resolver) -> Result<Sql, Diagnostic> {
        self.reject_placeholders(tokens)?;
        let span = self.span(tokens);
        let (mut text, mut variables, mut copied) = (String::new(), Vec::new(), span.range.start);
        for token in tokens {
            text += &self.file.text[copied..token.start];
            copied = token.range().end;
            match token.kind {
                TokenKind::Comment | TokenKind::Remark if !token.text.starts_with("/*") => {
                    text += &" ".repeat(token.text.len());
                }
                TokenKind::Variable => match resolve(token)? {
                    Substitution::Text(value) if text.len() + value.len() > MAX_BYTES => {
                        return Err(past_limit(&span, MAX_BYTES >> 20, "MiB in a statement"));
                    }
                    Substitution::Text(value) => text += &value,
                    Substitution::Variable(variable) => {
                        variables.push(VariableUse {
                            range: text.len()..text.len() + token.text.len(),
                            variable,
                        });
                        text += token.text;
                    }
                },
                _ if token.text == "$SHOW_ISOLATION" => text += self.show_isolation(),
                _ => text += token.text,
            }
        }
        Ok(Sql { text, span, variables })
    }

    /// SQL that is copied from a program has `%s` or `?` where its driver puts values. As an operator, either
    /// sign would follow a value.
    fn reject_placeholders(&self, tokens: &[Token]) -> Result<(), Diagnostic> {
        #[rustfmt::skip]
        const BEFORE_A_VALUE: [&str; 31] = [
            "(", "[", ",", "=", "<", ">", "+", "-", "*", "/", "|", "select", "where", "and", "or", "not", "in", "like",
            "ilike", "between", "when", "then", "else", "limit", "offset", "interval", "values", "by", "from", "is", "escape",
        ];
        let verbs =
            ["select", "insert", "update", "delete", "replace", "merge", "with", "call", "set"];
        let code = tokens.iter().filter(|token| token.is_code() && tokens[0].is_any(&verbs));
        for (before, sign) in
            code.clone().zip(code.skip(1)).filter(|(_, it)| it.is_any(&["?", "%"]))
        {
            let rest = &self.file.text[sign.start + 1..];
            let after_name =
                rest.strip_prefix('(').map(|name| name.trim_start_matches(is_word_char));
            let after = after_name.and_then(|after| after.strip_prefix(')')).unwrap_or(rest);
            let end = match after
                .strip_prefix(['s', 'd'])
                .filter(|after| !after.starts_with(is_word_char))
            {
                _ if !before.is_any(&BEFORE_A_VALUE) => continue,
                _ if sign.is("?") => sign.start + 1,
                Some(after) => self.file.text.len() - after.len(),
                None => continue,
            };
            let span = Span { file: self.file.clone(), range: sign.start..end };
            let message =
                format!("`{}` is a driver's placeholder, and has no value here", span.text());
            return Err(Diagnostic::at(&span, message)
                .with_help("write the value in its place, or `:name` for one that an earlier step has put `-- into name`"));
        }
        Ok(())
    }

    /// The SQL of tokens in which a colon is SQL's own.
    pub fn plain_sql(&self, tokens: &[Token]) -> Result<Sql, Diagnostic> {
        self.sql(tokens, &mut |token| Ok(Substitution::Text(token.text.to_owned())))
    }

    fn show_isolation(&self) -> &'static str {
        match self.server {
            Server::Postgres => "SHOW transaction_isolation",
            Server::Mysql => "SELECT @@transaction_isolation",
            // MariaDB 10.11 has only this name.
            Server::Mariadb => "SELECT @@tx_isolation",
        }
    }
}

/// Cuts after each delimiter that ends a statement. The pieces keep their comments.
pub(crate) fn split<'a, 't>(mut tokens: &'a [Token<'t>]) -> impl Iterator<Item = &'a [Token<'t>]> {
    std::iter::from_fn(move || {
        let piece;
        (piece, tokens) = tokens.split_at(statement_length(tokens));
        (!piece.is_empty()).then_some(piece)
    })
}

/// Without what precedes its first code and follows its last, and `None` if it has no code.
pub(crate) fn trim<'a, 't>(tokens: &'a [Token<'t>]) -> Option<&'a [Token<'t>]> {
    Some(
        &tokens
            [tokens.iter().position(Token::is_code)?..=tokens.iter().rposition(Token::is_code)?],
    )
}

/// A `;` ends nothing inside the BEGIN … END of a routine or of MariaDB's block, nor inside a rule's parentheses.
fn statement_length(tokens: &[Token]) -> usize {
    const ROUTINES: [&str; 5] = ["function", "procedure", "trigger", "event", "rule"];
    const BLOCKS_WITH_OWN_END: [&str; 4] = ["if", "loop", "while", "repeat"];
    let mut opening =
        tokens.iter().take_while(|t| t.kind != TokenKind::Delimiter).filter(|t| t.is_code());
    let mut block = opening.clone();
    let is_block =
        ["begin", "not", "atomic"].iter().all(|word| block.next().is_some_and(|it| it.is(word)));
    let is_routine = is_block
        || opening.next().is_some_and(|first| first.is("create"))
            && opening
                .take_while(|t| !t.is_any(&["table", "index", "view"]))
                .take(8)
                .any(|t| t.is_any(&ROUTINES));
    let mut depth = 0_usize;
    for (at, token) in tokens.iter().enumerate() {
        let follows = |texts: &[&str]| at > 0 && tokens[at - 1].is_any(texts);
        let precedes = |texts: &[&str]| tokens.get(at + 1).is_some_and(|next| next.is_any(texts));
        if token.kind == TokenKind::Command
            || token.kind == TokenKind::Delimiter && (depth == 0 || token.text != ";")
        {
            return at + 1;
        } else if !is_routine || follows(&["."]) {
            continue;
        } else if token.is("(") || token.is_any(&["begin", "case"]) && !follows(&["end"]) {
            depth += 1;
        } else if token.is(")") || token.is("end") && !precedes(&BLOCKS_WITH_OWN_END) {
            depth = depth.saturating_sub(1);
        }
    }
    tokens.len()
}

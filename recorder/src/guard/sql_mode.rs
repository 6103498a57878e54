//! `SET sql_mode`. Most modes change only what the server makes of values, and pass as they are.
//!
//! Some change where a quote ends, or whether it is a name. A scenario whose steps set one of those
//! is read in a way that holds under every mode. Those that bring another grammar are refused.

use super::lexer::{Token, TokenKind, listed};
use super::{Guard, Refusal, words};

const QUOTING: &str = "ansi ansi_quotes no_backslash_escapes";
const OTHER_GRAMMARS: &str = "oracle mssql db2 maxdb postgresql";

impl Guard {
    /// Whether `sql` is a step after which quotes may be read in another way.
    pub fn changes_quotes(&self, sql: &str) -> bool {
        !self.server.is_postgres()
            && words(sql).any(|word| word == "sql_mode")
            && words(sql).any(|word| listed(QUOTING, &word))
    }

    /// Takes what is in double quotes for a name, which does no harm if it is a string.
    pub(super) fn read_under_any_mode(&self, tokens: &mut [Token]) -> Result<(), Refusal> {
        for token in tokens.iter_mut().filter(|token| token.text.starts_with(['\'', '"'])) {
            if token.text.contains('\\') {
                let what = "a backslash in quotes, where `sql_mode` changes how those are read,";
                return Err(Refusal::new(token.range.clone(), what));
            } else if token.text.starts_with('"') {
                token.kind = TokenKind::QuotedName;
            }
        }
        Ok(())
    }

    /// Whether this value names none of the modes that cannot be followed. A number could be any.
    pub(super) fn allows_modes(&self, value: &[Token]) -> bool {
        let is_number = matches!(value, [only] if only.text.starts_with(char::is_numeric));
        let mut named = value.iter().flat_map(|token| words(&token.value));
        !is_number && !value.is_empty() && !named.any(|word| listed(&self.barred_modes(), &word))
    }

    /// A value that is computed could hold any mode, so the server is made to reject the barred ones.
    /// The last token of the statement may be the value's, so it takes the closing text only if it
    /// is one that no later mapping replaces.
    pub(super) fn confine_modes(&self, sign: &mut Token, value: &mut [Token]) -> bool {
        match value {
            [default] if default.is("default") => default.text = format!("'{}'", self.sql_mode),
            [only] if only.kind != TokenKind::Variable => {}
            [.., last] if !last.is_name() => {
                let barred = self.barred_modes().to_uppercase().replace(' ', "|");
                sign.text += " REGEXP_REPLACE(UPPER(";
                last.text += &format!("), '{barred}', 'NOT_UNDER_SIMDB')");
            }
            _ => return false,
        }
        true
    }

    fn barred_modes(&self) -> String {
        match self.quotes_vary {
            true => OTHER_GRAMMARS.to_owned(),
            false => format!("{QUOTING} {OTHER_GRAMMARS}"),
        }
    }
}

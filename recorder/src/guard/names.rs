//! Maps qualified names into the scratch schema, and refuses the server's own objects.
//!
//! Tokens do not say whether `test.value` is a table in the database `test` or a column of the
//! table `test`. Safety does not rest on guessing right. Where the server has a schema of that
//! name, each reading is spelt so that it is a syntax error if the other was meant:
//!
//! | reading | PostgreSQL | MySQL |
//! | --- | --- | --- |
//! | an object | `<scratch>.value` | `<scratch>.value` |
//! | a column | `(test).value` | `<scratch>.test.value` |

use std::collections::HashMap;

use super::lexer::{Token, TokenKind, erase, find_outer, is_at, is_before, listed};
use super::{Guard, Refusal};

const POSTGRES_SCHEMAS: &str = "information_schema pg_toast";
const MYSQL_SCHEMAS: &str = "information_schema mysql performance_schema sys";

/// Rows that a statement can use without naming them first.
const IMPLICIT_ROWS: &str = "new old excluded";

/// The words that the name of an object follows.
const BEFORE_OBJECT: &str = "from join into update table truncate exists only references lock";

/// PostgreSQL cuts longer names to this many bytes.
const NAME_BYTES: usize = 63;

impl Guard {
    /// Checks and maps every name in a statement. If the statement is in a function's body, `outer`
    /// is that function's header, which declares names too.
    pub(super) fn map_names(&self, tokens: &mut [Token], outer: &[Token]) -> Result<(), Refusal> {
        // How often each name stands where it could introduce a table, an alias or a variable.
        let mut mentions: HashMap<String, usize> = HashMap::new();
        for part in [&*tokens, outer] {
            for (index, token) in part.iter().enumerate() {
                if token.is_name() && !is_at(part, index + 1, ".") {
                    *mentions.entry(token.value.clone()).or_default() += 1;
                }
            }
        }
        let only_objects = is_at(tokens, 0, "create alter drop rename")
            && !tokens.iter().any(|token| token.is("select each begin return using"));
        for index in 0..tokens.len() {
            if self.server.is_postgres() && !tokens[index].text.is_empty() {
                self.map_object_literal(tokens, index);
            }
            let token = &tokens[index];
            if !token.is_name() || token.text.is_empty() {
                continue;
            }
            if is_at(tokens, index + 1, ".") && !continues_a_name(tokens, index) {
                let repeats = tokens.get(index + 2).is_some_and(|next| next.value == token.value);
                let may_be_row =
                    mentions.get(&token.value).is_some_and(|&n| n > usize::from(repeats))
                        || token.is(IMPLICIT_ROWS);
                self.map_qualifier(tokens, index, may_be_row, only_objects)?;
            } else {
                self.check_function(tokens, index)?;
                self.map_operator_class(tokens, index);
            }
        }
        self.map_named_locks(tokens);
        Ok(())
    }

    /// An operator class of an extension can have no stand-in, so it is named where it is. It follows
    /// a column or an expression, in the parentheses of an index.
    fn map_operator_class(&self, tokens: &mut [Token], index: usize) {
        let Some(schema) = self.operator_classes.get(&tokens[index].value) else { return };
        let start = if continues_a_name(tokens, index) { index - 2 } else { index };
        let depth = |sign| tokens[..start].iter().filter(|token| token.is(sign)).count();
        if is_at(tokens, 0, "create")
            && find_outer(tokens, 0, "index").is_some_and(|kind| kind <= 2)
            && depth("(") == depth(")") + 1
            && !is_before(tokens, start, 1, "( ,")
        {
            erase(&mut tokens[start..index]);
            tokens[index].text = format!(" {schema}.{}", tokens[index].text);
        }
    }

    /// Maps the `a` of `a.b`. It `may_be_row` if the statement could have a table, an alias or a
    /// variable of that name. A statement that names `only_objects` has no place for a column.
    fn map_qualifier(
        &self,
        tokens: &mut [Token],
        index: usize,
        may_be_row: bool,
        only_objects: bool,
    ) -> Result<(), Refusal> {
        let postgres = self.server.is_postgres();
        let name = tokens[index].value.as_str();
        let name = if postgres { &name[..name.floor_char_boundary(NAME_BYTES)] } else { name };
        let three_parts = is_at(tokens, index + 3, ".");
        if postgres && name == "pg_catalog" && !three_parts {
            // The qualifier is dropped. PostgreSQL searches `pg_catalog` first anyway, and a
            // statement that does not name it can create nothing there.
            erase(&mut tokens[index..index + 2]);
            if let Some(name) =
                tokens.get_mut(index + 2).filter(|name| name.kind == TokenKind::Word)
            {
                // Without its qualifier the name might be read as a keyword, so it is quoted.
                name.text = format!("\"{}\"", name.text.to_ascii_lowercase());
            }
            return Ok(());
        }
        // It holds only what this session has made, and goes with the session.
        if postgres && name == "pg_temp" && !three_parts && !self.shares_pg_temp {
            return Ok(());
        }
        if listed(if postgres { POSTGRES_SCHEMAS } else { MYSQL_SCHEMAS }, name) && !may_be_row {
            return Err(Refusal::of(
                &tokens[index..=index],
                format!("a use of the schema `{name}`"),
            ));
        }
        if postgres && !three_parts && names_column(tokens, index) {
            return self.check_function(tokens, index);
        }
        let is_schema = self.schemas.contains(name) || name.starts_with("pg_");
        let is_object = !may_be_row
            || three_parts
            || is_schema
                && (only_objects
                    || postgres && name == "public"
                    || stands_for_object(tokens, index));
        let token = &mut tokens[index];
        if is_object {
            token.text = format!(" {}", self.scratch);
        } else if is_schema && postgres {
            token.text = format!("({})", token.text);
        } else if is_schema {
            token.text = format!(" {}.{}", self.scratch, token.text);
        }
        Ok(())
    }

    /// Makes the name at `index`, qualified or not, mean an object of the scratch schema.
    pub(super) fn force_into_scratch(&self, tokens: &mut [Token], index: usize) {
        let last = if is_at(tokens, index + 1, ".") { index + 2 } else { index };
        if let Some(name) = tokens.get_mut(last) {
            name.text = format!(" {}.{}", self.scratch, name.text);
            erase(&mut tokens[index..last]);
        }
    }
}

fn stands_for_object(tokens: &[Token], index: usize) -> bool {
    is_at(tokens, index + 3, "(")
        || is_before(tokens, index, 1, BEFORE_OBJECT)
            && !is_before(tokens, index, 2, "key distinct")
}

/// In a sequence's `OWNED BY a.b`, in `COMMENT ON COLUMN a.b` and in `a.b%TYPE`, `a` is always a table.
fn names_column(tokens: &[Token], index: usize) -> bool {
    let is_owner = is_at(tokens, 0, "create alter")
        && is_at(tokens, 1, "sequence")
        && is_before(tokens, index, 2, "owned")
        && is_before(tokens, index, 1, "by");
    is_owner
        || index == 3 && is_at(tokens, 0, "comment") && is_at(tokens, 2, "column")
        || is_at(tokens, index + 3, "%")
            && is_at(tokens, index + 4, "type")
            && tokens
                .get(index + 5)
                .is_none_or(|next| next.is("; : = , ) [ not default language as"))
}

/// Whether the name at `index` follows a qualifier, and not just a dot as in `(row).field`.
fn continues_a_name(tokens: &[Token], index: usize) -> bool {
    index >= 2 && tokens[index - 1].is(".") && tokens[index - 2].is_name()
}

//! The statements that may be sent. Whatever is not listed here is refused.

use super::lexer::{Token, TokenKind, erase, find_outer, is_at, is_before, listed};
use super::settings::{is_postgres_setting, keep_setting_name};
use super::{Guard, Place, Refusal};

/// Statements that touch only the tables that they name.
const DATA: &str = "( select with values table insert update delete merge replace truncate call";

/// Statements that touch only their own session.
const SESSION: &str = "savepoint release unlock fetch move close deallocate get signal";

/// What may stand between CREATE and the kind of object.
const MODIFIERS: &str = "or replace unique fulltext spatial temp temporary unlogged constraint \
    materialized recursive algorithm = undefined merge temptable sql security invoker definer";

/// Extensions that bring only types, operators and pure functions.
pub const EXTENSIONS: &str =
    "btree_gin btree_gist citext hstore intarray ltree pg_trgm pgcrypto unaccent uuid-ossp";

/// Storage engines that keep a table in its own database.
const LOCAL_ENGINES: &str = "innodb myisam memory aria";

/// The positions of the kind and the name in CREATE, ALTER or DROP.
pub struct Definition {
    pub kind: usize,
    pub name: usize,
}

impl Definition {
    pub fn read(tokens: &[Token]) -> Option<Definition> {
        if !is_at(tokens, 0, "create alter drop") {
            return None;
        }
        let mut kind = 1;
        while tokens.get(kind)?.is(MODIFIERS) {
            kind += definer_length(&tokens[kind..]).max(1);
        }
        let fillers = tokens[kind + 1..].iter().take_while(|token| token.is("if not exists"));
        Some(Definition { kind, name: kind + 1 + fillers.count() })
    }
}

/// How many tokens `DEFINER = user@host` has, or 0 if that is not what comes next.
fn definer_length(tokens: &[Token]) -> usize {
    if !is_at(tokens, 0, "definer") || !is_at(tokens, 1, "=") {
        return 0;
    }
    let length = match tokens.get(3) {
        Some(token) if token.text == "@" || token.is("(") => 5,
        Some(token) if token.kind == TokenKind::Variable => 4,
        _ => 3,
    };
    length.min(tokens.len())
}

impl Guard {
    /// Whether this is one of the statements with which a dump restores its surroundings.
    pub(super) fn is_dump_chatter(&self, tokens: &[Token]) -> bool {
        let at = |index, choices| is_at(tokens, index, choices);
        if let Some(Definition { kind, name }) = Definition::read(tokens) {
            let harmless = |name: &Token| at(0, "create") && listed(EXTENSIONS, &name.value);
            return at(kind, "schema database publication subscription")
                || at(kind, "extension") && !tokens.get(name).is_some_and(harmless)
                || at(1, "default") && at(2, "privileges")
                || at(0, "alter")
                    && is_before(tokens, tokens.len(), 3, "owner")
                    && is_before(tokens, tokens.len(), 2, "to")
                    && !is_before(tokens, tokens.len(), 4, "rename column");
        }
        tokens.is_empty()
            || at(0, "use grant revoke comment security")
            || at(0, "select")
                && at(1, "pg_catalog")
                && at(3, "set_config")
                && !tokens.get(5).is_some_and(|name| is_postgres_setting(&name.value))
            || at(0, "set") && self.is_dump_setting(tokens)
    }

    /// Checks one statement, and changes what has to change before its names are mapped.
    pub(super) fn check_statement(
        &self,
        tokens: &mut [Token],
        place: Place,
    ) -> Result<(), Refusal> {
        self.keep_unlogged(tokens)?;
        if place == Place::Top {
            self.keep_select_into_unlogged(tokens);
        }
        let (definition, postgres) = (Definition::read(tokens), self.server.is_postgres());
        if !postgres
            && place == Place::Top
            && is_at(tokens, 0, "begin")
            && is_at(tokens, 2, "atomic")
        {
            return self.check_code(tokens, 0);
        }
        if let Some(definition) = &definition
            && tokens[0].is("create")
            && self.has_body(&tokens[definition.kind])
            && place != Place::Body
        {
            drop_definer(&mut tokens[..definition.kind]);
            return self.check_routine(tokens, definition);
        }
        if let Some(second) = tokens.iter().position(|token| token.is(";")) {
            return Err(Refusal::of(&tokens[second..], "several statements as one"));
        }
        match definition {
            Some(definition) => self.check_definition(tokens, &definition),
            None if is_at(tokens, 0, "set reset") => self.check_set(tokens),
            None if self.server.is_postgres() && is_at(tokens, 0, "do") && place != Place::Body => {
                self.check_postgres_routine(tokens, "plpgsql")
            }
            None if is_at(tokens, 0, "use") && tokens.len() == 2 => {
                tokens[1].text = format!(" {}", self.scratch);
                Ok(())
            }
            None if is_at(tokens, 0, "prepare")
                || !postgres && is_at(tokens, 0, "execute") && is_at(tokens, 1, "immediate") =>
            {
                self.check_prepared(tokens)
            }
            None if postgres && is_at(tokens, 0, "listen unlisten notify") => {
                self.map_channel(tokens);
                Ok(())
            }
            None if postgres && is_at(tokens, 0, "show") => {
                keep_setting_name(tokens);
                Ok(())
            }
            None if self.is_plain(tokens) => Ok(()),
            None => Err(unlisted(tokens)),
        }
    }

    /// No trace shows a notification, and the application must get none. So all go to one channel
    /// of the recorder's, and whoever listens does so on another.
    fn map_channel(&self, tokens: &mut [Token]) {
        if let [verb, channel, ..] = tokens
            && channel.is_name()
        {
            let purpose = if verb.is("notify") { "" } else { "_unused" };
            channel.text = format!(" {}{purpose}", self.scratch);
            channel.value.clear();
        }
    }

    fn has_body(&self, kind: &Token) -> bool {
        kind.is("function procedure") || kind.is("trigger") && !self.server.is_postgres()
    }

    /// Whether the statement is allowed as it stands.
    fn is_plain(&self, tokens: &[Token]) -> bool {
        let at = |index, choices| is_at(tokens, index, choices);
        let postgres = self.server.is_postgres();
        let Some(first) = tokens.first().filter(|first| first.kind != TokenKind::QuotedName) else {
            return false;
        };
        match first.value.as_str() {
            "begin" => postgres || !at(1, "not"),
            "start" => at(1, "transaction"),
            "commit" | "end" | "rollback" | "abort" => !at(1, "prepared"),
            "lock" => postgres || at(1, "table tables"),
            "show" => {
                let what = 1 + usize::from(at(1, "session full"));
                let places = tokens.iter().filter(|token| token.is("from in")).count();
                at(what, "variables warnings errors")
                    || at(what, "columns fields index indexes keys") && places == 1
                    || at(1, "create") && at(2, "table")
            }
            "explain" => {
                let options = tokens[1..].iter().take_while(|token| {
                    token.is("analyze verbose format = json tree traditional costs timing summary off ( , )")
                });
                let verb = 1 + options.count();
                at(verb, DATA) || postgres && at(verb, "execute")
            }
            // It runs what PREPARE has let through.
            "execute" => true,
            "comment" => postgres && at(2, "table column index view sequence constraint trigger"),
            "reindex" => postgres && at(1, "table index"),
            "cluster" => {
                postgres && tokens.get(1).is_some_and(|it| it.is_name() && !it.is("verbose"))
            }
            // Without a table these work on the whole database.
            "analyze" | "vacuum" if postgres => tokens.last().is_some_and(|last| {
                last.is_name() && !last.is("analyze analyse vacuum full freeze verbose")
            }),
            "analyze" | "optimize" | "rename" => at(1, "table"),
            "declare" | "refresh" => postgres,
            "do" => !postgres,
            _ => first.is(DATA) || first.is(SESSION),
        }
    }

    fn check_definition(&self, tokens: &mut [Token], object: &Definition) -> Result<(), Refusal> {
        drop_definer(&mut tokens[..object.kind]);
        let (kind, creates) = (&tokens[object.kind], tokens[0].is("create"));
        let Some(name) = tokens.get(object.name) else { return Err(unlisted(tokens)) };
        if kind.is("extension") && creates && listed(EXTENSIONS, &name.value) {
            let statement = format!("IF NOT EXISTS \"{}\" SCHEMA {}", name.value, self.scratch);
            erase(&mut tokens[object.kind + 1..]);
            tokens[object.kind].text = format!("EXTENSION {statement}");
            return Ok(());
        }
        // For these kinds, a plain name means a built-in object before one of the scratch schema.
        let shadowed = kind.is("type domain function procedure aggregate");
        let postgres = self.server.is_postgres();
        let after = |word| tokens[object.name..].iter().any(|token| token.is(word));
        let allowed = kind.is("table tables index view sequence trigger policy type domain")
            || shadowed && (tokens[0].is("drop") || postgres && !creates && !after("set depends"))
            || postgres && creates && kind.is("aggregate")
            || postgres && kind.is("rule") && !after("notify")
            || postgres && creates && kind.is("collation statistics")
            || !postgres && kind.is("prepare");
        if !allowed || name.is("all") {
            return Err(unlisted(tokens));
        }
        if shadowed && !creates {
            if tokens[0].is("drop") && find_outer(tokens, object.name, ",").is_some() {
                return Err(Refusal::of(tokens, "one DROP of several types or functions"));
            }
            self.force_into_scratch(tokens, object.name);
        }
        self.check_clauses(tokens, object)
    }

    /// Refuses the clauses of a definition that put the object somewhere else.
    fn check_clauses(&self, tokens: &[Token], object: &Definition) -> Result<(), Refusal> {
        let mysql_table = !self.server.is_postgres() && tokens[object.kind].is("table");
        let mut depth = 0;
        for (index, token) in tokens.iter().enumerate().skip(object.name + 1) {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            let names_a_column = depth > 0
                || tokens[0].is("alter")
                    && !is_at(tokens, index + 1, "=")
                    && (is_before(
                        tokens,
                        index,
                        1,
                        "add column drop modify change alter after to",
                    ) || is_before(tokens, index, 2, "change"));
            let value = tokens.get(index + 1 + usize::from(is_at(tokens, index + 1, "=")));
            let elsewhere = token.is("schema") && is_before(tokens, index, 1, "set")
                || token.is("directory")
                    && is_before(tokens, index, 1, "data index")
                    && value.is_some_and(|path| path.text.starts_with(['\'', '"']))
                || mysql_table
                    && token.is("engine")
                    && !names_a_column
                    && !value.is_some_and(|engine| listed(LOCAL_ENGINES, &engine.value));
            if elsewhere {
                let what = "a clause that keeps an object outside the scratch schema";
                return Err(Refusal::of(&tokens[index..=index], what));
            }
        }
        Ok(())
    }
}

fn drop_definer(head: &mut [Token]) {
    for start in 0..head.len() {
        let length = definer_length(&head[start..]);
        erase(&mut head[start..start + length]);
    }
}

fn unlisted(tokens: &[Token]) -> Refusal {
    let head = &tokens[..tokens.len().min(2)];
    let words: Vec<_> = head
        .iter()
        .take_while(|token| token.kind == TokenKind::Word)
        .map(|token| token.value.to_uppercase())
        .collect();
    match words.is_empty() {
        true => Refusal::of(head, "this statement"),
        false => Refusal::of(head, format!("`{}`", words.join(" "))),
    }
}

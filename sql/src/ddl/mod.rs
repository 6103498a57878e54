//! CREATE, ALTER and DROP, from a few lines to a whole dump.
//!
//! ```text
//! statement ── Definitions::apply ── Definitions ── Definitions::catalog ── Catalog
//!                                    all by name                            all by position
//! ```
//! In [`Definitions`] everything refers to everything else by name, and expressions are still
//! tokens. So a later statement can rename or drop a column, and a MySQL dump can name a foreign
//! key's parent before it creates it. [`Definitions::catalog`] turns the names into positions, and
//! has the binder bind each DEFAULT, CHECK and index expression. It leaves the definitions as they
//! are, so there can be a catalog after any statement.
//!
//! Most of what is wrong or not modelled in a table is no error here. It is kept with the table as
//! a [`Refusal`](crate::catalog::Refusal), and stops only a scenario that meets it.

mod alter;
mod build;
mod constraint;
mod database;
mod definition;
mod expression;
mod foreign_keys;
mod names;
mod objects;
mod routine;
mod sequence;
mod session;
mod storage;
mod table;
mod trigger;

use std::collections::{BTreeMap, HashMap};

use database::Databases;
use definition::TableDefinition;
use sequence::Sequences;
use session::SetupSession;
pub use session::for_the_setup_only;
use simdb_models::diagnostic::Span;
use simdb_models::profile::{Profile, Server, Settings};
use simdb_models::script::Sql;
use sqlparser::tokenizer::Token;
use table::TableEditor;

use crate::catalog::{Routines, Types, View};
use crate::syntax::{Cursor, Grammar, Parsed, Text, tokenize};

const MAX_TABLES: usize = 20_000;

/// Statements that change nothing that a scenario's clients can see: the setup's own transactions,
/// privileges and comments.
const INERT_STATEMENTS: [&str; 11] = [
    "grant",
    "revoke",
    "comment on",
    "security label",
    "begin",
    "start transaction",
    "lock tables",
    "unlock tables",
    "flush",
    "select pg_catalog . set_config ( 'search_path'",
    "refresh materialized view",
];

#[derive(Clone, Copy)]
enum Verb {
    Create,
    Alter,
    Drop,
}

/// What CREATE, ALTER and DROP act on.
#[derive(Clone, Copy, PartialEq)]
enum ObjectKind {
    Table,
    Index,
    Sequence,
    Type,
    Domain,
    View,
    ForeignTable,
    Trigger,
    Function,
    Procedure,
    Rule,
    Database,
    /// On MySQL, another word for a database.
    Schema,
    /// A role or a user, which can carry settings.
    Role,
    /// It changes nothing by existing. An aggregate matters only where it is called, and the binder
    /// refuses it there.
    Inert,
}

#[rustfmt::skip]
const OBJECTS: [(&str, ObjectKind); 38] = {
    use ObjectKind::*;
    [
        ("table", Table), ("index", Index), ("sequence", Sequence), ("type", Type),
        ("domain", Domain), ("view", View), ("foreign table", ForeignTable), ("trigger", Trigger),
        ("rule", Rule), ("database", Database), ("role", Role), ("user", Role),
        ("function", Function), ("procedure", Procedure), ("routine", Function), ("aggregate", Inert),
        ("operator", Inert), ("cast", Inert), ("collation", Inert), ("conversion", Inert),
        ("schema", Schema), ("extension", Inert), ("language", Inert), ("policy", Inert),
        ("publication", Inert), ("subscription", Inert), ("statistics", Inert),
        ("text search", Inert), ("event", Inert), ("group", Inert), ("default privileges", Inert),
        ("server", Inert), ("foreign data wrapper", Inert), ("tablespace", Inert),
        ("access method", Inert), ("transform", Inert), ("package", Inert), ("large object", Inert),
    ]
};

impl ObjectKind {
    /// What a message calls it.
    fn noun(self) -> &'static str {
        OBJECTS.iter().find(|(_, kind)| *kind == self).map_or("object", |(noun, _)| noun)
    }
}

/// What became of a statement of the setup.
pub enum Applied {
    /// It was DDL, or it changes nothing that is modelled.
    Done,
    /// It works on rows, so it has yet to be bound and run, under these settings.
    LeftToRun(Settings),
}

/// All that the statements so far have defined, in the form that the next one can change.
pub struct Definitions {
    /// With the settings that the setup has given every later session.
    profile: Profile,
    server: Server,
    /// The number of the statement that is being applied, or was applied last.
    statement_number: usize,
    /// How many statements have worked on rows by now.
    row_statements: usize,
    session: SetupSession,
    databases: Databases,
    tables: BTreeMap<String, TableDefinition>,
    sequences: Sequences,
    types: Types,
    views: HashMap<String, View>,
    routines: Routines,
    /// The names of those that have been dropped.
    dropped_routines: Vec<String>,
}

impl Definitions {
    pub fn new(profile: Profile) -> Definitions {
        Definitions {
            profile,
            server: profile.server(),
            statement_number: 0,
            row_statements: 0,
            session: SetupSession::new(profile),
            databases: Databases::default(),
            tables: BTreeMap::new(),
            sequences: Sequences::default(),
            types: Types { profile, declared: HashMap::new() },
            views: HashMap::new(),
            routines: Routines::default(),
            dropped_routines: Vec::new(),
        }
    }

    /// Applies the next statement of the setup.
    pub fn apply(&mut self, sql: &Sql) -> Parsed<Applied> {
        self.statement_number += 1;
        let (text, tokens) = (Text::new(sql, self.profile), tokenize(sql, self.profile)?);
        let mut cursor = Cursor { text, tokens: &tokens, grammar: Grammar::Ddl };
        let whole = cursor;
        if whole.is_empty() || whole.sees(&INERT_STATEMENTS) {
            return Ok(Applied::Done);
        }
        let verbs = [("create", Verb::Create), ("alter", Verb::Alter), ("drop", Verb::Drop)];
        if let Some(verb) = cursor.choose(&verbs) {
            self.define(verb, cursor)?;
        } else if cursor.eat("rename table") {
            for mut item in cursor.items() {
                let old = item.object_name()?;
                item.expect("to")?;
                self.rename_table(&old, item)?;
            }
        } else if cursor.eat_any(&["set", "reset"]).is_some() {
            self.session.set(cursor, &mut self.profile)?;
        } else if cursor.eat("commit") {
            self.session.commit();
        } else if cursor.eat("use") {
            self.databases.choose(cursor)?;
        } else if cursor.sees(&["analyze", "analyse", "vacuum"]) {
            self.maintain(cursor)?;
        } else if cursor.sees(&["rollback", "abort", "savepoint"]) {
            return Err(whole.unmodelled("undoing a part of the setup"));
        } else if self.row_statements > 0 || !cursor.sees(&["truncate"]) {
            // A TRUNCATE before the first row has nothing to do.
            self.note_rows(whole);
            return self.session.settings_for(whole).map(Applied::LeftToRun);
        }
        Ok(Applied::Done)
    }

    /// Ends the setup's session. Gives the place of a NO_AUTO_VALUE_ON_ZERO that it leaves in force.
    pub fn finish(&self) -> Parsed<Option<Span>> {
        self.session.finish(&self.profile)?;
        Ok(self.session.zero_left_in_force().cloned())
    }

    fn define(&mut self, verb: Verb, mut cursor: Cursor) -> Parsed {
        use ObjectKind::*;
        let start = cursor;
        // Passes modifiers such as OR REPLACE and UNIQUE. After a `=` stands the name of MySQL's
        // DEFINER, which may be any word, even `user`.
        while !cursor.is_empty() && cursor.clone().choose(&OBJECTS).is_none() {
            cursor.eat("=");
            cursor.skip();
        }
        let modifiers = start.up_to(&cursor);
        let has = |words: &[&str]| modifiers.contains(words);
        let Some(kind) = cursor.choose(&OBJECTS).filter(|_| !has(&["("])) else {
            return Err(start.expected("TABLE, INDEX or another kind of object"));
        };
        if matches!(kind, Table | Index) {
            self.session.settings_for(start)?;
        }
        let kind = if kind == Schema && !self.server.is_postgres() { Database } else { kind };
        match (verb, kind) {
            (Verb::Create, Table) => {
                let name = cursor.clone().object_name()?;
                if has(&["replace"]) && self.tables.contains_key(&name) {
                    self.drop_table(&name, &cursor)?;
                }
                self.create_table(cursor, modifiers)
            }
            (Verb::Create, Index) if has(&["fulltext", "spatial", "vector"]) => Ok(()),
            (Verb::Create, Index) => self.create_index(cursor, has(&["unique"])),
            (Verb::Create, Sequence) => self.sequences.create(cursor, has(&["unlogged"])),
            (Verb::Create, Type) => self.create_type(cursor),
            (Verb::Create, Domain) => self.create_domain(cursor),
            (Verb::Create, View | ForeignTable) => self.create_view(cursor, kind, modifiers),
            (Verb::Create, Rule) => self.create_rule(cursor),
            (Verb::Create, Trigger) => self.create_trigger(cursor),
            (Verb::Create, Function | Procedure) => self.create_routine(cursor, kind == Procedure),
            (Verb::Alter, Trigger) => self.alter_trigger(cursor),
            (Verb::Alter, Function | Procedure) => self.alter_routine(cursor),
            (Verb::Drop, Function | Procedure) => self.drop_routines(cursor),
            (Verb::Alter, Table) => self.alter_table(cursor),
            (Verb::Alter, Index) => self.alter_index(cursor),
            (Verb::Alter, Sequence) => self.sequences.alter(cursor, self.row_statements > 0),
            (Verb::Alter, Type | Domain) => self.alter_type(cursor),
            (Verb::Create, Database) => self.create_database(cursor),
            (Verb::Alter, Database) => self.alter_database(cursor),
            (Verb::Alter, Role) => self.alter_role(cursor),
            (Verb::Drop, Database | Schema) if self.row_statements > 0 => {
                Err(start.unmodelled("dropping a database or a schema once there are rows"))
            }
            (Verb::Drop, Index) => self.drop_index(cursor),
            (Verb::Drop, Table | Sequence | Type | Domain | View | Trigger | Rule) => {
                self.drop_objects(cursor, kind)
            }
            _ => Ok(()),
        }
    }

    /// Any table that a statement on rows names may have rows from here on.
    fn note_rows(&mut self, mut rest: Cursor) {
        self.row_statements += 1;
        while let Some(token) = rest.peek() {
            if matches!(token, Token::Word(_))
                && let Ok(name) = rest.clone().object_name()
                && let Some(table) = self.tables.get_mut(&name)
            {
                table.has_rows = true;
            }
            rest.advance();
        }
    }

    fn editor(&mut self, name: &str, cursor: &Cursor) -> Parsed<TableEditor<'_>> {
        if !self.tables.contains_key(name) {
            let error = cursor.error(format!("there is no table `{name}`"));
            return Err(error.suggest(name, self.tables.keys().map(String::as_str)));
        }
        let table = self.tables.get_mut(name).expect("it was just found");
        Ok(TableEditor {
            table,
            sequences: &mut self.sequences,
            statement_number: self.statement_number,
            row_statements: self.row_statements,
            new_indexes: Vec::new(),
        })
    }
}

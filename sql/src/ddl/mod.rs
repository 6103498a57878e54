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
//! are, so there can be a catalog after any statement. A [`Layout`] gives the same thing the same position
//! in all of them.
//!
//! The [`setup`] is applied statement by statement. A [`step`] is applied to a copy, and [`describe`] turns
//! the difference into what an engine must do.
//!
//! Most of what is wrong or not modelled in a table is no error here. It is kept with the table as
//! a [`Refusal`](crate::catalog::Refusal), and stops only a scenario that meets it.

mod alter;
mod alter_actions;
mod block;
mod bounds;
mod build;
mod constraint;
mod create_table;
mod database;
mod definition;
mod difference;
mod domain;
mod expression;
mod foreign_keys;
mod index;
mod layout;
mod mistake;
mod names;
mod notes;
mod objects;
mod partition;
mod removal;
mod routine;
mod sequence;
mod session;
mod setup;
mod step;
mod storage;
mod table;
mod trigger;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use database::Databases;
use definition::TableDefinition;
pub use difference::describe;
use domain::Domain;
pub use layout::{Birth, Layout, describe_absent};
pub use notes::Notes;
use sequence::Sequences;
use session::SetupSession;
pub use session::for_the_setup_only;
pub use setup::{Applied, Work};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Profile, Server};
use simdb_models::script::Script;
pub use step::{Transition, stages_of};
use table::TableEditor;

use crate::catalog::{Routines, Types, View};
use crate::syntax::{Cursor, Parsed};

const MAX_TABLES: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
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
    MaterializedView,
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
const OBJECTS: [(&str, ObjectKind); 39] = {
    use ObjectKind::*;
    [
        ("table", Table), ("index", Index), ("sequence", Sequence), ("type", Type),
        ("domain", Domain), ("view", View), ("foreign table", ForeignTable), ("trigger", Trigger),
        ("materialized view", MaterializedView),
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

/// All that the statements so far have defined, in the form that the next one can change.
#[derive(Clone)]
pub struct Definitions {
    /// With the settings that the setup has given every later session.
    profile: Profile,
    server: Server,
    /// The number of the statement that is being applied, or was applied last.
    statement_number: usize,
    /// That of the last thing which that statement has made.
    last_birth: Birth,
    notes: Notes,
    /// That statement is a step, and not a part of the setup.
    is_step: bool,
    /// Whether the [`setup`] is staged by now, and whether a statement has asked for that.
    is_staged: bool,
    needs_staging: bool,
    /// How many statements the setup has left to run by now.
    row_statements: usize,
    /// The last of those is DDL.
    ends_in_change: bool,
    /// One of those may have done more than to insert rows.
    has_changed_rows: bool,
    session: SetupSession,
    databases: Databases,
    tables: BTreeMap<String, TableDefinition>,
    sequences: Sequences,
    types: Types,
    domains: HashMap<String, Domain>,
    views: HashMap<String, View>,
    /// PostgreSQL's, by their new names. Their indexes and constraints are still called after the old ones.
    renamed_tables: BTreeSet<String>,
    /// PostgreSQL's, by name alone. What they bring is known or not, whether or not they are created.
    extensions: BTreeSet<String>,
    routines: Routines,
    /// The names of those that have been dropped.
    dropped_routines: Vec<String>,
    /// PostgreSQL's, by name. The DDL of a step would fire them.
    event_triggers: BTreeSet<String>,
}

impl Definitions {
    pub fn new(script: &Script, profile: Profile) -> Definitions {
        let steps = script.steps.iter().flat_map(|it| [&it.sql].into_iter().chain(&it.condition));
        let may_pass_for_text = script.setup.iter().chain(steps).any(|sql| {
            let text = sql.text.to_ascii_lowercase();
            ["varchar", "varying", "citext"].iter().any(|name| text.contains(name))
        });
        Definitions {
            profile,
            server: profile.server(),
            statement_number: 0,
            last_birth: Birth::default(),
            notes: Notes::default(),
            is_step: false,
            is_staged: false,
            needs_staging: false,
            row_statements: 0,
            ends_in_change: false,
            has_changed_rows: false,
            extensions: BTreeSet::from(["plpgsql".to_owned()]),
            session: SetupSession::new(profile),
            databases: Databases::default(),
            tables: BTreeMap::new(),
            sequences: Sequences::default(),
            types: Types { profile, declared: HashMap::new(), may_pass_for_text },
            domains: HashMap::new(),
            views: HashMap::new(),
            renamed_tables: BTreeSet::new(),
            routines: Routines::default(),
            dropped_routines: Vec::new(),
            event_triggers: BTreeSet::new(),
        }
    }

    fn begin_statement(&mut self) {
        self.statement_number += 1;
        self.last_birth = Birth { statement: self.statement_number, ..Birth::default() };
        self.notes = Notes::default();
    }

    /// Applies a statement if it is DDL, and says whether it is.
    fn change(&mut self, mut cursor: Cursor) -> Parsed<bool> {
        let verbs = [("create", Verb::Create), ("alter", Verb::Alter), ("drop", Verb::Drop)];
        let others = ["rename table", "rename tables", "truncate", "refresh materialized view"];
        if let Some(name) = self.event_triggers.first().filter(|_| self.is_step)
            && cursor.sees(&["create", "alter", "drop", "refresh"])
        {
            return Err(cursor.unmodelled(format!("DDL that may fire the event trigger `{name}`")));
        }
        if let Some(verb) = cursor.choose(&verbs) {
            return self.define(verb, cursor).map(|()| true);
        }
        let Some(phrase) = cursor.eat_any(&others) else { return Ok(false) };
        let (command, apply): (_, fn(&mut Self, Cursor) -> Parsed) = match phrase {
            "truncate" => ("TRUNCATE TABLE", Self::truncate),
            "refresh materialized view" => ("REFRESH MATERIALIZED VIEW", Self::refresh),
            _ => ("RENAME TABLE", Self::rename_tables),
        };
        self.notes.command = command.to_owned();
        apply(self, cursor).map(|()| true)
    }

    fn define(&mut self, verb: Verb, mut cursor: Cursor) -> Parsed {
        use ObjectKind::*;
        let start = cursor;
        // Passes modifiers such as OR REPLACE and UNIQUE. After a `=` stands the name of MySQL's
        // DEFINER, which may be any word, even `user`.
        while !cursor.is_empty() && cursor.clone().choose(&OBJECTS).is_none() {
            if !cursor.eat("= current_user ( )") {
                cursor.eat_any(&["=", "@"]);
                cursor.skip();
            }
        }
        let modifiers = start.up_to(&cursor);
        let has = |words: &[&str]| modifiers.contains(words);
        let noun = OBJECTS.iter().find(|(noun, _)| cursor.sees(&[noun])).map_or("", |it| it.0);
        let Some(kind) =
            cursor.choose(&OBJECTS).filter(|_| !has(&["("]) || has(&["current_user ( )"]))
        else {
            return Err(start.expected("TABLE, INDEX or another kind of object"));
        };
        let word = ["CREATE", "ALTER", "DROP"][verb as usize];
        self.notes.command = format!("{word} {}", noun.to_uppercase());
        if self.is_step && !self.can_be_step(verb, kind, noun) {
            return Err(start.unmodelled(format!("{} as a step", self.notes.command)));
        }
        if matches!(kind, Table | Index) && !self.is_step {
            self.session.settings_for(start)?;
        }
        let kind = if kind == Schema && !self.server.is_postgres() { Database } else { kind };
        match (verb, kind) {
            (Verb::Create, Table) => self.create_table(cursor, modifiers),
            (Verb::Create, MaterializedView) => self.create_materialized_view(cursor),
            (Verb::Create, Index) if has(&["fulltext", "spatial", "vector"]) => {
                match self.is_step {
                    true => Err(start.unmodelled("building such an index as a step")),
                    false => Ok(()),
                }
            }
            (Verb::Create, Index) => self.create_index(cursor, has(&["unique"])),
            (Verb::Create, Sequence) => self.create_sequence(cursor, has(&["unlogged"])),
            (Verb::Create, Type) => self.create_type(cursor),
            (Verb::Create, Domain) => self.create_domain(cursor),
            (Verb::Create, View | ForeignTable) => self.create_view(cursor, kind, modifiers),
            (Verb::Create, Rule) => self.create_rule(cursor),
            (Verb::Create, Trigger) => self.create_trigger(cursor, has(&["replace"])),
            (Verb::Create, Function | Procedure) => {
                self.change_routines(cursor, !has(&["replace"]), |all| {
                    all.create_routine(cursor, kind == Procedure)
                })
            }
            (Verb::Alter, Trigger) => self.alter_trigger(cursor),
            (Verb::Alter, Function | Procedure) => {
                self.change_routines(cursor, false, |all| all.alter_routine(cursor))
            }
            (Verb::Drop, Function | Procedure) => {
                self.change_routines(cursor, false, |all| all.drop_routines(cursor))
            }
            (Verb::Alter, Table | MaterializedView | View) => self.alter_table(cursor),
            (Verb::Alter, Index) => self.alter_index(cursor),
            (Verb::Alter, Sequence) => self.alter_sequence(cursor),
            (Verb::Alter, Type | Domain) => self.alter_type(cursor),
            (Verb::Create, Database) => self.create_database(cursor),
            (Verb::Alter, Database) => self.alter_database(cursor),
            (Verb::Alter, Role) => self.alter_role(cursor),
            (Verb::Drop, Database | Schema) if self.row_statements > 0 => {
                Err(start.unmodelled("dropping a database or a schema once there are rows"))
            }
            (Verb::Drop, Schema) => self.drop_schemas(cursor),
            (Verb::Alter, Schema) if cursor.contains(&["rename to"]) => {
                Err(start.unmodelled("renaming a schema"))
            }
            (Verb::Create | Verb::Drop, _) if noun == "event" && cursor.eat("trigger") => {
                cursor.eat("if exists");
                let name = cursor.name()?;
                if cursor.sees(&["on login"]) {
                    return Err(start.unmodelled("an event trigger on login"));
                }
                match verb {
                    Verb::Create => self.event_triggers.insert(name),
                    _ => self.event_triggers.remove(&name),
                };
                Ok(())
            }
            (Verb::Drop, Index) => self.drop_index(cursor),
            (Verb::Drop, Table | MaterializedView) => self.drop_tables(cursor),
            (Verb::Drop, Trigger) => self.drop_triggers(cursor),
            (Verb::Drop, Sequence | Type | Domain | View | Rule) => self.drop_objects(cursor, kind),
            (Verb::Create | Verb::Drop, _) if noun == "extension" => {
                cursor.eat_any(&["if not exists", "if exists"]);
                for name in cursor.separated(",", Cursor::name)? {
                    match verb {
                        Verb::Create => self.extensions.insert(name),
                        _ => self.extensions.remove(&name),
                    };
                }
                (self.notes.is_inert, self.notes.defines) = (!self.is_step, true);
                Ok(())
            }
            _ => {
                (self.notes.is_inert, self.notes.keeps_catalog, self.notes.defines) =
                    (true, true, true);
                Ok(())
            }
        }
    }

    /// The rest take locks that are not modelled, such as those on a view, or change what values mean.
    fn can_be_step(&self, verb: Verb, kind: ObjectKind, noun: &str) -> bool {
        use ObjectKind::*;
        match kind {
            Table | Index | MaterializedView => true,
            Function | Procedure | Sequence => self.server.is_postgres(),
            Trigger => verb != Verb::Alter,
            Type | Domain => verb == Verb::Create,
            _ => {
                self.server.is_postgres()
                    && verb == Verb::Create
                    && matches!(noun, "extension" | "schema")
            }
        }
    }

    fn no_table(&self, name: &str, cursor: &Cursor) -> Diagnostic {
        let error = cursor.error(format!("there is no table `{name}`"));
        error.suggest(name, self.tables.keys().map(String::as_str))
    }

    fn editor(&mut self, name: &str, cursor: &Cursor) -> Parsed<TableEditor<'_>> {
        if let Some(view) = self.views.get(name).filter(|_| self.is_step) {
            return Err(view.refusal.clone());
        }
        if !self.tables.contains_key(name) {
            let error = self.no_table(name, cursor);
            return Err(self.notes.reject(self.server, &mistake::NO_TABLE, &[name], error));
        }
        let names_nearby = self.names_near(name);
        let table = self.tables.get_mut(name).expect("it was just found");
        Ok(TableEditor {
            table,
            names_nearby,
            sequences: &mut self.sequences,
            notes: &mut self.notes,
            last_birth: &mut self.last_birth,
            statement_number: self.statement_number,
            row_statements: self.row_statements,
            has_changed_rows: self.has_changed_rows,
            checks_foreign_keys: self.is_step || self.session.checks_foreign_keys(),
            is_step: self.is_step,
            new_indexes: Vec::new(),
        })
    }

    fn oldest_first(&self) -> Vec<&TableDefinition> {
        let mut tables = Vec::from_iter(self.tables.values());
        simdb_models::sort::by_key(&mut tables, |table| table.statement_number);
        tables
    }
}

//! Indexes and constraints, as CREATE TABLE, ALTER TABLE and CREATE INDEX declare them.

use simdb_models::profile::Server;
use simdb_models::schema::{Deferral, IndexMethod, ReferentialAction};

use super::definition::{
    CheckDefinition, EVERY_ACCESS, ForeignKeyDefinition, IndexDefinition, KeyDefinition, KeyPart,
    NEW_VALUES,
};
use super::expression::UnboundExpr;
use super::layout::Birth;
use super::mistake::{NO_COLUMN, NO_INDEX, TWO_PRIMARY_KEYS};
use super::table::TableEditor;
use crate::catalog::Access;
use crate::syntax::{Cursor, Parsed};

/// Operator classes that order as the default one does under the C collation.
const PLAIN_CLASSES: [&str; 5] =
    ["text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops", "text_ops", "varchar_ops"];

const ACTIONS: [(&str, ReferentialAction); 5] = [
    ("no action", ReferentialAction::NoAction),
    ("restrict", ReferentialAction::Restrict),
    ("cascade", ReferentialAction::Cascade),
    ("set null", ReferentialAction::SetNull),
    ("set default", ReferentialAction::SetDefault),
];

/// Whether an item of CREATE TABLE is a constraint or an index, and not a column.
pub(super) fn is_constraint(item: &Cursor) -> bool {
    let own: &[&str] = match item.server() {
        Server::Postgres => &["exclude using", "exclude (", "not null"],
        _ => &["key", "index", "fulltext", "spatial", "vector key", "vector index"],
    };
    item.sees(&["constraint", "primary key", "unique", "foreign key", "check"]) || item.sees(own)
}

/// `CONSTRAINT name`, or an empty name.
pub(super) fn constraint_name(cursor: &mut Cursor) -> Parsed<String> {
    let is_named = cursor.eat("constraint")
        && !cursor.sees(&["primary key", "unique", "foreign key", "check"]);
    if is_named { cursor.name() } else { Ok(String::new()) }
}

/// What may follow any constraint.
pub(super) struct Attributes {
    pub deferral: Deferral,
    is_enforced: bool,
    is_valid: bool,
}

pub(super) fn attributes(cursor: &mut Cursor) -> Attributes {
    const PHRASES: [&str; 8] = [
        "deferrable",
        "not deferrable",
        "initially deferred",
        "initially immediate",
        "enforced",
        "not enforced",
        "not valid",
        "no inherit",
    ];
    let given: Vec<&str> = std::iter::from_fn(|| cursor.eat_any(&PHRASES)).collect();
    let deferral = match () {
        () if given.contains(&"initially deferred") => Deferral::InitiallyDeferred,
        () if given.contains(&"deferrable") => Deferral::InitiallyImmediate,
        () => Deferral::NotDeferrable,
    };
    Attributes {
        deferral,
        is_enforced: !given.contains(&"not enforced"),
        is_valid: !given.contains(&"not valid"),
    }
}

impl TableEditor<'_> {
    pub fn add_constraint(&mut self, mut item: Cursor) -> Parsed {
        let whole = item;
        let name = constraint_name(&mut item)?;
        self.note_constraint_changes();
        let kinds = [
            "primary key",
            "unique",
            "foreign key",
            "check",
            "exclude",
            "not null",
            "key",
            "index",
        ];
        match item.eat_any(&kinds) {
            Some("foreign key") => {
                let index_name = if item.sees(&["("]) { String::new() } else { item.name()? };
                let columns = item.names()?;
                item.expect("references")?;
                self.add_foreign_key(name, index_name, columns, &mut item)?;
            }
            Some("check") => self.add_check(name, &mut item)?,
            Some("exclude") => {
                let index =
                    IndexDefinition { name, is_constraint: true, ..IndexDefinition::default() };
                self.add_index(index, &mut item)?;
            }
            Some("not null") => {
                let column = self.require(&item.name()?, &NO_COLUMN, &whole.span())?;
                self.table.columns[column].not_null = true;
                if !attributes(&mut item).is_valid {
                    return Err(whole.unmodelled("a NOT NULL constraint that is NOT VALID"));
                }
            }
            Some(kind) => {
                let (primary, unique) =
                    (kind == "primary key", matches!(kind, "primary key" | "unique"));
                let index = IndexDefinition {
                    name,
                    primary,
                    unique,
                    is_constraint: true,
                    ..IndexDefinition::default()
                };
                self.add_declared_index(index, &mut item)?;
            }
            // These take no row locks, and no modelled condition searches them.
            None if item.sees(&["fulltext", "spatial", "vector"]) => {
                return if self.is_step {
                    Err(whole.unmodelled("building such an index as a step"))
                } else {
                    Ok(())
                };
            }
            None => return Err(item.expected("a constraint")),
        }
        item.expect_end()
    }

    fn add_declared_index(&mut self, mut index: IndexDefinition, item: &mut Cursor) -> Parsed {
        if item.eat("using index") {
            let existing = item.name()?;
            let found = self.table.indexes.iter_mut().find(|known| known.name == existing);
            let Some(found) = found else {
                let error = item.error(format!("there is no index `{existing}`"));
                return Err(self.notes.reject(item.server(), &NO_INDEX, &[&existing], error));
            };
            if !found.unique || found.is_constraint || found.state != Default::default() {
                return Err(item.unmodelled(format!(
                    "a constraint on `{existing}`, which is no valid unique index"
                )));
            }
            found.is_constraint = true;
            (found.primary, found.deferral) = (index.primary, attributes(item).deferral);
            if !index.name.is_empty() {
                found.name = index.name;
            }
            return Ok(());
        }
        if !item.server().is_postgres() {
            item.eat_any(&["key", "index"]);
            let may_exist = item.eat("if not exists");
            if !item.sees(&["(", "using"]) {
                index.name = item.name()?;
            }
            if may_exist && self.table.index_named(&index.name).is_some() {
                item.until(&[]);
                return Ok(());
            }
        }
        self.add_index(index, item)
    }

    /// Reads the keys, unless the index has them, and the options before and after them.
    pub fn add_index(&mut self, mut index: IndexDefinition, cursor: &mut Cursor) -> Parsed {
        let whole = *cursor;
        while self.index_option(&mut index, cursor)? {}
        index.deferral = attributes(cursor).deferral;
        if index.keys.is_empty() {
            return Err(cursor.expected("the index's columns"));
        }
        if index.primary && self.table.indexes.iter().any(|known| known.primary) {
            let error = whole.error(format!("table `{}` has two primary keys", self.table.name));
            return Err(self.notes.reject(
                whole.server(),
                &TWO_PRIMARY_KEYS,
                &[&self.table.name],
                error,
            ));
        }
        if index.unique {
            self.note_constraint_changes();
        }
        if index.unique && index.has_unmodelled_order {
            let refusal =
                whole.unmodelled("a unique index with this method, operator class or collation");
            self.table.refuse(NEW_VALUES, refusal);
        }
        self.new_indexes.push(whole.span());
        self.table.indexes.push(index);
        Ok(())
    }

    fn index_option(&mut self, index: &mut IndexDefinition, cursor: &mut Cursor) -> Parsed<bool> {
        const SETTINGS: [&str; 5] =
            ["using index tablespace", "tablespace", "key_block_size", "with parser", "comment"];
        let start = *cursor;
        if index.keys.is_empty() && cursor.sees(&["("]) {
            for mut item in cursor.bracket()?.items() {
                if item.contains(&["without overlaps"]) {
                    return Err(item.unmodelled("WITHOUT OVERLAPS"));
                }
                index.keys.push(key(item.until(&["with"]), &mut index.has_unmodelled_order)?);
                if item.eat("with") {
                    index.exclusion.push(UnboundExpr::of(item));
                }
            }
        } else if self.notes.read_manner(cursor)? || self.notes.read_wait(cursor)? {
        } else if cursor.eat_any(&SETTINGS).is_some() {
            cursor.eat("=");
            cursor.skip();
        } else if cursor.eat("using") {
            // InnoDB makes a B-tree whatever is asked for.
            index.method = match cursor.setting()?.as_str() {
                method if method == "btree" || !cursor.server().is_postgres() => IndexMethod::Btree,
                "gist" => IndexMethod::Gist,
                "gin" => IndexMethod::Gin,
                _ => IndexMethod::Other,
            };
            index.has_unmodelled_order |= index.method != IndexMethod::Btree;
        } else if cursor.eat("include") {
            index.include = cursor.names()?;
        } else if cursor.eat("with") {
            cursor.bracket()?;
        } else if cursor.eat("where") {
            index.predicate =
                Some(UnboundExpr::of(cursor.until(&["deferrable", "not deferrable", "initially"])));
        } else if cursor.eat("nulls not distinct") {
            if cursor.text.profile.is_before(Server::Postgres, 15) {
                return Err(start.error("PostgreSQL has NULLS NOT DISTINCT from release 15 on"));
            }
            index.nulls_not_distinct = true;
        } else if cursor.eat_any(&["invisible", "ignored"]).is_some() {
            self.table.refuse(
                EVERY_ACCESS,
                start.unmodelled("indexes that are hidden from the optimizer"),
            );
        } else {
            return Ok(cursor.eat_any(&["nulls distinct", "visible", "not ignored"]).is_some());
        }
        Ok(true)
    }

    pub fn add_check(&mut self, name: String, cursor: &mut Cursor) -> Parsed {
        let condition = UnboundExpr::of(cursor.bracket()?);
        let Attributes { is_enforced, is_valid, .. } = attributes(cursor);
        if !is_valid {
            self.note_order_matters();
        }
        if is_enforced {
            self.table.checks.push(CheckDefinition {
                birth: Birth::default(),
                is_valid,
                name,
                condition,
            });
        }
        Ok(())
    }

    /// Reads what follows REFERENCES.
    pub fn add_foreign_key(
        &mut self,
        mut name: String,
        index_name: String,
        columns: Vec<String>,
        cursor: &mut Cursor,
    ) -> Parsed {
        let (start, server) = (*cursor, cursor.server());
        let parent = cursor.object_name()?;
        let parent_columns = if cursor.sees(&["("]) { cursor.names()? } else { Vec::new() };
        let [mut on_delete, mut on_update] = [ReferentialAction::NoAction; 2];
        while let Some(clause) = cursor.eat_any(&["on delete", "on update", "match"]) {
            if clause == "match" {
                if cursor.setting()? != "simple" && columns.len() > 1 {
                    self.table.refuse(NEW_VALUES, start.unmodelled("MATCH FULL"));
                }
                continue;
            }
            let action = cursor
                .choose(&ACTIONS)
                .ok_or_else(|| cursor.expected("CASCADE, RESTRICT, NO ACTION or SET NULL"))?;
            *(if clause == "on delete" { &mut on_delete } else { &mut on_update }) = action;
            if cursor.sees(&["("]) && cursor.names()?.len() < columns.len() {
                self.table.refuse(
                    &[Access::Update],
                    start.unmodelled("SET NULL of some columns of a foreign key"),
                );
            }
        }
        let Attributes { deferral, is_enforced, is_valid } = attributes(cursor);
        let span = start.up_to(cursor).span();
        if !server.is_postgres() {
            let index_name = if name.is_empty() { index_name } else { name.clone() };
            if server == Server::Mariadb {
                name.clone_from(&index_name);
            }
            self.new_indexes.push(span.clone());
            self.table.indexes.push(IndexDefinition {
                name: index_name,
                is_implicit: true,
                ..IndexDefinition::on(&columns)
            });
        }
        if is_enforced {
            let statement_number = self.statement_number;
            let key = ForeignKeyDefinition {
                birth: Birth::default(),
                is_valid: is_valid && self.checks_foreign_keys,
                created_after: if self.is_step { 0 } else { self.row_statements },
                name,
                columns,
                parent,
                parent_columns,
                on_delete,
                on_update,
                deferral,
                statement_number,
                span,
            };
            self.table.foreign_keys.push(key);
        }
        Ok(())
    }
}

fn key(mut item: Cursor, has_unmodelled_order: &mut bool) -> Parsed<KeyDefinition> {
    let start = item;
    let mut prefix = None;
    let part = if item.sees(&["("]) {
        KeyPart::Expression(UnboundExpr::of(item.bracket()?))
    } else {
        let name = item.object_name()?;
        match item.bracket() {
            Ok(_) if item.server().is_postgres() => {
                KeyPart::Expression(UnboundExpr::of(start.up_to(&item)))
            }
            Ok(mut length) => {
                prefix = Some(length.number()?);
                KeyPart::Column(name)
            }
            Err(_) => KeyPart::Column(name),
        }
    };
    if item.eat("collate") {
        *has_unmodelled_order |= !matches!(&*item.setting()?, "c" | "posix" | "default");
    }
    let mut class = item.until(&["asc", "desc", "nulls"]);
    if !class.is_empty() && item.server().is_postgres() {
        *has_unmodelled_order |= !PLAIN_CLASSES.contains(&&*class.setting()?);
    } else {
        class.expect_end()?;
    }
    let descending = item.eat_any(&["asc", "desc"]) == Some("desc");
    item.eat_any(&["nulls first", "nulls last"]);
    item.expect_end().map(|()| KeyDefinition { part, descending, prefix })
}

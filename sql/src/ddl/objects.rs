//! What else a setup can declare: types, routines, and the rules that are only remembered.

use std::sync::Arc;

use simdb_models::value::{Collation, EnumType, Field, RecordType, Type};

use super::definition::{ColumnDefault, TableDefinition};
use super::index::beside;
use super::mistake::{NO_ROUTINE, NO_TABLE, ROUTINE_EXISTS, ROUTINE_IN_USE, TYPE_EXISTS};
use super::{Definitions, ObjectKind};
use crate::catalog::{Access, TypeName};
use crate::syntax::{Cursor, Parsed};

const EVENTS: [(&str, Access); 4] = [
    ("select", Access::Read),
    ("insert", Access::Insert),
    ("update", Access::Update),
    ("delete", Access::Delete),
];

impl Definitions {
    pub(super) fn create_type(&mut self, mut cursor: Cursor) -> Parsed {
        let (start, name) = (cursor, cursor.object_name()?);
        // A base type is declared twice: first with only its name.
        if !matches!(self.types.declared.get(&name), None | Some(Ok(Type::Unmodelled(_)))) {
            return self.notes.fail(&start, &TYPE_EXISTS, &[&name]);
        }
        self.notes.defines = true;
        let ty = if cursor.eat("as enum") {
            let labels = cursor
                .bracket()?
                .items()
                .into_iter()
                .map(|mut label| label.string().map(Into::into));
            let labels = labels.collect::<Parsed<_>>()?;
            Type::Enum(
                EnumType { name: name.clone(), labels, collation: Collation::default() }.into(),
            )
        } else if cursor.sees(&["as ("]) {
            cursor.advance();
            self.composite(&name, cursor.bracket()?)?
        } else {
            Type::Unmodelled(name.as_str().into())
        };
        self.types.declared.insert(name, Ok(ty));
        Ok(())
    }

    /// ALTER TYPE and ALTER DOMAIN.
    pub(super) fn alter_type(&mut self, mut cursor: Cursor) -> Parsed {
        let whole = cursor;
        let name = cursor.object_name()?;
        if cursor.eat("rename to") {
            let new = beside(&name, &cursor.name()?);
            let domain = self.domains.remove(&name).map(|domain| (new.clone(), domain));
            self.domains.extend(domain);
            let columns = self.tables.values_mut().flat_map(|table| &mut table.columns);
            columns
                .filter(|column| column.ty.name == name)
                .for_each(|column| column.ty.name.clone_from(&new));
            let renamed = self.types.declared.remove(&name).map(|ty| (new, ty));
            self.types.declared.extend(renamed);
        } else if cursor.sees(&["owner to"]) {
            self.notes.is_inert = true;
        } else if self.domains.contains_key(&name) {
            self.alter_domain(name, cursor)?;
        } else if let Some(Ok(Type::Record(old))) = self.types.declared.get(&name)
            && !self.is_part_of_another(&name)
        {
            let changed = self.with_attributes(old, cursor);
            self.types.declared.insert(name, changed);
        } else if let Some(ty) = self.types.declared.get_mut(&name) {
            *ty = match ty {
                Ok(Type::Enum(old)) if cursor.eat("add value") => with_label(old, cursor),
                Ok(Type::Enum(old)) if self.row_statements == 0 && cursor.eat("rename value") => {
                    let (from, _, to) = (cursor.string()?, cursor.expect("to")?, cursor.string()?);
                    let labels = old
                        .labels
                        .iter()
                        .map(|it| if **it == from { to.as_str().into() } else { it.clone() });
                    Ok(Type::Enum(
                        EnumType {
                            labels: labels.collect(),
                            name: old.name.clone(),
                            collation: old.collation,
                        }
                        .into(),
                    ))
                }
                _ => Err(whole.unmodelled(format!("this change to the type `{name}`"))),
            };
        }
        Ok(())
    }

    /// `RULE name AS ON event TO table`.
    pub(super) fn create_rule(&mut self, mut cursor: Cursor) -> Parsed {
        let start = cursor;
        let name = cursor.object_name()?;
        let events = cursor.until(&["to"]);
        cursor.expect("to")?;
        let table = cursor.object_name()?;
        let fires_on = |(event, _): &(&str, Access)| events.contains(&[event]);
        let accesses: Vec<Access> =
            EVENTS.into_iter().filter(fires_on).map(|(_, access)| access).collect();
        let refusal =
            start.up_to(&cursor).unmodelled(format!("the rule `{name}` on table `{table}`"));
        match self.views.get_mut(&table) {
            Some(view) => (view.query, view.refusal) = (None, refusal),
            None => self.editor(&table, &start)?.table.refuse_named(Some(name), &accesses, refusal),
        }
        Ok(())
    }

    pub(super) fn drop_objects(&mut self, mut cursor: Cursor, kind: ObjectKind) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        for mut item in cursor.items() {
            let start = item;
            let name = item.object_name()?;
            match kind {
                ObjectKind::Sequence
                    if self.sequences.position(&name).is_none() && self.is_step =>
                {
                    if !may_be_missing {
                        return self.notes.fail(&start, &NO_TABLE, &[&name]);
                    }
                    self.notes.skip(&NO_TABLE, &[&name]);
                }
                ObjectKind::Sequence => {
                    let birth =
                        self.sequences.position(&name).map(|at| self.sequences.all[at].birth);
                    let columns = self.tables.values_mut().flat_map(|table| &mut table.columns);
                    for column in columns {
                        let draws = |it: &mut ColumnDefault| {
                            it.draws_from(&name)
                                || Some(&*it) == birth.map(ColumnDefault::Sequence).as_ref()
                        };
                        if column.default.take_if(draws).is_some() && self.is_step {
                            return Err(start
                                .unmodelled("dropping a sequence that a column uses, in a step"));
                        }
                    }
                    self.notes.involves_others = true;
                    self.notes.needs_rows_first |= birth.is_some() && self.row_statements > 0;
                    self.sequences.remove(&name);
                }
                ObjectKind::Type | ObjectKind::Domain => {
                    self.types.declared.remove(&name);
                    self.domains.remove(&name);
                }
                ObjectKind::Rule => {
                    let only = if item.eat("on") { Some(item.object_name()?) } else { None };
                    let is_meant = |table: &&mut TableDefinition| {
                        only.as_ref().is_none_or(|only| *only == table.name)
                    };
                    for table in self.tables.values_mut().filter(is_meant) {
                        table.refusals.retain(|refusal| refusal.name.as_ref() != Some(&name));
                    }
                }
                _ => self.drop_view(&name, &cursor)?,
            }
        }
        Ok(())
    }

    /// Changes the functions or the procedures. A step is checked by what has become of them.
    pub(super) fn change_routines(
        &mut self,
        statement: Cursor,
        must_be_new: bool,
        change: impl FnOnce(&mut Self) -> Parsed,
    ) -> Parsed {
        let (before, triggers) = (self.routines.definitions.clone(), self.routines.triggers.len());
        change(self)?;
        let after = &self.routines.definitions;
        let lost = Vec::from_iter(
            before.iter().filter(|old| !after.iter().any(|it| Arc::ptr_eq(old, it))),
        );
        self.notes.is_inert = statement.contains(&["owner to"]);
        self.notes.defines = !lost.is_empty() || after.len() != before.len();
        if !self.is_step {
            return Ok(());
        }
        let mut name = statement;
        let may_be_missing = name.eat("if exists");
        let name = name.object_name()?;
        let is_fired = |routine: &str| {
            let mut functions =
                self.routines.triggers.iter().map(|it| it.function.cursor().object_name());
            functions.any(|function| function.is_ok_and(|function| function == routine))
        };
        match lost.first() {
            _ if triggers != self.routines.triggers.len() => {
                Err(statement
                    .unmodelled("dropping a function together with its triggers, in a step"))
            }
            Some(_) if must_be_new => self.notes.fail(&statement, &ROUTINE_EXISTS, &[&name]),
            Some(old) if after.len() < before.len() && is_fired(&old.name) => {
                self.notes.fail(&statement, &ROUTINE_IN_USE, &[&format!("{name}()")])
            }
            None if !self.notes.defines && may_be_missing => {
                self.notes.skip(&NO_ROUTINE, &[&format!("{name}()")]);
                Ok(())
            }
            None if !self.notes.defines => {
                self.notes.fail(&statement, &NO_ROUTINE, &[&format!("{name}()")])
            }
            _ => Ok(()),
        }
    }

    /// The type of `CREATE TYPE … AS (…)`.
    fn composite(&self, name: &str, fields: Cursor) -> Parsed<Type> {
        let field = |mut item: Cursor| Ok(Field { name: item.name()?, ty: self.field_type(item)? });
        let fields = fields.items().into_iter().map(field).collect::<Parsed<_>>()?;
        Ok(Type::Record(RecordType { name: name.to_owned(), fields }.into()))
    }

    fn field_type(&self, mut written: Cursor) -> Parsed<Type> {
        let name = TypeName::parse(&mut written)?;
        written.expect_end()?;
        self.types.column_type(&name)
    }

    /// Whether a column or another type holds values of this composite type.
    fn is_part_of_another(&self, name: &str) -> bool {
        let holds_it = |field: &Field| {
            let element = if let Type::Array(element) = &field.ty { element } else { &field.ty };
            matches!(element, Type::Record(record) if record.name == name)
        };
        self.tables.values().flat_map(|table| &table.columns).any(|column| column.ty.name == name)
            || self.types.declared.values().flatten().flat_map(Type::fields).any(holds_it)
    }

    /// Reads ADD, DROP, ALTER and RENAME ATTRIBUTE.
    fn with_attributes(&self, old: &RecordType, changes: Cursor) -> Parsed<Type> {
        let mut fields = old.fields.clone();
        for mut change in changes.items() {
            let unknown = change.unmodelled(format!("this change to the type `{}`", old.name));
            let verb = change.eat_any(&["add", "drop", "alter", "rename"]);
            let verb = verb.filter(|_| change.eat("attribute")).ok_or_else(|| unknown.clone())?;
            let (may_be_missing, name) = (change.eat("if exists"), change.name()?);
            let mut rest = change.until(&["cascade", "restrict"]);
            rest.eat_any(&["set data type", "type", "to"]);
            match (verb, fields.iter().position(|field| field.name == name)) {
                ("add", None) => fields.push(Field { name, ty: self.field_type(rest)? }),
                ("drop", Some(at)) => _ = fields.remove(at),
                ("drop", None) if may_be_missing => {}
                ("alter", Some(at)) => fields[at].ty = self.field_type(rest)?,
                ("rename", Some(at)) => fields[at].name = rest.name()?,
                _ => return Err(unknown),
            }
        }
        Ok(Type::Record(RecordType { name: old.name.clone(), fields }.into()))
    }
}

/// Reads what follows ADD VALUE.
fn with_label(old: &EnumType, mut cursor: Cursor) -> Parsed<Type> {
    cursor.eat("if not exists");
    let (label, mut labels) = (cursor.string()?, old.labels.clone());
    let position = match cursor.eat_any(&["before", "after"]) {
        Some(side) => {
            let neighbour = cursor.string()?;
            let found = labels.iter().position(|known| **known == neighbour);
            found.ok_or_else(|| cursor.error(format!("there is no label '{neighbour}'")))?
                + usize::from(side == "after")
        }
        None => labels.len(),
    };
    if old.find(&label).is_none() {
        labels.insert(position, label.into());
    }
    Ok(Type::Enum(EnumType { name: old.name.clone(), labels, collation: old.collation }.into()))
}

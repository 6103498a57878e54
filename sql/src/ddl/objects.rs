//! What else a setup can declare: types, and the views and rules that are only remembered.

use simdb_models::value::{Collation, EnumType, Type};

use super::definition::TableDefinition;
use super::{Definitions, ObjectKind};
use crate::catalog::{Access, CheckOption, TypeName, View};
use crate::syntax::{Cursor, Grammar, Kept, Parsed};

const EVENTS: [(&str, Access); 4] = [
    ("select", Access::Read),
    ("insert", Access::Insert),
    ("update", Access::Update),
    ("delete", Access::Delete),
];

impl Definitions {
    pub(super) fn create_type(&mut self, mut cursor: Cursor) -> Parsed {
        let name = cursor.object_name()?;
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
        } else {
            Type::Unmodelled(name.as_str().into())
        };
        self.types.declared.insert(name, Ok(ty));
        Ok(())
    }

    /// A domain is another name for a type, unless it has a default or a constraint.
    pub(super) fn create_domain(&mut self, mut cursor: Cursor) -> Parsed {
        let name = cursor.object_name()?;
        cursor.eat("as");
        let base = TypeName::parse(&mut cursor)?;
        let refusal =
            cursor.unmodelled(format!("the default and constraints of the domain `{name}`"));
        let ty = if cursor.is_empty() { self.types.column_type(&base) } else { Err(refusal) };
        self.types.declared.insert(name, ty);
        Ok(())
    }

    /// ALTER TYPE and ALTER DOMAIN.
    pub(super) fn alter_type(&mut self, mut cursor: Cursor) -> Parsed {
        let whole = cursor;
        let name = cursor.object_name()?;
        if cursor.eat("rename to") {
            let new = cursor.name()?;
            let columns = self.tables.values_mut().flat_map(|table| &mut table.columns);
            columns
                .filter(|column| column.ty.name == name)
                .for_each(|column| column.ty.name.clone_from(&new));
            let renamed = self.types.declared.remove(&name).map(|ty| (new, ty));
            self.types.declared.extend(renamed);
        } else if let (false, Some(ty)) =
            (cursor.sees(&["owner to"]), self.types.declared.get_mut(&name))
        {
            *ty = match ty {
                Ok(Type::Enum(old)) if cursor.eat("add value") => with_label(old, cursor),
                _ => Err(whole.unmodelled(format!("this change to the type `{name}`"))),
            };
        }
        Ok(())
    }

    pub(super) fn create_view(
        &mut self,
        mut cursor: Cursor,
        kind: ObjectKind,
        modifiers: Cursor,
    ) -> Parsed {
        const CHECK_OPTIONS: [(&str, CheckOption); 3] = [
            ("with local check option", CheckOption::Local),
            ("with cascaded check option", CheckOption::Cascaded),
            ("with check option", CheckOption::Cascaded),
        ];
        cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        let refusal = start.up_to(&cursor).unmodelled(format!("the {} `{name}`", kind.noun()));
        let is_fenced = modifiers.contains(&["temptable"]);
        let mut view =
            View { columns: Vec::new(), query: None, check_option: None, is_fenced, refusal };
        if kind == ObjectKind::View
            && !modifiers.contains(&["materialized", "recursive", "temp", "temporary"])
        {
            if cursor.sees(&["("]) {
                view.columns = cursor.names()?;
            }
            let options = if cursor.eat("with") { cursor.bracket()?.items() } else { Vec::new() };
            for mut option in options {
                match (option.name()?.as_str(), option.setting().unwrap_or_default().as_str()) {
                    ("check_option", "local") => view.check_option = Some(CheckOption::Local),
                    ("check_option", _) => view.check_option = Some(CheckOption::Cascaded),
                    ("security_barrier", value) => {
                        view.is_fenced = !matches!(value, "false" | "off")
                    }
                    _ => {}
                }
            }
            cursor.expect("as")?;
            let query = cursor.until(&CHECK_OPTIONS.map(|(phrase, _)| phrase));
            view.query = Some(Kept::of(Cursor { grammar: Grammar::Statement, ..query }));
            view.check_option = cursor.choose(&CHECK_OPTIONS).or(view.check_option);
        }
        self.views.insert(name, view);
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
        if !self.views.contains_key(&table) {
            self.editor(&table, &start)?.table.refuse_named(Some(name), &accesses, refusal);
        }
        Ok(())
    }

    pub(super) fn drop_objects(&mut self, mut cursor: Cursor, kind: ObjectKind) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        for mut item in cursor.items() {
            let start = item;
            let name = item.object_name()?;
            match kind {
                ObjectKind::Table if may_be_missing && !self.tables.contains_key(&name) => {}
                ObjectKind::Table => self.drop_table(&name, &start)?,
                ObjectKind::Sequence => self.sequences.remove(&name),
                ObjectKind::Type | ObjectKind::Domain => _ = self.types.declared.remove(&name),
                ObjectKind::Trigger => {
                    let table = item.eat("on").then(|| item.object_name()).transpose()?;
                    self.drop_trigger(&name, table.as_deref(), start)?;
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
                _ => _ = self.views.remove(&name),
            }
        }
        Ok(())
    }

    pub(super) fn drop_table(&mut self, name: &str, cursor: &Cursor) -> Parsed {
        // The setup's rows are inserted after all of its DDL. Those meant for this table would land
        // in a later table of the same name.
        self.editor(name, cursor)?.table.require_no_rows(cursor)?;
        self.tables.remove(name);
        self.routines.triggers.retain(|trigger| trigger.table != name);
        self.sequences.remove_owned_by(name);
        // On MySQL the foreign keys to it stay, because a dump drops each table and creates it again.
        if self.server.is_postgres() {
            self.tables
                .values_mut()
                .for_each(|table| table.foreign_keys.retain(|key| key.parent != name));
        }
        Ok(())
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

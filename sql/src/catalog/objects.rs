//! What else a setup can declare: types, and the views, triggers and rules that are only remembered.

use simdb_models::value::{Collation, EnumType, Type};

use super::cursor::{Cursor, Parsed};
use super::draft::DraftTable;
use super::types::TypeName;
use super::{Catalog, Touch};

const EVENTS: [(&str, Touch); 4] = [
    ("select", Touch::Read),
    ("insert", Touch::Insert),
    ("update", Touch::Update),
    ("delete", Touch::Delete),
];

impl Catalog {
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
        self.types.insert(name, Ok(ty));
        Ok(())
    }

    /// A domain is another name for a type, unless it has a default or a constraint.
    pub(super) fn create_domain(&mut self, mut cursor: Cursor) -> Parsed {
        let name = cursor.object_name()?;
        cursor.eat("as");
        let base = TypeName::parse(&mut cursor)?;
        let refusal =
            cursor.unmodelled(format!("the default and constraints of the domain `{name}`"));
        let ty = if cursor.is_empty() { self.column_type(&base) } else { Err(refusal) };
        self.types.insert(name, ty);
        Ok(())
    }

    /// ALTER TYPE and ALTER DOMAIN.
    pub(super) fn alter_type(&mut self, mut cursor: Cursor) -> Parsed {
        let whole = cursor;
        let name = cursor.object_name()?;
        if cursor.eat("rename to") {
            let new = cursor.name()?;
            let columns = self.drafts.values_mut().flat_map(|table| &mut table.columns);
            columns
                .filter(|column| column.ty.name == name)
                .for_each(|column| column.ty.name.clone_from(&new));
            let renamed = self.types.remove(&name).map(|ty| (new, ty));
            self.types.extend(renamed);
        } else if let (false, Some(ty)) = (cursor.sees(&["owner to"]), self.types.get_mut(&name)) {
            *ty = match ty {
                Ok(Type::Enum(old)) if cursor.eat("add value") => with_label(old, cursor),
                _ => Err(whole.unmodelled(format!("this change to the type `{name}`"))),
            };
        }
        Ok(())
    }

    pub(super) fn create_view(&mut self, mut cursor: Cursor, kind: &str) -> Parsed {
        cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        self.views
            .insert(name.clone(), start.up_to(&cursor).unmodelled(format!("the {kind} `{name}`")));
        Ok(())
    }

    /// `TRIGGER name … events ON table` or `RULE name AS ON event TO table`.
    pub(super) fn create_trigger(&mut self, mut cursor: Cursor, kind: &str) -> Parsed {
        cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        let before_table = if kind == "rule" { "to" } else { "on" };
        let events = cursor.until(&[before_table]);
        cursor.expect(before_table)?;
        let table = cursor.object_name()?;
        let fires_on = |(event, _): &(&str, Touch)| events.contains(&[event]);
        let touches: Vec<Touch> =
            EVENTS.into_iter().filter(fires_on).map(|(_, touch)| touch).collect();
        let refusal =
            start.up_to(&cursor).unmodelled(format!("the {kind} `{name}` on table `{table}`"));
        if !self.views.contains_key(&table) {
            self.editor(&table, &start)?.table.refuse_named(Some(name), &touches, refusal);
        }
        Ok(())
    }

    pub(super) fn drop_objects(&mut self, mut cursor: Cursor, kind: &str) -> Parsed {
        let may_be_missing = cursor.eat("if exists");
        for mut item in cursor.items() {
            let start = item;
            let name = item.object_name()?;
            match kind {
                "table" if may_be_missing && !self.drafts.contains_key(&name) => {}
                "table" => self.drop_table(&name, &start)?,
                "sequence" => self.sequences.remove(&name),
                "type" | "domain" => _ = self.types.remove(&name),
                "trigger" | "rule" => {
                    let only = if item.eat("on") { Some(item.object_name()?) } else { None };
                    let is_meant = |table: &&mut DraftTable| {
                        only.as_ref().is_none_or(|only| *only == table.name)
                    };
                    for table in self.drafts.values_mut().filter(is_meant) {
                        table.refusals.retain(|refusal| refusal.name.as_ref() != Some(&name));
                    }
                }
                _ => _ = self.views.remove(&name),
            }
        }
        Ok(())
    }

    pub(super) fn drop_table(&mut self, name: &str, cursor: &Cursor) -> Parsed {
        // Its rows would land in a later table of this name.
        self.editor(name, cursor)?.table.require_no_rows(cursor)?;
        self.drafts.remove(name);
        self.sequences.remove_owned_by(name);
        // MySQL's dumps drop and make again a table that others refer to.
        if self.server.is_postgres() {
            self.drafts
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

//! PostgreSQL's domains. A column of one has the base type, and the domain's rules as its own.

use super::Definitions;
use super::constraint::constraint_name;
use super::expression::UnboundExpr;
use super::mistake::TYPE_EXISTS;
use super::names::postgres_name;
use super::table::default_value;
use crate::catalog::TypeName;
use crate::syntax::{Cursor, Parsed};

#[derive(Clone)]
pub(super) struct Domain {
    pub base: TypeName,
    pub default: Option<UnboundExpr>,
    pub not_null: bool,
    /// With their names. Each calls the column VALUE.
    pub checks: Vec<(String, UnboundExpr)>,
}

impl Domain {
    fn read_rule(&mut self, domain: &str, cursor: &mut Cursor) -> Parsed {
        let mut name = constraint_name(cursor)?;
        match cursor.eat_any(&["default", "not null", "null", "check"]) {
            Some("default") => self.default = Some(default_value(cursor)?),
            Some("check") => {
                if name.is_empty() {
                    let is_taken = |name: &str| self.checks.iter().any(|(known, _)| known == name);
                    name = postgres_name(domain, &[], "check", is_taken);
                }
                self.checks.push((name, UnboundExpr::of(cursor.bracket()?)));
                simdb_models::sort::by_key(&mut self.checks, |(name, _)| name.clone());
            }
            Some(word) => self.not_null = word == "not null",
            None => return Err(cursor.expected("DEFAULT, NOT NULL or CHECK")),
        }
        Ok(())
    }
}

impl Definitions {
    pub(super) fn create_domain(&mut self, mut cursor: Cursor) -> Parsed {
        let (start, name) = (cursor, cursor.object_name()?);
        if self.types.declared.contains_key(&name) {
            return self.notes.fail(&start, &TYPE_EXISTS, &[&name]);
        }
        cursor.eat("as");
        let base = TypeName::parse(&mut cursor)?;
        let mut domain = match self.domains.get(&base.name) {
            Some(under) => under.clone(),
            None => Domain { base, default: None, not_null: false, checks: Vec::new() },
        };
        while !cursor.is_empty() {
            domain.read_rule(&name, &mut cursor)?;
        }
        self.notes.defines = true;
        self.declare_domain(name, domain, start);
        Ok(())
    }

    /// Reads what follows the domain's name in ALTER DOMAIN.
    pub(super) fn alter_domain(&mut self, name: String, mut cursor: Cursor) -> Parsed {
        let whole = cursor;
        let Some(mut domain) = self.domains.get(&name).cloned() else {
            return Err(whole.error(format!("there is no domain `{name}`")));
        };
        match cursor.eat_any(&["add", "set", "drop default", "drop not null", "drop constraint"]) {
            Some("add" | "set") => domain.read_rule(&name, &mut cursor)?,
            Some("drop default") => domain.default = None,
            Some("drop not null") => domain.not_null = false,
            Some(_) => {
                let (_, gone) = (cursor.eat("if exists"), cursor.name()?);
                domain.checks.retain(|(name, _)| *name != gone);
            }
            None if cursor.sees(&["validate constraint"]) => {}
            None => return Err(whole.unmodelled(format!("this change to the domain `{name}`"))),
        }
        self.notes.needs_rows_first |= self.row_statements > 0;
        self.declare_domain(name, domain, whole);
        Ok(())
    }

    /// Only a column carries a domain's constraints, so a cast to one that has any is refused.
    fn declare_domain(&mut self, name: String, domain: Domain, at: Cursor) {
        let ty = if domain.not_null || !domain.checks.is_empty() {
            Err(at.unmodelled(format!("the constraints of the domain `{name}` in this place")))
        } else {
            self.types.column_type(&domain.base)
        };
        self.types.declared.insert(name.clone(), ty);
        self.domains.insert(name, domain);
    }
}

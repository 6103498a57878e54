//! The one system table that is modelled: `pg_extension`, which routines ask before they use an extension.

use simdb_models::sql::{Output, Relation};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound};
use super::join::FromClause;
use super::scope::Namespace;
use crate::syntax::object_name;
use crate::typing;

const EXTENSIONS: &str = "pg_extension";
/// Its columns besides `extname`.
const UNKNOWN_COLUMNS: [&str; 7] = [
    "oid",
    "extowner",
    "extnamespace",
    "extrelocatable",
    "extversion",
    "extconfig",
    "extcondition",
];

impl Binder<'_> {
    /// `None` if the name is not that table's.
    pub fn system_table(&mut self, written: &ast::ObjectName) -> Bound<Option<FromClause>> {
        let parts = written.0.iter().filter_map(ast::ObjectNamePart::as_ident);
        let name = object_name(parts.map(|part| self.text.name(part)).collect(), self.server);
        if !self.server.is_postgres() || name != EXTENSIONS {
            return Ok(None);
        }
        let (text, names) = (Type::text(self.server), self.catalog.extensions.iter());
        let values = names.map(|name| vec![typing::resolved(typing::string(name, self.server))]);
        let columns = vec![("extname".to_owned(), text.clone())];
        let mut rows = self.relation(Relation::Values(values.collect()), EXTENSIONS, columns)?;
        let mut item = rows.names.items.swap_remove(0);
        item.columns.extend(UNKNOWN_COLUMNS.map(|name| Output {
            name: name.to_owned(),
            expr: typing::unmodelled(
                &format!("the column `{name}` of `{EXTENSIONS}`"),
                text.clone(),
            ),
        }));
        Ok(Some(FromClause { names: Namespace::of(item), ..rows }))
    }
}

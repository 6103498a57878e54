//! Builds the schema.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{SequenceId, TableId};
use simdb_models::schema::Schema;
use simdb_models::script::Sql;
use simdb_models::target::Server;
use simdb_models::value::Type;
use sqlparser::ast;

use crate::sql::syntax::Text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Touch {
    Read,
    Insert,
    Update,
    Delete,
}

pub(crate) struct Catalog;

impl Catalog {
    pub fn new(_: Server) -> Catalog {
        todo!()
    }
    pub fn apply(&mut self, _: &Sql) -> Result<bool, Diagnostic> {
        todo!()
    }
    pub fn finish(&mut self) -> Result<(), Diagnostic> {
        todo!()
    }
    pub fn schema(&self) -> &Schema {
        todo!()
    }
    pub fn table(&self, _: &str) -> Option<TableId> {
        todo!()
    }
    pub fn sequence(&self, _: &str) -> Option<SequenceId> {
        todo!()
    }
    pub fn missing(&self, _: &str) -> Option<Diagnostic> {
        todo!()
    }
    pub fn refusal(&self, _: TableId, _: Touch) -> Option<Diagnostic> {
        todo!()
    }
    pub fn resolve_type(&self, _: &Text, _: &ast::DataType) -> Result<Type, Diagnostic> {
        todo!()
    }
    pub fn object_name(&self, _: &Text, _: &ast::ObjectName) -> String {
        todo!()
    }
}

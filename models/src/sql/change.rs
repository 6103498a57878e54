//! DDL as a step.
//!
//! Such a step leads from one catalog to another. The program is bound once for each catalog that its
//! steps can lead to, and tables, columns, indexes and statements keep their ids from one to the next.

use crate::id::CatalogId;

/// What a DDL statement does to the catalog that it is bound for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaChange {
    /// The catalog that it leaves if it succeeds.
    pub leads_to: CatalogId,
}

//! What the names in a statement stand for: the tables, sequences and types at one moment.
//!
//! A [`Catalog`] is plain data. The DDL reader makes one, and the binder only asks it questions.
//!
//! A setup may be a whole dump, of which a scenario uses a few tables. So something that is not
//! modelled is no error when it is defined. The catalog keeps a [`Refusal`] for it, with the kinds
//! of access that would meet it. A rule on UPDATE does not stop a scenario that only reads.

mod routines;
mod types;

use std::collections::HashMap;

pub use routines::{
    Body, Instance, Instances, Parameter, RoutineDefinition, Routines, TriggerDefinition,
};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{SequenceId, TableId};
use simdb_models::profile::Profile;
use simdb_models::schema::Schema;
pub use types::{TypeName, Types, default_collation, named_collation};

use crate::syntax::object_name;

/// One way in which a statement, or a foreign key's action, uses a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Insert,
    Update,
    Delete,
}

/// Something about a table that is wrong or is not modelled, and the accesses that meet it.
#[derive(Clone)]
pub struct Refusal {
    /// The name of the trigger, constraint or column, by which a later statement can drop it.
    pub name: Option<String>,
    pub accesses: Vec<Access>,
    pub diagnostic: Diagnostic,
}

/// All that the DDL up to some point has defined.
pub struct Catalog {
    pub profile: Profile,
    pub schema: Schema,
    pub types: Types,
    /// Positions in the schema's tables, by name.
    pub table_positions: HashMap<String, usize>,
    /// By `TableId`.
    pub table_refusals: Vec<Vec<Refusal>>,
    /// Positions in the schema's sequences, by name.
    pub sequence_positions: HashMap<String, usize>,
    /// By `SequenceId`: why the sequence is not modelled, if it is not.
    pub sequence_refusals: Vec<Option<Diagnostic>>,
    /// No view is modelled, so each name leads to its refusal.
    pub views: HashMap<String, Diagnostic>,
    pub routines: Routines,
    pub instances: Instances,
}

impl Catalog {
    pub fn table(&self, name: &str) -> Option<TableId> {
        self.table_positions.get(name).map(|position| TableId(*position as u16))
    }

    /// The sequence with this name, as it is written inside `nextval('…')`, or its refusal.
    pub fn sequence(&self, written: &str) -> Option<Result<SequenceId, &Diagnostic>> {
        let part = |part: &str| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"'))
        {
            Some(quoted) => quoted.to_owned(),
            None => part.to_ascii_lowercase(),
        };
        let name = object_name(written.split('.').map(part).collect(), self.profile.server());
        let position = *self.sequence_positions.get(&name)?;
        Some(self.sequence_refusals[position].as_ref().map_or(Ok(SequenceId(position as u16)), Err))
    }

    /// Why a scenario may not use this table in this way, if it may not.
    pub fn refusal(&self, table: TableId, access: Access) -> Option<Diagnostic> {
        let mut refusals = self.table_refusals[table.index()].iter();
        let found = refusals.find(|refusal| refusal.accesses.contains(&access));
        found.map(|refusal| refusal.diagnostic.clone())
    }

    /// The refusal of a view, or of a sequence that is not modelled, with this name.
    pub fn unmodelled_relation(&self, name: &str) -> Option<Diagnostic> {
        self.views.get(name).or_else(|| self.sequence(name)?.err()).cloned()
    }
}

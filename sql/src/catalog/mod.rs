//! What the names in a statement stand for: the tables, sequences and types at one moment.
//!
//! A [`Catalog`] is plain data. The DDL reader makes one, and the binder only asks it questions.
//!
//! A setup may be a whole dump, of which a scenario uses a few tables. So something that is not
//! modelled is no error when it is defined. The catalog keeps a [`Refusal`] for it, with the kinds
//! of access that would meet it. A rule on UPDATE does not stop a scenario that only reads.

mod routines;
mod types;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

pub use routines::{
    Body, Instance, Instances, Parameter, RoutineDefinition, Routines, TriggerDefinition,
};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::{CatalogId, SequenceId, TableId};
use simdb_models::profile::Profile;
use simdb_models::schema::Schema;
use simdb_models::sql::{SchemaChange, Statement};
pub use types::{TypeName, Types, default_collation, named_collation};

use crate::syntax::{Cursor, Kept, object_name};

/// One way in which a statement, or a foreign key's action, uses a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
}

/// Something about a table that is wrong or is not modelled, and the accesses that meet it.
#[derive(Clone)]
pub struct Refusal {
    /// The name of the trigger, constraint or column, by which a later statement can drop it.
    pub name: Option<String>,
    pub accesses: Vec<Access>,
    pub diagnostic: Diagnostic,
}

/// A view, which is bound anew wherever it is named.
#[derive(Clone)]
pub struct View {
    /// The names of its first columns, if it gives any.
    pub columns: Vec<String>,
    /// `None` if it is not modelled.
    pub query: Option<Kept>,
    pub check_option: Option<CheckOption>,
    /// MySQL's `ALGORITHM = TEMPTABLE` or PostgreSQL's `security_barrier`: it is not merged into its user.
    pub is_fenced: bool,
    /// For a use of it that is not modelled.
    pub refusal: Diagnostic,
}

/// Whose conditions a row that is written through a view must meet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckOption {
    /// The view's own, and those of the views under it that ask for it.
    Local,
    /// Those of every view under it too.
    Cascaded,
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
    /// They are run as InnoDB's, where no statement can tell.
    pub myisam_tables: Vec<TableId>,
    /// Positions in the schema's sequences, by name.
    pub sequence_positions: HashMap<String, usize>,
    /// By `SequenceId`: why the sequence is not modelled, if it is not.
    pub sequence_refusals: Vec<Option<Diagnostic>>,
    pub views: HashMap<String, View>,
    pub extensions: BTreeSet<String>,
    /// Steps can change it. A name that it lacks is then the server's error, and not bad input.
    pub is_changing: bool,
    /// The DDL that the statements so far hold.
    pub asked_changes: RefCell<Vec<Kept>>,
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

    /// Stands for a DDL statement until all catalogs are known. Its `leads_to` is its position in
    /// `asked_changes`.
    pub fn schema_change(&self, statement: Cursor) -> Statement {
        let mut asked = self.asked_changes.borrow_mut();
        let leads_to = CatalogId(asked.len() as u16);
        asked.push(Kept::of(statement));
        Statement::SchemaChange(Box::new(SchemaChange { leads_to, ..SchemaChange::default() }))
    }

    /// Why a scenario may not use this table in this way, if it may not.
    pub fn refusal(&self, table: TableId, access: Access) -> Option<Diagnostic> {
        self.refusals(table, access).next().cloned()
    }

    pub fn refusals(&self, table: TableId, access: Access) -> impl Iterator<Item = &Diagnostic> {
        let all = self.table_refusals[table.index()].iter();
        all.filter(move |refusal| refusal.accesses.contains(&access)).map(|it| &it.diagnostic)
    }

    /// The refusal of a view, or of a sequence that is not modelled, with this name.
    pub fn unmodelled_relation(&self, name: &str) -> Option<Diagnostic> {
        self.views
            .get(name)
            .map(|view| &view.refusal)
            .or_else(|| self.sequence(name)?.err())
            .cloned()
    }
}

//! Names for the things that a run talks about.
//!
//! No name comes from a clock or a global counter. Each says where in the scenario the thing was
//! made, so two schedules that do the same work in another order reach equal states.

use std::hash::{Hash, Hasher};

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $raw);

        impl $name {
            /// The position in the list that owns this thing.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index_types! {
    /// A position in `Script::clients`. The one after the last runs the setup and the invariants.
    ClientId(u8);
    /// A position in `Script::steps`; users count from 1.
    StepId(u16);
    /// A position in one client's variables.
    VariableId(u16);
    /// A position in `Program::statements`.
    StatementId(u32);
    /// A position in `Schema::tables`.
    TableId(u16);
    /// A position in `Table::columns`.
    ColumnId(u16);
    /// A position in `Table::indexes`.
    IndexId(u16);
    /// A position in `Schema::sequences`.
    SequenceId(u16);
    /// One state of the schema. That which the setup leaves is 0, and DDL in a step leads to others.
    CatalogId(u16);
    /// A key of `Program::routines`.
    RoutineId(u16);
    /// A FROM item, or any other row that expressions can name. Unique within a statement.
    SourceId(u16);
    /// A query block. Unique within a statement.
    SelectId(u16);
    /// A position in `DataStatement::ctes`.
    CteId(u16);
}

impl StepId {
    /// The number that users see.
    pub fn number(self) -> usize {
        self.index() + 1
    }
}

impl SourceId {
    /// The row under test in a CHECK, an index expression or a predicate. Statements number their
    /// own sources from 1.
    pub const ROW: SourceId = SourceId(0);
}

/// One execution of one step. A step that is retried has an origin for each attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// The client that sent the statement.
    pub client: ClientId,
    /// 0 for the first attempt of a transaction that retries.
    pub attempt: u8,
    /// The position among this client's own steps, so identical clients differ only in `client`.
    pub position: u16,
    /// 0 for the statement that the client sent. Those that routines and triggers run on its behalf
    /// count from 1, in the order in which they begin.
    pub part: u16,
}

impl Origin {
    /// The statement that a client sends.
    pub fn new(client: ClientId, attempt: u8, position: u16) -> Origin {
        Origin { client, attempt, position, part: 0 }
    }

    /// The client's own statement, of which this may be a part.
    pub fn whole(self) -> Origin {
        Origin { part: 0, ..self }
    }
}

/// States are full of origins, so each is hashed as one word.
impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Origin { client, attempt, position, part } = *self;
        let sender = u64::from(client.0) << 8 | u64::from(attempt);
        state.write_u64(sender << 32 | u64::from(position) << 16 | u64::from(part));
    }
}

/// A transaction, named after the statement that began it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxnId(pub Origin);

impl TxnId {
    /// The client whose session it runs in.
    pub fn client(self) -> ClientId {
        self.0.client
    }
}

/// A row through all its versions, named after the statement that inserted it. A change of key
/// keeps the name; a deleted key that is inserted again is another row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId {
    /// The statement that inserted the row.
    pub origin: Origin,
    /// Counts the rows that the statement inserted, in all tables.
    pub ordinal: u32,
}

//! A scenario file, parsed as far as is possible without understanding its SQL.

use std::sync::Arc;

use crate::diagnostic::{SourceFile, Span};
use crate::id::{ClientId, Origin, StepId, VariableId};

#[derive(Clone, Debug)]
pub struct Script {
    pub file: Arc<SourceFile>,
    /// One statement each, with included files spliced in.
    pub setup: Vec<Sql>,
    pub clients: Vec<Client>,
    pub steps: Vec<Step>,
    pub invariants: Vec<Invariant>,
}

/// A piece of SQL, without its directives and its closing `;`.
#[derive(Clone, Debug)]
pub struct Sql {
    /// Has the same byte offsets as `span`, wherever nothing was substituted.
    pub text: String,
    pub span: Span,
    /// Each `:name` in `text`, in order.
    pub variables: Vec<VariableUse>,
}

#[derive(Clone, Debug)]
pub struct VariableUse {
    /// Bytes of `Sql::text`, from the colon on.
    pub range: std::ops::Range<usize>,
    pub variable: VariableId,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub name: String,
    pub steps: Vec<StepId>,
    /// Names, by `VariableId`.
    pub variables: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub client: ClientId,
    pub sql: Sql,
    pub condition: Option<Sql>,
    pub captures: Vec<Capture>,
    pub continue_on_error: bool,
}

/// A part of a step's result that goes into one of the client's variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Capture {
    pub variable: VariableId,
    pub part: ResultPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResultPart {
    /// This column of the first row.
    First(usize),
    /// This column of every row, as an array.
    All(usize),
    Affected,
    /// As text, and NULL if the step succeeded.
    ErrorCode,
}

#[derive(Clone, Debug)]
pub struct Invariant {
    pub name: String,
    /// Its variables are positions in `inputs`.
    pub sql: Sql,
    pub inputs: Vec<InvariantInput>,
}

/// Something about a client that an invariant reads when the run is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InvariantInput {
    Variable(ClientId, VariableId),
    /// Whether the client saw its last transaction commit.
    Committed(ClientId),
}

impl Script {
    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    pub fn client(&self, id: ClientId) -> &Client {
        &self.clients[id.index()]
    }

    pub fn client_ids(&self) -> impl Iterator<Item = ClientId> + use<> {
        (0..self.clients.len() as u8).map(ClientId)
    }

    /// The connection that runs the setup and the invariants.
    pub fn admin(&self) -> ClientId {
        ClientId(self.clients.len() as u8)
    }

    /// The step that was executed, unless it was the setup or an invariant.
    pub fn step_at(&self, origin: Origin) -> Option<StepId> {
        self.clients.get(origin.client.index())?.steps.get(usize::from(origin.position)).copied()
    }
}

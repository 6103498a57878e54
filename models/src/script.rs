//! A scenario file, parsed as far as is possible without understanding its SQL.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::{SourceFile, Span};
use crate::error::{LOST_CONNECTION, SqlError};
use crate::id::{ClientId, Origin, StepId, VariableId};
use crate::profile::Server;
use crate::symptom::Symptom;
use crate::target::Level;

/// With the connection that runs the setup, every client has a bit in a `u64`.
pub const MAX_CLIENTS: usize = 63;

#[derive(Clone, Debug)]
pub struct Script {
    pub file: Arc<SourceFile>,
    pub header: Header,
    /// The parameter values that tell this script from the file's others, as `t1.amount = 10`.
    pub choices: Vec<String>,
    /// One statement each, with included files spliced in.
    pub setup: Vec<Sql>,
    pub clients: Vec<Client>,
    pub steps: Vec<Step>,
    pub invariants: Vec<Invariant>,
}

/// What a file says about itself, above its first statement.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The opening `#` lines, without the `#`. The first is a summary.
    pub lesson: Vec<String>,
    /// Names that `Target::resolve` takes.
    pub engines: Vec<String>,
    pub levels: Vec<Level>,
    /// The faults to try wherever they can strike.
    pub faults: Vec<Fault>,
    /// What an exploration must find. An empty list is `expect: clean`.
    pub expect: Option<Vec<Symptom>>,
    /// The phenomenon that the scenario was written to show.
    pub about: Option<Symptom>,
}

/// What can go wrong between a client and its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    /// The statement runs, and then the connection is cut.
    LostReply,
    /// The connection is cut before the statement arrives.
    LostRequest,
    /// The server rolls the transaction back, and answers with a retryable error.
    Error,
    /// Every connection is cut before the statement arrives.
    Crash,
}

/// A piece of SQL, without its closing `;`, and with spaces in place of its `--` and `#` comments.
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
    pub role: Role,
    /// Its own `if`, and those of the IF blocks round it.
    pub condition: Option<Sql>,
    pub captures: Vec<Capture>,
    pub continue_on_error: bool,
    pub retry: Option<Retry>,
    /// Strikes this COMMIT on the first attempt.
    pub fault: Option<Fault>,
    pub assertion: Option<Assertion>,
    pub group: Option<String>,
}

/// What a step is to its client, which knows no more SQL than the first few words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Begin,
    Commit {
        chain: bool,
    },
    /// Of the whole transaction; ROLLBACK TO is `Other`.
    Rollback {
        chain: bool,
    },
    SetAutocommit(bool),
    /// INSERT, UPDATE, DELETE, REPLACE, MERGE, or a WITH that holds one.
    Write,
    /// SELECT, VALUES, TABLE, or a WITH that only reads.
    Read,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Retry {
    /// On BEGIN: at most this many attempts in all.
    Attempts(u8),
    /// On ROLLBACK: start the next attempt.
    Now,
}

/// Holds when any of its branches does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assertion {
    pub branches: Vec<Branch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The steps of a group must agree on a label. A branch without one agrees with any.
    pub label: Option<String>,
    pub expected: Expected,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    Ok,
    Error,
    /// In any order. A null is written `NULL`.
    Rows(Vec<Vec<String>>),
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
    /// This column of every row, as an array, for `IN (:ids)`.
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

impl Sql {
    /// The text, with what `value` gives in place of each variable.
    pub fn substitute(&self, mut value: impl FnMut(VariableId) -> String) -> String {
        let mut text = String::new();
        let mut copied = 0;
        for VariableUse { range, variable } in &self.variables {
            text += &self.text[copied..range.start];
            text += &value(*variable);
            copied = range.end;
        }
        text + &self.text[copied..]
    }

    /// For showing in a table or a sentence; not for running.
    pub fn one_line(&self) -> String {
        self.text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Step {
    /// A step with no directives.
    pub fn new(client: ClientId, sql: Sql, role: Role) -> Step {
        Step {
            client,
            sql,
            role,
            condition: None,
            captures: Vec::new(),
            continue_on_error: false,
            retry: None,
            fault: None,
            assertion: None,
            group: None,
        }
    }

    /// Whether this is the last step of the transaction that `begin` opens: a COMMIT or ROLLBACK
    /// with no condition but the transaction's own.
    pub fn closes(&self, begin: &Step) -> bool {
        let condition = |step: &'_ Step| step.condition.as_ref().map(Sql::one_line);
        self.role.ends_transaction()
            && (self.condition.is_none() || condition(self) == condition(begin))
    }
}

impl Role {
    pub fn ends_transaction(self) -> bool {
        matches!(self, Role::Commit { .. } | Role::Rollback { .. })
    }
}

impl Fault {
    pub const ALL: [Fault; 4] = [Fault::LostReply, Fault::LostRequest, Fault::Error, Fault::Crash];

    /// As in a file and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Fault::LostReply => "lost-reply",
            Fault::LostRequest => "lost-request",
            Fault::Error => "error",
            Fault::Crash => "crash",
        }
    }

    pub fn parse(text: &str) -> Result<Fault, String> {
        let found = Fault::ALL.into_iter().find(|fault| fault.name().eq_ignore_ascii_case(text));
        let names = Fault::ALL.map(Fault::name).join(", ");
        found.ok_or_else(|| format!("unknown fault `{text}`; choose from {names}"))
    }

    /// What the client sees.
    pub fn error(self, server: Server) -> SqlError {
        match self {
            Fault::Error => {
                let code = if server.is_postgres() { "40001" } else { "1020" };
                SqlError::new(code, "injected fault: the transaction was rolled back")
            }
            _ => SqlError::new(LOST_CONNECTION, "the connection was lost before the reply came"),
        }
    }
}

impl fmt::Display for Assertion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let branches: Vec<_> = self.branches.iter().map(Branch::to_string).collect();
        f.write_str(&branches.join(" or "))
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label.iter().try_for_each(|label| write!(f, "{label} => "))?;
        match &self.expected {
            Expected::Ok => f.write_str("ok"),
            Expected::Error => f.write_str("error"),
            Expected::Rows(rows) => {
                let rows: Vec<_> =
                    rows.iter().map(|row| format!("{{{}}}", row.join(", "))).collect();
                write!(f, "({})", rows.join(", "))
            }
        }
    }
}

//! A scenario file, parsed as far as is possible without understanding its SQL.

mod recorded;

use std::fmt;
use std::sync::Arc;

pub use recorded::{Cell, Heard, Recorded};

use crate::condition::Pins;
use crate::diagnostic::{SourceFile, Span};
use crate::dynamic_sql::DynamicSql;
use crate::error::{LOST_CONNECTION, SqlError};
use crate::id::{ClientId, Origin, StepId, VariableId};
use crate::profile::Server;
use crate::symptom::Symptom;
use crate::target::Level;

/// The most clients that a scenario may have. With the connection that runs the setup, each has a
/// bit in a `u64`.
pub const MAX_CLIENTS: usize = 63;

/// A scenario with one choice of parameter values: a setup, clients with their steps, and
/// invariants. It belongs to no server, and can be sent to a real one as it is.
#[derive(Clone, Debug)]
pub struct Script {
    /// What its routines have been seen to EXECUTE.
    pub dynamic_sql: DynamicSql,
    /// The scenario file that it was read from.
    pub file: Arc<SourceFile>,
    /// What the file says about itself.
    pub header: Header,
    /// The parameter values that tell this script from the file's others, as `t1.amount = 10`.
    pub choices: Vec<String>,
    /// What makes and fills the tables, one statement each, with included files spliced in.
    pub setup: Vec<Sql>,
    /// The sessions that run side by side, by [`ClientId`].
    pub clients: Vec<Client>,
    /// The steps of all clients in file order, by [`StepId`].
    pub steps: Vec<Step>,
    /// What must hold when a run is over.
    pub invariants: Vec<Invariant>,
}

/// What a file says about itself, above its first statement.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The opening `#` lines, without the `#`. The first is a summary.
    pub lesson: Vec<String>,
    /// The engines to check it on, by names that
    /// [`Target::resolve`](crate::target::Target::resolve) takes.
    pub engines: Vec<String>,
    /// The isolation levels to check it at.
    pub levels: Vec<Level>,
    /// The faults to try wherever they can strike.
    pub faults: Vec<Fault>,
    /// The conditions that a search is not to vary.
    pub pins: Pins,
    /// Server variables with their values, in lower case, such as `innodb_rollback_on_timeout` and `on`.
    pub settings: Vec<(String, String)>,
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
    /// A wait for a lock runs into the server's own timeout. Only a search injects it.
    Timeout,
}

/// A piece of SQL, without its closing `;`, and with spaces in place of its `--` and `#` comments.
#[derive(Clone, Debug)]
pub struct Sql {
    /// The SQL. It has the same byte offsets as `span`, wherever nothing was substituted.
    pub text: String,
    /// Where it is written.
    pub span: Span,
    /// Each `:name` in `text`, in order.
    pub variables: Vec<VariableUse>,
}

/// A `:name` in a piece of SQL, which stands for a value that is known only during a run.
#[derive(Clone, Debug)]
pub struct VariableUse {
    /// Bytes of `Sql::text`, from the colon on.
    pub range: std::ops::Range<usize>,
    /// The variable that it names.
    pub variable: VariableId,
}

/// One session of the application. It sends its steps in order, and waits for each answer.
#[derive(Clone, Debug)]
pub struct Client {
    /// The label before its steps, such as `t1`.
    pub name: String,
    /// Its own steps, in the order in which it sends them.
    pub steps: Vec<StepId>,
    /// The names of its variables, by [`VariableId`].
    pub variables: Vec<String>,
}

/// One statement of one client, with the directives in the comment after it.
#[derive(Clone, Debug)]
pub struct Step {
    /// The client that sends it.
    pub client: ClientId,
    /// The statement.
    pub sql: Sql,
    /// What the statement means for the client's transaction.
    pub role: Role,
    /// Its own `if`, and those of the IF blocks round it.
    pub condition: Option<Sql>,
    /// What goes from its result into variables, as with `-- into balance`.
    pub captures: Vec<Capture>,
    /// Whether the client goes on after an error here, and does not roll back.
    pub continue_on_error: bool,
    /// How this BEGIN or ROLLBACK takes part in running the transaction again.
    pub retry: Option<Retry>,
    /// A fault that strikes this COMMIT on the first attempt.
    pub fault: Option<Fault>,
    /// The answer with which the client goes on. After any other it has diverged, and stops.
    pub recorded: Option<Recorded>,
    /// The result that the file expects of it.
    pub assertion: Option<Assertion>,
    /// The name of a group of steps whose assertions must hold by the same [`Branch::label`].
    pub group: Option<String>,
}

/// What a step is to its client, which knows no more SQL than the first few words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// BEGIN or START TRANSACTION.
    Begin,
    /// COMMIT, under any of its names.
    Commit {
        /// With AND CHAIN, a new transaction starts at once.
        chain: bool,
    },
    /// A ROLLBACK of the whole transaction. ROLLBACK TO is `Other`.
    Rollback {
        /// With AND CHAIN, a new transaction starts at once.
        chain: bool,
    },
    /// `SET autocommit`, with the new value.
    SetAutocommit(bool),
    /// INSERT, UPDATE, DELETE, REPLACE, MERGE, or a WITH, a block or an EXECUTE that holds one.
    Write,
    /// SELECT, VALUES, TABLE, CALL, or a WITH, a block or an EXECUTE that only reads.
    Read,
    /// Anything else, such as SAVEPOINT or another SET.
    Other,
}

/// The directives that make a client run a transaction again from its BEGIN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Retry {
    /// On BEGIN: at most this many attempts in all.
    Attempts(u8),
    /// On ROLLBACK: start the next attempt.
    Now,
}

/// What a file expects a step to answer. It holds when any of its branches does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assertion {
    /// The alternatives, which the file separates by `or`.
    pub branches: Vec<Branch>,
}

/// One answer that an assertion accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The steps of a group must agree on a label. A branch without one agrees with any.
    pub label: Option<String>,
    /// The answer itself.
    pub expected: Expected,
}

/// An answer, as far as an assertion can describe it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    /// Success, with any result.
    Ok,
    /// A failure, with any code.
    Error,
    /// Exactly these rows, in any order. A null is written `NULL`.
    Rows(Vec<Vec<String>>),
}

/// A part of a step's result that goes into one of the client's variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Capture {
    /// The variable that is set.
    pub variable: VariableId,
    /// What it is set to.
    pub part: ResultPart,
}

/// What a client can keep of a step's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResultPart {
    /// This column of the first row.
    First(usize),
    /// This column of every row, as an array, for `IN (:ids)`.
    All(usize),
    /// The number of rows that the statement wrote.
    Affected,
    /// The error's code as text, and NULL if the step succeeded.
    ErrorCode,
}

/// A rule of the application, as a query that is run when all the clients are done.
#[derive(Clone, Debug)]
pub struct Invariant {
    /// What reports and `expect` headers call it.
    pub name: String,
    /// The query. Its variables are positions in `inputs`.
    pub sql: Sql,
    /// What the query needs to know about the clients.
    pub inputs: Vec<InvariantInput>,
}

/// Something about a client that an invariant reads when the run is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InvariantInput {
    /// The last value of one of the client's variables.
    Variable(ClientId, VariableId),
    /// Whether the client saw its last transaction commit.
    Committed(ClientId),
}

impl Script {
    /// The step at this position in the file.
    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    /// The client with this id, which must not be [`Script::admin`].
    pub fn client(&self, id: ClientId) -> &Client {
        &self.clients[id.index()]
    }

    /// The id of each client that the file names.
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

    /// The text with its lines joined, for showing in a table or a sentence and not for running.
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
            recorded: None,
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
    /// Whether it is a COMMIT or a ROLLBACK, chained or not.
    pub fn ends_transaction(self) -> bool {
        matches!(self, Role::Commit { .. } | Role::Rollback { .. })
    }
}

impl Fault {
    /// Every fault, in the order in which messages list them.
    pub const ALL: [Fault; 5] =
        [Fault::LostReply, Fault::LostRequest, Fault::Error, Fault::Crash, Fault::Timeout];

    /// The spelling in a file and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Fault::LostReply => "lost-reply",
            Fault::LostRequest => "lost-request",
            Fault::Error => "error",
            Fault::Crash => "crash",
            Fault::Timeout => "timeout",
        }
    }

    /// Reads a fault's name in any letter case. The error lists the names.
    pub fn parse(text: &str) -> Result<Fault, String> {
        let found = Fault::ALL.into_iter().find(|fault| fault.name().eq_ignore_ascii_case(text));
        let names = Fault::ALL.map(Fault::name).join(", ");
        found.ok_or_else(|| format!("unknown fault `{text}`; choose from {names}"))
    }

    /// The error that the client sees when this fault strikes.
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

//! Code that runs in the server: functions, procedures, and the bodies of triggers.
//!
//! PL/pgSQL, SQL functions and the stored programs of MySQL and MariaDB are all bound to the one
//! small language here. A routine computes nothing by itself. Each statement and each expression in
//! it is a statement of the [`Program`](crate::program::Program), in which the routine's variables
//! stand where a step has its client's. So an engine plans it, and lets it wait, as it does any other.
//!
//! ```text
//! WHILE n < 3 LOOP              Loop ─┬─ If `SELECT n < 3`, else Leave
//!   UPDATE t SET v = n;               ├─ Run `UPDATE t SET v = n`
//!   n := n + 1;                       └─ Run `SELECT n + 1` into n
//! END LOOP;
//! ```

use std::sync::Arc;

use crate::id::{RoutineId, StatementId, VariableId};
use crate::sql::Volatility;
use crate::value::Type;

/// A routine, bound for the types that it is called with, or for the table that it is a trigger of.
#[derive(Clone, Debug, Default)]
pub struct Routine {
    /// What a reader is told that a statement is in, such as ``function `transfer` ``.
    pub title: String,
    /// By [`VariableId`]. A call's arguments go into the first ones, and the rest start as NULL.
    pub variables: Vec<Variable>,
    /// What its statements see, and whether they may write.
    pub volatility: Volatility,
    /// PostgreSQL's STRICT: a NULL argument gives NULL, and the body does not run.
    pub is_strict: bool,
    /// It gives any number of results, which its caller gets as one array.
    pub returns_set: bool,
    /// Its type is `void`, so its result prints as nothing and is not NULL.
    pub gives_void: bool,
    /// A trigger runs it. That of a trigger's WHEN does not count.
    pub is_trigger: bool,
    /// PL/pgSQL's FOUND, and the count that `GET DIAGNOSTICS` reads.
    pub status: Option<StatusVariables>,
    /// What it does.
    pub body: Vec<Instruction>,
}

/// A parameter or a local variable.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The name that errors show.
    pub name: String,
    /// What a value is converted to when it is assigned.
    pub ty: Type,
    /// Whether assigning NULL is an error.
    pub not_null: bool,
    /// A PL/pgSQL `record` takes the shape of what is assigned to it, and has a variable for each
    /// shape. This is the first of them. Only the one that was assigned last can be read.
    pub shape_of: Option<VariableId>,
}

/// The variables in which PL/pgSQL tells of the latest statement.
#[derive(Clone, Copy, Debug)]
pub struct StatusVariables {
    /// Whether it gave or changed a row.
    pub found: VariableId,
    /// How many.
    pub row_count: VariableId,
}

/// Names a block or a loop of one routine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label(pub u16);

/// One thing that a routine does.
#[derive(Clone, Debug)]
pub enum Instruction {
    /// Runs a statement.
    Run {
        /// The query, the write or, in a procedure, the transaction control.
        statement: StatementId,
        /// What becomes of its rows.
        destination: Destination,
        /// Whether it sets the [`StatusVariables`].
        reports: Reports,
    },
    /// IF and CASE. A condition is a query of one value.
    If {
        /// The first whose condition is true is run.
        branches: Vec<(StatementId, Vec<Instruction>)>,
        /// What is run if none is.
        otherwise: Vec<Instruction>,
    },
    /// BEGIN … END. On PostgreSQL, one that has handlers is a subtransaction.
    Block {
        /// What [`Instruction::Leave`] calls it.
        label: Label,
        /// What the handlers watch over.
        body: Vec<Instruction>,
        /// In the order written.
        handlers: Vec<Handler>,
    },
    /// Any kind of loop.
    Loop {
        /// What [`Instruction::Leave`] and [`Instruction::Continue`] call it.
        label: Label,
        /// A query, and where each of its rows goes. Without one, the loop runs until it is left.
        rows: Option<(StatementId, Targets)>,
        /// One round.
        body: Vec<Instruction>,
    },
    /// Goes on after this block or loop.
    Leave(Label),
    /// Starts this loop's next round.
    Continue(Label),
    /// Ends the routine, with the value of this variable if it has one result.
    Return(Option<VariableId>),
    /// Adds the value of this variable to the routine's set of results.
    ReturnNext(VariableId),
    /// RAISE and SIGNAL.
    Raise(Raise),
    /// Raises again the error that is being handled.
    Reraise,
    /// Calls a procedure of MySQL or MariaDB, whose statements are as if they stood here.
    Call {
        /// The procedure.
        routine: RoutineId,
        /// A query of one row, with a value for each parameter.
        arguments: StatementId,
        /// Where each OUT parameter goes afterwards.
        outputs: Vec<(VariableId, Target)>,
    },
    /// Runs a cursor's query, and keeps its rows.
    Open {
        /// The variable that stands for the cursor.
        cursor: VariableId,
        /// Its query.
        query: StatementId,
    },
    /// Takes a cursor's next row.
    Fetch {
        /// The variable that stands for the cursor.
        cursor: VariableId,
        /// Where the row goes.
        targets: Targets,
    },
    /// Forgets a cursor's rows.
    Close(VariableId),
    /// PL/pgSQL's EXECUTE.
    Execute {
        /// A query for the text of the statement.
        text: StatementId,
        /// What to do for each text that it is known to give.
        known: Vec<(Arc<str>, Vec<Instruction>)>,
    },
    /// Refuses the run, if it gets here. Like PL/pgSQL itself, simdb does not mind what stands in a
    /// branch that is never taken. The text completes "simdb does not model …".
    Refuse(Arc<str>),
}

/// What a routine does with a statement's rows.
#[derive(Clone, Debug)]
pub enum Destination {
    /// Nothing, as with PERFORM.
    Nowhere,
    /// They are the result of the client's CALL.
    Client,
    /// One row goes into variables.
    Variables(Targets, RowsExpected),
    /// Each goes into these, and this variable is then added to the routine's set of results.
    Results(Targets, VariableId),
}

/// What INTO does about no row, and about a second one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowsExpected {
    /// No row gives NULLs, and a query stops after its first.
    First,
    /// Likewise, but no row changes nothing, as with the result of an SQL function.
    FirstIfAny,
    /// No row gives NULLs, and a second is an error, as in a PL/pgSQL write with INTO.
    AtMostOne,
    /// PL/pgSQL's STRICT: both are errors.
    ExactlyOne,
    /// MySQL's way: no row changes nothing and is the condition NOT FOUND, and a second is an error.
    OneOrNotFound,
}

/// Which of the [`StatusVariables`] an instruction sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reports {
    /// Neither, as with an assignment.
    Nothing,
    /// The count alone, as with EXECUTE.
    RowCount,
    /// Both.
    Found,
}

/// Where the columns of a row go.
#[derive(Clone, Debug)]
pub enum Targets {
    /// One for each column.
    Each(Vec<Target>),
    /// The fields of this variable.
    Record(VariableId),
}

/// A variable, or one field of it.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The variable.
    pub variable: VariableId,
    /// The field's position, as in `NEW.balance`.
    pub field: Option<usize>,
}

/// `WHEN … THEN` of an EXCEPTION clause, or a DECLARE HANDLER.
#[derive(Clone, Debug)]
pub struct Handler {
    /// It handles an error that matches any of these.
    pub conditions: Vec<Condition>,
    /// MySQL's CONTINUE: the block goes on after the instruction that failed. Otherwise it ends.
    pub continues: bool,
    /// PL/pgSQL's SQLSTATE, which is given the error's code.
    pub state: Option<VariableId>,
    /// If it asks for PG_EXCEPTION_DETAIL, the variable that is given that.
    pub detail: Option<VariableId>,
    /// What it does.
    pub body: Vec<Instruction>,
}

/// Which errors a handler is for, the most particular first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// One of MySQL's error numbers.
    Number(String),
    /// A SQLSTATE. On PostgreSQL, one that ends in 000 stands for its whole class.
    State(String),
    /// MySQL's NOT FOUND.
    NotFound,
    /// OTHERS and SQLEXCEPTION.
    AnyError,
}

/// An error or a notice that a routine raises itself.
#[derive(Clone, Debug)]
pub struct Raise {
    /// How grave it is.
    pub severity: Severity,
    /// The message is these, with an argument between each two.
    pub pieces: Vec<String>,
    /// A query of one row, with the arguments.
    pub arguments: Option<StatementId>,
}

/// Whether a [`Raise`] ends the statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It does.
    Error {
        /// What the client gets: the SQLSTATE on PostgreSQL, and a number on MySQL and MariaDB.
        code: &'static str,
        /// The SQLSTATE that a SIGNAL gives it.
        state: Option<&'static str>,
    },
    /// It only tells the client something, at a level such as `NOTICE`.
    Notice(&'static str),
}

/// Where a statement stands in a routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Within {
    /// The routine.
    pub routine: RoutineId,
    /// What it was written as.
    pub written_as: WrittenAs,
}

/// An expression is bound as a query, but InnoDB chooses its locks by the kind of statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrittenAs {
    /// A statement, perhaps with INTO.
    Statement,
    /// The query of a cursor or of a loop.
    Cursor,
    /// The value of a SET, an assignment or a declaration.
    Assignment,
    /// Any other expression: a condition, a result, or the arguments of a CALL.
    Expression,
}

impl Instruction {
    /// The statements that it runs itself.
    pub fn statements(&self) -> Vec<StatementId> {
        match self {
            Instruction::Run { statement, .. }
            | Instruction::Call { arguments: statement, .. }
            | Instruction::Open { query: statement, .. }
            | Instruction::Execute { text: statement, .. } => vec![*statement],
            Instruction::If { branches, .. } => branches.iter().map(|(test, _)| *test).collect(),
            Instruction::Loop { rows, .. } => rows.iter().map(|(query, _)| *query).collect(),
            Instruction::Raise(raise) => raise.arguments.into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The instructions directly inside it.
    fn inner(&self) -> Vec<&Instruction> {
        match self {
            Instruction::If { branches, otherwise } => {
                branches.iter().flat_map(|(_, body)| body).chain(otherwise).collect()
            }
            Instruction::Block { body, handlers, .. } => {
                body.iter().chain(handlers.iter().flat_map(|handler| &handler.body)).collect()
            }
            Instruction::Loop { body, .. } => body.iter().collect(),
            Instruction::Execute { known, .. } => known.iter().flat_map(|(_, body)| body).collect(),
            _ => Vec::new(),
        }
    }
}

impl Routine {
    /// Its instructions at any depth, in the order written.
    pub fn instructions(&self) -> Vec<&Instruction> {
        let (mut found, mut pending) = (Vec::new(), self.body.iter().rev().collect::<Vec<_>>());
        while let Some(instruction) = pending.pop() {
            found.push(instruction);
            pending.extend(instruction.inner().into_iter().rev());
        }
        found
    }
}

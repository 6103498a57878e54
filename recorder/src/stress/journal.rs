//! Hands out transactions and writes the history, one operation a line, as Jepsen does.
//!
//! An invocation is written before its first statement is sent, and a completion after the last reply
//! has come. So where one line precedes another, so did the event.

use std::io::{self, Write};
use std::time::Instant;

use simdb_checker::history::{Outcome, Workload};
use simdb_models::error::ErrorClass;

use super::Plan;
use super::generate::{Generator, MicroOp};
use crate::wire::Failure;

/// What the history alone does not say about a run.
#[derive(Default)]
pub struct Summary {
    pub has_committed_write: bool,
    pub first_error: Option<Failure>,
    /// The first that was no deadlock and no serialization failure.
    pub first_unusual_error: Option<Failure>,
}

pub struct Journal<'o> {
    out: &'o mut (dyn Write + Send),
    /// How writing has gone so far.
    written: io::Result<()>,
    generator: Generator,
    workload: Workload,
    began: Instant,
    operations: u64,
    summary: Summary,
}

/// Whether the server says that it has rolled the transaction back for meeting another.
pub fn is_conflict(failure: &Failure) -> bool {
    use ErrorClass::{Deadlock, SerializationFailure};
    matches!(failure, Failure::Sql { code, .. }
        if matches!(ErrorClass::of(code), Deadlock | SerializationFailure))
}

impl<'o> Journal<'o> {
    pub fn new(out: &'o mut (dyn Write + Send), title: &str, plan: &Plan) -> Journal<'o> {
        Journal {
            written: writeln!(out, "; {}", title.escape_debug()),
            out,
            generator: Generator::new(plan.seed, plan.keys),
            workload: plan.workload,
            began: Instant::now(),
            operations: 0,
            summary: Summary::default(),
        }
    }

    /// The next transaction, unless the history can no longer be written.
    pub fn invoke(&mut self, process: usize) -> Option<Vec<MicroOp>> {
        let ops = self.generator.transaction();
        self.write("invoke", process, &ops, None);
        self.written.is_ok().then_some(ops)
    }

    pub fn complete(
        &mut self,
        process: usize,
        ops: &[MicroOp],
        outcome: Outcome,
        error: Option<Failure>,
    ) {
        self.write(outcome.name(), process, ops, error.as_ref());
        let Summary { has_committed_write, first_error, first_unusual_error } = &mut self.summary;
        let writes = ops.iter().any(|op| matches!(op, MicroOp::Write { .. }));
        *has_committed_write |= writes && outcome == Outcome::Ok;
        if let Some(error) = error {
            if !is_conflict(&error) {
                first_unusual_error.get_or_insert_with(|| error.clone());
            }
            first_error.get_or_insert(error);
        }
    }

    pub fn finish(self) -> io::Result<Summary> {
        self.written.and_then(|()| self.out.flush()).map(|()| self.summary)
    }

    fn write(&mut self, kind: &str, process: usize, ops: &[MicroOp], error: Option<&Failure>) {
        let (index, time) = (self.operations, self.began.elapsed().as_nanos());
        let value: Vec<String> = ops.iter().map(|op| self.micro_op(op, kind == "ok")).collect();
        let error = error.map(|error| format!(", :error {}", string(&error.to_string())));
        let line = format!(
            "{{:index {index}, :time {time}, :type :{kind}, :process {process}, :f :txn, \
             :value [{}]{}}}\n",
            value.join(" "),
            error.unwrap_or_default()
        );
        self.operations += 1;
        if self.written.is_ok() {
            self.written = self.out.write_all(line.as_bytes());
        }
    }

    /// Text that is not what any client writes stays text, so that the checker finds it.
    fn micro_op(&self, op: &MicroOp, is_answered: bool) -> String {
        let element = |word: &str| match word.parse::<u64>() {
            Ok(number) => number.to_string(),
            Err(_) => string(word),
        };
        match op {
            MicroOp::Write { key, value } => format!("[:{} {key} {value}]", self.workload.verb()),
            MicroOp::Read { key, found: Some(text) } if is_answered => match self.workload {
                Workload::RwRegister => format!("[:r {key} {}]", element(text.trim())),
                Workload::ListAppend => {
                    let elements: Vec<String> = text.split_whitespace().map(element).collect();
                    format!("[:r {key} [{}]]", elements.join(" "))
                }
            },
            MicroOp::Read { key, .. } => format!("[:r {key} nil]"),
        }
    }
}

/// EDN reads JSON's strings.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

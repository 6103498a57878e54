//! Groups a run's committed transactions into the units that a serial run keeps together.
//!
//! A client that reads in one transaction and acts on what it read in another means the two as one
//! piece of work, so transactions that a variable links make one unit. Session state that a statement
//! can read, such as `LAST_INSERT_ID()`, links like a variable. So does a recorded answer, on which all of the
//! client's later steps depend.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use simdb_models::history::{Fate, History};
use simdb_models::id::{Origin, StatementId, TxnId, VariableId};
use simdb_models::program::Program;
use simdb_models::sort;
use simdb_models::sql::{Effect, Statement};

use crate::statements::{has_effect, may_write};

/// The steps of one committed transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    /// The transaction, which is named after its first step.
    pub txn: TxnId,
    /// The position of its last step among the client's own.
    pub last_position: u16,
}

impl Extent {
    /// Each transaction that the history shows as committed.
    pub fn committed_in(history: &History) -> Vec<Extent> {
        let committed = history.txns().filter(|txn| txn.fate == Fate::Committed);
        committed.map(|txn| Extent { txn: txn.id, last_position: txn.last_position }).collect()
    }

    /// Whether the step ran in this transaction.
    pub fn contains(&self, origin: Origin) -> bool {
        let first = self.txn.0;
        (origin.client, origin.attempt) == (first.client, first.attempt)
            && (first.position..=self.last_position).contains(&origin.position)
    }
}

/// What carries a value from one of a client's transactions to a later one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Carrier {
    Variable(VariableId),
    Session,
    RecordedAnswer,
}

/// What a step does with the state of its session.
#[derive(Clone, Copy)]
pub(super) struct SessionUse {
    reads: bool,
    sets: bool,
}

/// Each unit lists its transactions in the order that they ran. `succeeded` says whether a step ran
/// and so set its variables.
pub(super) fn units(
    (program, uses): (&Program, &[SessionUse]),
    committed: &[Extent],
    succeeded: impl Fn(Origin) -> bool,
) -> Vec<Vec<Extent>> {
    let mut txns = committed.to_vec();
    sort::by_key(&mut txns, |extent| {
        (extent.txn.client(), extent.txn.0.position, extent.txn.0.attempt, extent.txn.0.part)
    });
    let mut linked = UnionFind::<usize>::new(txns.len());
    let mut last_set = BTreeMap::new();
    for (at, extent) in txns.iter().enumerate() {
        // One CALL can take part in several transactions, and a serial run cannot split it.
        if at > 0 && txns[at - 1].contains(extent.txn.0) && calls_procedure(program, extent.txn.0) {
            linked.union(at - 1, at);
        }
        for position in extent.txn.0.position..=extent.last_position {
            let origin = Origin { position, ..extent.txn.0.whole() };
            let Some(id) = program.script.step_at(origin) else { continue };
            let (step, session_use) = (program.script.step(id), uses[id.index()]);
            let variables = step
                .sql
                .variables
                .iter()
                .chain(step.condition.iter().flat_map(|sql| &sql.variables));
            let session = session_use.reads.then_some(Carrier::Session);
            let variables = variables.map(|used| Carrier::Variable(used.variable));
            for carrier in variables.chain(session).chain([Carrier::RecordedAnswer]) {
                last_set.get(&(origin.client, carrier)).map(|&setter| linked.union(setter, at));
            }
            if step.recorded.is_some() {
                last_set.insert((origin.client, Carrier::RecordedAnswer), at);
            }
            if succeeded(origin) {
                let variables =
                    step.captures.iter().map(|capture| Carrier::Variable(capture.variable));
                let session = session_use.sets.then_some(Carrier::Session);
                last_set
                    .extend(variables.chain(session).map(|carrier| ((origin.client, carrier), at)));
            }
        }
    }
    let mut units = BTreeMap::<usize, Vec<Extent>>::new();
    txns.iter()
        .enumerate()
        .for_each(|(at, extent)| units.entry(linked.find(at)).or_default().push(*extent));
    units.into_values().collect()
}

fn calls_procedure(program: &Program, origin: Origin) -> bool {
    let step = program.script.step_at(origin).map(|step| program.step(step).statement);
    step.is_some_and(|id| matches!(program.statement(id), Statement::Block(_)))
}

impl SessionUse {
    pub fn of(program: &Program, id: StatementId) -> SessionUse {
        let reads = |effect| {
            matches!(
                effect,
                Effect::CurrentValue(_)
                    | Effect::LastValue
                    | Effect::LastInsertId
                    | Effect::RowCount
                    | Effect::CustomSetting
                    | Effect::UserVariable(_)
            )
        };
        let sets = |effect| {
            matches!(
                effect,
                Effect::NextValue(_)
                    | Effect::SetValue(_)
                    | Effect::SetUserVariable
                    | Effect::SetCustomSetting
            )
        };
        let writes = may_write(program, id);
        SessionUse {
            reads: has_effect(program, id, reads),
            sets: writes || has_effect(program, id, sets),
        }
    }
}

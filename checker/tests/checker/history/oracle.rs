//! Random small histories, judged by the checker and by trying every order of commits.
//!
//! The oracle knows no graph. A history satisfies a model if the transactions that committed, and any
//! of those that may have, can be applied one after another so that each read is of a state that the
//! model lets it see.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use simdb_checker::history::{Evidence, Judgement, Model, Outcome, Validity, judge};
use simdb_models::symptom::{ExternalOrder, Phenomenon};

use super::read;

const CASES: u64 = 400;
const KEYS: usize = 3;

/// A register is a list of at most one element.
type State = [Vec<u32>; KEYS];

#[derive(Clone, Debug)]
enum Op {
    Read(usize, Vec<u32>),
    Write(usize, u32),
}

#[derive(Clone, Debug)]
struct Txn {
    process: usize,
    began: usize,
    ended: usize,
    outcome: Outcome,
    ops: Vec<Op>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Lists,
    /// With a last transaction that reads every list, so that the whole graph is known.
    ListsReadAtLast,
    Registers,
    /// Each write follows a read of its key, and every outcome is known, with the same effect.
    RegistersReadFirst,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sight {
    /// Each read sees any state that was committed.
    Committed,
    /// All see one such state, since which nobody has written what this transaction writes.
    Snapshot,
    Latest,
}

#[rustfmt::skip]
const MODELS: [(&str, Sight, Option<ExternalOrder>); 9] = [
    ("read-committed",                    Sight::Committed, None),
    ("strong-session-read-committed",     Sight::Committed, Some(ExternalOrder::Process)),
    ("strong-read-committed",             Sight::Committed, Some(ExternalOrder::RealTime)),
    ("snapshot-isolation",                Sight::Snapshot,  None),
    ("strong-session-snapshot-isolation", Sight::Snapshot,  Some(ExternalOrder::Process)),
    ("strong-snapshot-isolation",         Sight::Snapshot,  Some(ExternalOrder::RealTime)),
    ("serializable",                      Sight::Latest,    None),
    ("strong-session-serializable",       Sight::Latest,    Some(ExternalOrder::Process)),
    ("strict-serializable",               Sight::Latest,    Some(ExternalOrder::RealTime)),
];

struct Case {
    family: Family,
    txns: Vec<Txn>,
}

impl Case {
    fn random(family: Family, random: &mut Rng) -> Case {
        let (mut case, mut free_at, mut values) = (Case { family, txns: Vec::new() }, [0; 4], 1..);
        for number in 0..random.usize(2..=6) {
            let process = random.usize(..free_at.len());
            // The last digit keeps the times apart.
            let began = (free_at[process] / 10 + random.usize(1..4)) * 10 + number;
            free_at[process] = began + random.usize(1..5) * 10;
            let mut ops = Vec::new();
            for _ in 0..random.usize(1..=3) {
                let (key, writes) = (random.usize(..KEYS), random.u8(..5) < 2);
                if !writes || family == Family::RegistersReadFirst {
                    ops.push(Op::Read(key, Vec::new()));
                }
                ops.extend(values.next().filter(|_| writes).map(|value| Op::Write(key, value)));
            }
            let outcome = match random.u8(..10) {
                0 => Outcome::Fail,
                1 if family != Family::RegistersReadFirst => Outcome::Info,
                _ => Outcome::Ok,
            };
            case.txns.push(Txn { process, began, ended: free_at[process], outcome, ops });
        }
        case.run_carelessly(random);
        case
    }

    /// Fills in the reads, as a server would that is often stale and now and then simply wrong.
    fn run_carelessly(&mut self, random: &mut Rng) {
        let mut txns = std::mem::take(&mut self.txns);
        let jitter = random.usize(1..60);
        txns.sort_by_cached_key(|txn| txn.ended + random.usize(..jitter));
        let (mut states, mut ever) = (vec![State::default()], vec![State::default()]);
        for txn in &mut txns {
            let mut latest = states[states.len() - 1].clone();
            let mut view = states[states.len().saturating_sub(random.usize(1..4))].clone();
            for op in &mut txn.ops {
                match op {
                    Op::Read(key, found) => found.clone_from(&view[*key]),
                    Op::Write(key, value) => {
                        self.apply(&mut latest, *key, *value);
                        view[*key].clone_from(&latest[*key]);
                        ever.push(latest.clone());
                    }
                }
            }
            if txn.outcome == Outcome::Ok || txn.outcome == Outcome::Info && random.bool() {
                states.push(latest);
            }
        }
        for op in txns.iter_mut().flat_map(|txn| &mut txn.ops) {
            if let (Op::Read(key, found), 0) = (op, random.u8(..12)) {
                found.clone_from(&ever[random.usize(..ever.len())][*key]);
                if random.u8(..4) == 0 {
                    random.shuffle(found);
                }
            }
        }
        if self.family == Family::ListsReadAtLast {
            let last = states.pop().unwrap().into_iter().enumerate();
            let ops = last.map(|(key, found)| Op::Read(key, found)).collect();
            txns.push(Txn { process: 9, began: 1000, ended: 1001, outcome: Outcome::Ok, ops });
        }
        self.txns = txns;
    }

    fn has_lists(&self) -> bool {
        matches!(self.family, Family::Lists | Family::ListsReadAtLast)
    }

    fn apply(&self, state: &mut State, key: usize, value: u32) {
        if !self.has_lists() {
            state[key].clear();
        }
        state[key].push(value);
    }

    fn edn(&self) -> String {
        let spell = |op: &Op| match op {
            Op::Write(key, value) if self.has_lists() => format!("[:append {key} {value}]"),
            Op::Write(key, value) => format!("[:w {key} {value}]"),
            Op::Read(key, found) if self.has_lists() => format!("[:r {key} {found:?}]"),
            Op::Read(key, found) => {
                format!("[:r {key} {}]", found.first().map_or("nil".into(), u32::to_string))
            }
        };
        let mut lines = BTreeMap::new();
        for Txn { process, began, ended, outcome, ops } in &self.txns {
            let ops: String = ops.iter().map(spell).collect();
            for (time, kind) in [(began, "invoke"), (ended, outcome.name())] {
                lines
                    .insert(time, format!("{{:type :{kind} :process {process} :value [{ops}]}}\n"));
            }
        }
        lines.into_values().collect()
    }

    /// Whether the commits so far can be followed by the rest. `states[n]` is the state after `n`.
    fn can_finish(
        &self,
        (sight, order): (Sight, Option<ExternalOrder>),
        commits: &mut Vec<usize>,
        states: &mut Vec<State>,
    ) -> bool {
        let is_ok = |at: &usize| self.txns[*at].outcome == Outcome::Ok;
        let left: Vec<usize> = (0..self.txns.len()).filter(|at| !commits.contains(at)).collect();
        if !left.iter().any(is_ok) {
            return true;
        }
        left.iter().filter(|at| self.txns[**at].outcome != Outcome::Fail).any(|&next| {
            let txn = &self.txns[next];
            let precedes = |at: &usize| {
                let is_related = order == Some(ExternalOrder::RealTime)
                    || order.is_some() && self.txns[*at].process == txn.process;
                is_related && is_ok(at) && self.txns[*at].ended < txn.began
            };
            let oldest = commits.iter().rposition(precedes).map_or(0, |at| at + 1);
            let Some(after) = self.commit(txn, sight, states, oldest) else { return false };
            commits.push(next);
            states.push(after);
            let finishes =
                !left.iter().any(precedes) && self.can_finish((sight, order), commits, states);
            commits.pop();
            states.pop();
            finishes
        })
    }

    /// The state after the transaction, if it can commit now with a snapshot of `oldest` or later.
    fn commit(&self, txn: &Txn, sight: Sight, states: &[State], oldest: usize) -> Option<State> {
        let now = states.len() - 1;
        let snapshots = if sight == Sight::Snapshot { oldest..=now } else { now..=now };
        snapshots.into_iter().find_map(|snapshot| {
            let (mut after, mut written) = (states[now].clone(), [false; KEYS]);
            for op in &txn.ops {
                let is_possible = match op {
                    Op::Write(key, value) => {
                        self.apply(&mut after, *key, *value);
                        written[*key] = true;
                        states[snapshot][*key] == states[now][*key]
                    }
                    Op::Read(..) if txn.outcome != Outcome::Ok => true,
                    Op::Read(key, found) if written[*key] => *found == after[*key],
                    Op::Read(key, found) if sight == Sight::Committed => {
                        states.iter().any(|state| state[*key] == *found)
                    }
                    Op::Read(key, found) => *found == states[snapshot][*key],
                };
                is_possible.then_some(())?;
            }
            Some(after)
        })
    }
}

fn assert_cycles_are_simple(judgement: &Judgement) {
    for anomaly in &judgement.anomalies {
        let Evidence::Cycle(cycle) = &anomaly.evidence else { continue };
        let next = cycle.iter().cycle().skip(1);
        assert!(cycle.iter().zip(next).all(|(edge, next)| edge.to == next.from), "{anomaly:?}");
        let members: HashSet<_> = cycle.iter().map(|edge| edge.from).collect();
        assert!(members.len() == cycle.len() && cycle.len() > 1, "{anomaly:?}");
    }
}

/// No false alarm in any family, and nothing missed in those that reveal the whole graph.
fn compare(family: Family) {
    let is_revealed = matches!(family, Family::ListsReadAtLast | Family::RegistersReadFirst);
    let mut verdicts = HashSet::new();
    for seed in 0..CASES {
        let case = Case::random(family, &mut Rng::with_seed(seed));
        if case.txns.iter().all(|txn| txn.outcome != Outcome::Ok) {
            continue;
        }
        let judgement = judge(&read(&case.edn()).unwrap());
        assert_cycles_are_simple(&judgement);
        let is_internal =
            judgement.anomalies.iter().any(|own| own.kind.phenomenon == Phenomenon::Internal);
        for (name, sight, order) in MODELS {
            let holds = case.can_finish((sight, order), &mut vec![], &mut vec![State::default()]);
            let validity = judgement.validity(Model::parse(name).unwrap());
            // As for Elle, read committed asks nothing of a transaction's view of its own writes.
            let is_excused = !is_revealed || sight == Sight::Committed && is_internal;
            let is_right = match validity {
                Validity::Valid => holds || is_excused,
                Validity::Invalid => !holds,
                Validity::Unknown => false,
            };
            assert!(is_right, "seed {seed}: {validity:?} under {name}\n{}", case.edn());
            verdicts.insert((name, validity == Validity::Valid));
        }
    }
    assert_eq!(verdicts.len(), 2 * MODELS.len(), "each model should both hold and fail");
}

#[test]
fn lists_raise_no_false_alarm() {
    compare(Family::Lists);
}

#[test]
fn lists_that_are_read_at_last_are_judged_exactly() {
    compare(Family::ListsReadAtLast);
}

#[test]
fn registers_raise_no_false_alarm() {
    compare(Family::Registers);
}

#[test]
fn registers_that_are_read_before_each_write_are_judged_exactly() {
    compare(Family::RegistersReadFirst);
}

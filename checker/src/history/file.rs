//! Reads a history: pairs each invocation with its completion, and each value with its write.
//!
//! ```text
//! {:type :invoke, :process 3, :value [[:append 7 2] [:r 9 nil]]}
//! {:type :ok,     :process 3, :value [[:append 7 2] [:r 9 [1 4]]]}
//! ```
//! The order of the operations in the file is the order of real time, as it is for Jepsen.

use std::io::Read;

use foldhash::HashMap;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::sort;

use super::edn::{Form, Problem, Reader};
use super::groups::Groups;
use super::store::{
    Atom, History, Key, KeyId, MicroOp, Outcome, ProcessId, Txn, TxnId, Version, VersionId,
    Workload, Write, WriteId,
};

/// The most transactions, micro-operations and versions together. Up to here the graph's nodes and
/// edges can be numbered in 32 bits.
const MAX_ITEMS: usize = 200_000_000;

const MICRO_OPS: &str = "`:value` must be a vector of [:r key value], [:append key value] or \
                         [:w key value]; only list-append and rw-register histories can be checked";

/// Reads a history in EDN or JSON. A file that breaks the method's assumptions is refused.
pub fn read(name: &str, source: &mut dyn Read) -> Result<History, Diagnostic> {
    let history = Loader::new(name).load(Reader::new(source)).map_err(|problem| match problem {
        Problem::Unreadable(error) => {
            Diagnostic::environment(format!("cannot read {name}: {error}"))
        }
        Problem::At(line, problem) => Diagnostic::new(format!("{name}:{line}: {problem}")),
    })?;
    if history.ops.is_empty() {
        return Err(Diagnostic::new(format!("{name} has no transaction that reads or writes")));
    }
    let shows_something =
        |txn| history.txn(txn).outcome == Outcome::Ok && !history.ops(txn).is_empty();
    if !history.txn_ids().any(shows_something) {
        let message = format!("in {name} no transaction that reads or writes has committed");
        return Err(Diagnostic::new(message).with_help("without an `:ok`, any model would hold"));
    }
    Ok(history)
}

/// Whether a file that starts with these bytes is a history, and not a trace.
pub fn is_history(mut start: &[u8]) -> bool {
    let mut reader = Reader::new(&mut start);
    matches!(reader.next(), Ok(Some((form, _))) if Operation::of(form).is_ok())
}

/// The fields of one map of the file.
struct Operation<'t> {
    /// `None` for an invocation.
    outcome: Option<Outcome>,
    process: Option<Form<'t>>,
    index: Option<i64>,
    value: Option<Form<'t>>,
}

impl<'t> Operation<'t> {
    fn of(form: Form<'t>) -> Result<Operation<'t>, String> {
        let mut entries = form.entries().ok_or("expected an operation, such as {:type :ok, …}")?;
        let (mut kind, mut process, mut index, mut value) = (None, None, None, None);
        while let Some(key) = entries.next() {
            let entry = entries.next().ok_or("this operation has a key without a value")?;
            let field = match key.name() {
                Some(b"type") => &mut kind,
                Some(b"process") => &mut process,
                Some(b"index") => &mut index,
                Some(b"value") => &mut value,
                _ => continue,
            };
            if field.replace(entry).is_some() {
                return Err("this operation has a key twice".into());
            }
        }
        let outcome = match kind.and_then(Form::name) {
            Some(b"invoke") => None,
            Some(b"ok") => Some(Outcome::Ok),
            Some(b"fail") => Some(Outcome::Fail),
            Some(b"info") => Some(Outcome::Info),
            _ => return Err("an operation needs a `:type` of :invoke, :ok, :fail or :info".into()),
        };
        let [process, index, value] =
            [process, index, value].map(|field| field.filter(|form| !form.is_nil()));
        let index = index.map(|form| form.integer().ok_or("`:index` must be a whole number"));
        Ok(Operation { outcome, process, index: index.transpose()?, value })
    }
}

/// A micro-operation whose transaction has no number yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Read(VersionId),
    Unanswered(KeyId),
    Write(KeyId, Atom),
}

struct Loader {
    history: History,
    workload: Option<Workload>,
    words: HashMap<Box<[u8]>, u32>,
    keys: HashMap<Atom, KeyId>,
    processes: HashMap<Atom, ProcessId>,
    /// The transaction that each process has invoked and not completed.
    running: HashMap<Option<ProcessId>, (Txn, Vec<Step>)>,
    /// A sound list has one child at each version, so most are found without hashing.
    first_children: Vec<Option<VersionId>>,
    other_children: HashMap<(VersionId, Atom), VersionId>,
    last_index: Option<i64>,
}

impl Loader {
    fn new(name: &str) -> Loader {
        let history = History {
            name: name.to_owned(),
            workload: Workload::ListAppend,
            txns: Vec::new(),
            ops: Vec::new(),
            writes: Vec::new(),
            versions: Vec::new(),
            keys: Vec::new(),
            processes: Vec::new(),
            words: Vec::new(),
            lacks_invocations: false,
        };
        Loader {
            history,
            workload: None,
            words: HashMap::default(),
            keys: HashMap::default(),
            processes: HashMap::default(),
            running: HashMap::default(),
            first_children: Vec::new(),
            other_children: HashMap::default(),
            last_index: None,
        }
    }

    fn load(mut self, mut reader: Reader<'_>) -> Result<History, Problem> {
        let mut position = 0;
        while let Some((form, line)) = reader.next()? {
            let added = Operation::of(form).and_then(|op| self.add(&op, position, line));
            added.map_err(|problem| Problem::At(line, problem))?;
            position += 1;
        }
        let mut unfinished: Vec<_> = self.running.drain().map(|(_, invoked)| invoked).collect();
        sort::by_key(&mut unfinished, |(txn, _)| (txn.line, txn.index));
        unfinished.into_iter().for_each(|(txn, steps)| self.push(txn, &steps));
        self.history.workload = self.workload.unwrap_or(Workload::ListAppend);
        match_values_to_writes(self.history)
    }

    fn add(&mut self, op: &Operation<'_>, position: i64, line: usize) -> Result<(), String> {
        if op.process.and_then(Form::name) == Some(b"nemesis") {
            return Ok(());
        }
        if let (Some(index), Some(last)) = (op.index, self.last_index)
            && index < last
        {
            return Err(format!("index {index} follows {last}; sort the operations by `:index`"));
        }
        self.last_index = op.index.or(self.last_index);
        let History { txns, ops, versions, .. } = &self.history;
        if txns.len() + ops.len() + versions.len() > MAX_ITEMS {
            return Err(format!("a history may have {MAX_ITEMS} transactions, reads and writes"));
        }
        let mut txn = Txn {
            index: op.index.unwrap_or(position),
            line,
            process: op.process.map(|name| self.process(name)).transpose()?,
            outcome: op.outcome.unwrap_or(Outcome::Info),
            began_after: 0,
            ops_end: 0,
        };
        let steps = match (op.outcome, self.running.remove(&txn.process)) {
            (None, Some((earlier, _))) => {
                return Err(format!(
                    "this process is still running what line {} invoked",
                    earlier.line
                ));
            }
            (None, None) => {
                txn.began_after = self.history.txns.len() as u32;
                let steps = self.steps(op)?;
                self.running.insert(txn.process, (txn, steps));
                return Ok(());
            }
            (Some(outcome), None) => {
                self.history.lacks_invocations |=
                    outcome != Outcome::Fail && !self.history.txns.is_empty();
                self.steps(op)?
            }
            (Some(_), Some((invocation, asked))) => {
                txn.began_after = invocation.began_after;
                self.completed(op, asked, invocation.line)?
            }
        };
        self.push(txn, &steps);
        Ok(())
    }

    /// What a transaction did, given what its invocation asked for.
    fn completed(
        &mut self,
        op: &Operation<'_>,
        asked: Vec<Step>,
        line: usize,
    ) -> Result<Vec<Step>, String> {
        if op.outcome != Some(Outcome::Ok) && !asked.is_empty() {
            return Ok(asked);
        }
        let done = self.steps(op)?;
        let unanswered = done.iter().map(|&step| match step {
            Step::Read(version) => Step::Unanswered(self.history.version(version).key),
            other => other,
        });
        if !asked.is_empty() && !unanswered.eq(asked) {
            return Err(format!("these are not the reads and writes that line {line} invoked"));
        }
        Ok(done)
    }

    fn steps(&mut self, op: &Operation<'_>) -> Result<Vec<Step>, String> {
        let Some(value) = op.value else { return Ok(Vec::new()) };
        let is_answered = op.outcome == Some(Outcome::Ok);
        value.items().ok_or(MICRO_OPS)?.map(|form| self.step(form, is_answered)).collect()
    }

    fn step(&mut self, form: Form<'_>, is_answered: bool) -> Result<Step, String> {
        let mut parts = form.items().ok_or(MICRO_OPS)?;
        let [Some(verb), Some(key), Some(value), None] = std::array::from_fn(|_| parts.next())
        else {
            return Err(MICRO_OPS.into());
        };
        let key = self.key(key)?;
        let workload = match verb.name() {
            Some(b"r") if is_answered => return self.version(key, value).map(Step::Read),
            Some(b"r") => return Ok(Step::Unanswered(key)),
            Some(b"append") => Workload::ListAppend,
            Some(b"w") => Workload::RwRegister,
            Some(other) => {
                let start = String::from_utf8_lossy(&other[..other.len().min(20)]);
                return Err(format!("{start:?} is not r, append or w: {MICRO_OPS}"));
            }
            None => return Err(MICRO_OPS.into()),
        };
        self.expect(workload)?;
        if value.is_nil() {
            return Err("nil cannot be written, since it stands for a key's initial state".into());
        }
        Ok(Step::Write(key, self.atom(value)?))
    }

    fn expect(&mut self, workload: Workload) -> Result<(), String> {
        if *self.workload.get_or_insert(workload) != workload {
            return Err("this history has both lists and registers; it may have only one".into());
        }
        Ok(())
    }

    /// The version that a read returned.
    fn version(&mut self, key: KeyId, value: Form<'_>) -> Result<VersionId, String> {
        let initial = self.history.keys[key.index()].initial;
        if value.is_nil() {
            return Ok(initial);
        }
        let workload = value.items().map_or(Workload::RwRegister, |_| Workload::ListAppend);
        self.expect(workload)?;
        let mut extend =
            |version, element| self.atom(element).map(|atom| self.child(version, atom));
        match value.items() {
            Some(mut elements) => elements.try_fold(initial, extend),
            None => extend(initial, value),
        }
    }

    fn child(&mut self, parent: VersionId, value: Atom) -> VersionId {
        let fresh = VersionId::at(self.history.versions.len());
        let first = *self.first_children[parent.index()].get_or_insert(fresh);
        let child = match first == fresh || self.history.version(first).value == value {
            true => first,
            false => *self.other_children.entry((parent, value)).or_insert(fresh),
        };
        if child == fresh {
            self.add_version(self.history.version(parent).key, parent, value);
        }
        child
    }

    fn add_version(&mut self, key: KeyId, parent: VersionId, value: Atom) {
        self.history.versions.push(Version { key, parent, value, write: None });
        self.first_children.push(None);
    }

    fn atom(&mut self, form: Form<'_>) -> Result<Atom, String> {
        if let Some(number) = form.integer() {
            return Ok(Atom::Integer(number));
        }
        let word =
            form.spelling().ok_or("a key, a value or a process must be a number or a name")?;
        if !self.words.contains_key(word) {
            self.words.insert(word.into(), self.history.words.len() as u32);
            self.history.words.push(String::from_utf8_lossy(word).into_owned());
        }
        Ok(Atom::Word(self.words[word]))
    }

    fn key(&mut self, form: Form<'_>) -> Result<KeyId, String> {
        let (name, fresh) = (self.atom(form)?, KeyId::at(self.history.keys.len()));
        let key = *self.keys.entry(name).or_insert(fresh);
        if key == fresh {
            let initial = VersionId::at(self.history.versions.len());
            self.history.keys.push(Key { name, initial });
            self.add_version(key, initial, name);
        }
        Ok(key)
    }

    fn process(&mut self, form: Form<'_>) -> Result<ProcessId, String> {
        let (name, fresh) = (self.atom(form)?, ProcessId::at(self.history.processes.len()));
        let process = *self.processes.entry(name).or_insert(fresh);
        if process == fresh {
            self.history.processes.push(name);
        }
        Ok(process)
    }

    fn push(&mut self, txn: Txn, steps: &[Step]) {
        let id = TxnId::at(self.history.txns.len());
        for step in steps {
            let op = match *step {
                Step::Read(version) => MicroOp::Read(version),
                Step::Unanswered(key) => MicroOp::Unanswered(key),
                Step::Write(key, value) => {
                    // The value of a register is a version even if nobody reads it.
                    if self.workload == Some(Workload::RwRegister) {
                        self.child(self.history.keys[key.index()].initial, value);
                    }
                    let writes = &mut self.history.writes;
                    writes.push(Write { txn: id, key, value, previous: None, is_final: true });
                    MicroOp::Write(WriteId::at(writes.len() - 1))
                }
            };
            self.history.ops.push(op);
        }
        self.history.txns.push(Txn { ops_end: self.history.ops.len() as u32, ..txn });
    }
}

/// Fills in what `Write` and `Version` say about other writes. This is what the whole method rests on:
/// a value that is written only once names its writer.
fn match_values_to_writes(mut history: History) -> Result<History, Problem> {
    let keyed = history.write_ids().map(|id| (history.write(id).key.index(), id));
    let mut by_key = Groups::new(history.keys.len(), keyed);
    for key in 0..history.keys.len() {
        let writes = by_key.get_mut(key);
        for pair in writes.windows(2) {
            if history.writer(pair[0]) == history.writer(pair[1]) {
                history.writes[pair[0].index()].is_final = false;
                history.writes[pair[1].index()].previous = Some(pair[0]);
            }
        }
        let value = |id: &WriteId| history.write(*id).value;
        writes.sort_unstable_by_key(|id| (value(id), *id));
        if let Some(pair) = writes.windows(2).find(|pair| value(&pair[0]) == value(&pair[1])) {
            let [first, second] = [pair[0], pair[1]].map(|id| history.txn(history.writer(id)).line);
            let (value, key) = (history.written(pair[0]), history.key(MicroOp::Write(pair[0])));
            let mut problem = format!(
                "the value {value} is written twice to key {key}, here and at line {first}, so a read \
                 of it would not name its writer"
            );
            if history.txn(history.writer(pair[1])).outcome == Outcome::Info {
                problem += "; if the two are one transaction, they need the same `:process`";
            }
            return Err(Problem::At(second, problem));
        }
    }
    for id in history.version_ids() {
        let Version { key, value, .. } = *history.version(id);
        let writes = by_key.get(key.index());
        let found = writes.binary_search_by_key(&value, |write| history.write(*write).value);
        let write = found.ok().filter(|_| !history.is_initial(id)).map(|at| writes[at]);
        history.versions[id.index()].write = write;
    }
    Ok(history)
}

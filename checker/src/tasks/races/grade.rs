//! Why a run of two requests matters, told from its rows and edges.
//!
//! A client that has not diverged read just what it reads alone. So wherever the other changed something that
//! it read, it read first: an rw edge. The grade comes from what it then did about that stale read.

use std::collections::BTreeSet;

use itertools::Itertools;
use simdb_models::error::ErrorClass;
use simdb_models::history::RowHistory;
use simdb_models::id::{ClientId, ColumnId, Origin, StepId, TableId, TxnId};
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::script::{Recorded, Role};
use simdb_models::sort;
use simdb_models::sql::{
    Comparison, DataStatement, Expr, ExprKind, OnConflict, Select, Statement, Write, WriteAction,
};
use simdb_models::trace::StepTrace;
use simdb_models::value::{Row, Type, Value};

use super::staging::{Name, assignments, is_credential, is_relative, is_secret};
use super::survey::{Cause, Change, Reason};
use crate::anomaly::{Conflict, Dependency, EdgeKind, every_dependency};
use crate::schedule::Run;

/// A longer text is a document, and no state.
const LONGEST_STATE: usize = 32;

/// For each client, the columns that its request changed when it was recorded. On other rows it may seem to
/// change more, since it writes back the values that it read then.
pub type Changed<'a> = [&'a BTreeSet<(Name, String)>; 2];

/// The reasons of a run that has an anomaly, the gravest first. There is at least one.
pub fn of_anomaly(run: &Run, changed: Changed) -> Vec<Reason> {
    let program = run.simulation().program();
    let edges = every_dependency(program.server(), run.history());
    let (mut reasons, mut missed) = (Vec::new(), [None, None]);
    // For each client, the edges that put it before the other, each with whether it does no harm.
    let mut leading = [Vec::new(), Vec::new()];
    let mut overwrites = false;
    for edge in edges.iter().filter(|edge| edge.from.client() != edge.to.client()) {
        let Some(conflict) = &edge.conflict else { continue };
        let moves_row = edges.iter().any(|it| {
            it.kind == EdgeKind::PredicateReadWrite && it.conflict.as_ref() == Some(conflict)
        });
        let (read, known) =
            (StaleRead { run, program, conflict, moves_row, changed }, reasons.len());
        let client = read.client().index();
        // The check of a key is no read of the application's.
        if edge.kind.is_anti_dependency() && read.blocks().next().is_some() {
            let stale = |cause: Cause| {
                let columns = read.stale_columns().filter(|_| read.is_query() && read.gave_rows());
                columns.map(|id| read.reason(cause.clone(), Some((id, None)))).collect_vec()
            };
            match (read.later_write_of_row(), read.sequel(edge.from)) {
                (Some((write, last)), _) if read.is_query() => {
                    reasons.extend(read.overwritten(write, last))
                }
                _ if read.recomputed().is_some() => reasons.extend(read.recomputed()),
                (None, Some(Cause::Stale)) if moves_row => {
                    missed[client] = Some(read.reason(Cause::Stale, None))
                }
                (None, Some(cause)) if moves_row => reasons.push(read.reason(cause, None)),
                (None, Some(cause)) => reasons.extend(stale(cause)),
                _ => {}
            }
        }
        // On MySQL, a write of the same value makes no version, and so no edge.
        overwrites |= edge.kind == EdgeKind::WriteWrite || read.later_write_of_row().is_some();
        let is_benign = reasons.len() > known || read.is_benign(edge);
        leading[client].push((read.reason(Cause::Constants, None), is_benign));
    }
    match missed {
        [Some(one), Some(other)] => {
            reasons.push(Reason { cause: Cause::Searches { other_table: other.table }, ..one })
        }
        one_way => reasons.extend(one_way.into_iter().flatten()),
    }
    if reasons.iter().all(|reason| reason.cause == Cause::Constants) {
        // Constants are harmless only where one write replaces another, and nothing else is done twice. A cycle
        // needs an edge each way, so it does no harm if all those of one way do none.
        let is_harmless = overwrites
            && writes_only_constants(run)
            && leading.iter().any(|own| !own.is_empty() && own.iter().all(|it| it.1));
        let first = leading.into_iter().flatten().min_by_key(|(_, is_benign)| *is_benign);
        let nowhere =
            Reason { cause: Cause::Constants, client: 0, table: String::new(), column: None };
        let first = first.map_or(nowhere, |(reason, _)| reason);
        if reasons.is_empty() {
            let cause = if is_harmless { Cause::Constants } else { Cause::Unexplained };
            reasons.push(Reason { cause, ..first });
        } else if !is_harmless {
            reasons.iter_mut().for_each(|reason| reason.cause = Cause::Stale);
        }
    }
    sort::by_key(&mut reasons, |reason| reason.cause.clone());
    reasons
}

/// Whether no client inserts a row, or works out a value from what is stored.
fn writes_only_constants(run: &Run) -> bool {
    let program = run.simulation().program();
    let statements = program.steps.iter().flat_map(|step| program.reachable(step.statement));
    let writes = statements.filter_map(Statement::as_data).flat_map(DataStatement::writes);
    let is_computed = |write: &Write| {
        let is_stored = |kind: &ExprKind| match kind {
            ExprKind::Column(source, _) => {
                *source == write.target || matches!(write.action, WriteAction::Update { .. })
            }
            _ => matches!(kind, ExprKind::Subquery(..)),
        };
        assignments(write).iter().flat_map(|it| &it.value).any(|value| value.contains(is_stored))
    };
    run.history().rows().all(|row| row.row.origin.client == program.script.admin())
        && !writes.into_iter().any(is_computed)
}

/// The number that a text ends in, and what stands before it.
fn numbered(value: &Value) -> Option<(&str, u64)> {
    let Value::Text(text) = value else { return None };
    let stem = text.trim_end_matches(|it: char| it.is_ascii_digit());
    Some((stem, text[stem.len()..].parse().ok()?))
}

/// One client read a row or missed it, and the other then wrote it.
struct StaleRead<'a> {
    run: &'a Run,
    program: &'a Program,
    conflict: &'a Conflict,
    /// The write decides whether the search finds the row.
    moves_row: bool,
    changed: Changed<'a>,
}

impl<'a> StaleRead<'a> {
    fn client(&self) -> ClientId {
        self.conflict.statements.0.client
    }

    fn table(&self) -> &'a Table {
        self.program.schema.table(self.conflict.table)
    }

    /// The statement of a step, and all that it sets off.
    fn statements(&self, origin: Origin) -> impl Iterator<Item = &'a DataStatement> + use<'a> {
        let program = self.program;
        let step = program.script.step_at(origin).map(|step| program.step(step).statement);
        step.into_iter().flat_map(move |id| program.reachable(id)).filter_map(Statement::as_data)
    }

    /// The query blocks by which it searched the table.
    fn blocks(&self) -> impl Iterator<Item = &'a Select> + use<'a> {
        let table = self.conflict.table;
        let blocks = self.statements(self.conflict.statements.0).flat_map(DataStatement::blocks);
        blocks.filter(move |block| block.from.iter().any(|item| item.table() == Some(table)))
    }

    /// Whether the values went to the application or to a routine, and not only into the same write.
    fn is_query(&self) -> bool {
        let table = self.conflict.table;
        self.statements(self.conflict.statements.0).any(|data| {
            data.writes().all(|write| write.table != table)
                && data.blocks().flat_map(|it| &it.from).any(|it| it.table() == Some(table))
        })
    }

    fn names(&self, column: ColumnId, expressions: fn(&'a Select) -> Vec<&'a Expr>) -> bool {
        self.blocks().any(|block| {
            let sources = block.from.iter().filter(|it| it.table() == Some(self.conflict.table)).map(|it| it.source).collect_vec();
            let is_column = |kind: &ExprKind| matches!(kind, ExprKind::Column(source, own) if *own == column && sources.contains(source));
            expressions(block).into_iter().any(|expr| expr.contains(is_column))
        })
    }

    /// A join may pass a row that is then in no result.
    fn gave_rows(&self) -> bool {
        let step = self.program.script.step_at(self.conflict.statements.0);
        step.is_none_or(|step| {
            self.run.trace.steps[step.index()].rows.as_ref().is_none_or(|rows| !rows.is_empty())
        })
    }

    fn searched_by(&self, column: ColumnId) -> bool {
        self.moves_row && self.names(column, |block| block.filter.iter().collect())
    }

    /// Whether it searched by the column or asked for nothing else, and so did not just load it with its row.
    fn singles_out(&self, column: ColumnId) -> bool {
        let is_all = |block: &Select| matches!(&block.outputs[..], [only] if only.expr.as_column() == Some(column));
        self.searched_by(column) || self.blocks().any(is_all)
    }

    /// The columns that it read and the other changed. A time that is only renewed is none of them.
    fn stale_columns(&self) -> impl Iterator<Item = ColumnId> {
        let (table, other) = (self.table(), self.conflict.statements.1.client);
        let rows = self.conflict.before.as_ref().zip(self.conflict.after.as_ref());
        table.shown_columns().filter(move |&id| {
            let Some((before, after)) =
                rows.map(|(before, after)| (&before[id.index()], &after[id.index()]))
            else {
                return false;
            };
            let column = table.column(id);
            let is_renewed = self.is_renewed(id, [before, after]) && !self.singles_out(id);
            before != after
                && !is_renewed
                && self.names(id, Select::expressions)
                && self.changed[other.index()]
                    .contains(&(table.name.as_str().into(), column.name.clone()))
        })
    }

    /// Whether both are readings of a clock. A time that moves by whole days was worked out, as an expiry is.
    fn is_renewed(&self, id: ColumnId, values: [&Value; 2]) -> bool {
        const DATE: usize = "2000-01-01".len();
        const EARLIEST_EPOCH: f64 = 1e9;
        let column = self.table().column(id);
        let [Some(before), Some(after)] = values.map(|it| it.to_text(self.program.server())) else {
            return false;
        };
        let name = column.name.to_lowercase();
        let names_time = name == "at"
            || column.name.ends_with("At")
            || ["_at", "_ts", "time", "timestamp", "epoch"].iter().any(|end| name.ends_with(end));
        let is_epoch = |value: &Value| value.as_float().is_some_and(|it| it >= EARLIEST_EPOCH);
        match column.ty.has_date() {
            true => before.get(DATE..) != after.get(DATE..),
            false => names_time && values.into_iter().all(is_epoch),
        }
    }

    /// The rows that the reader wrote from its read on, each with the statement and the values.
    fn later_writes(&self) -> impl Iterator<Item = (&'a RowHistory, Origin)> {
        let (history, read) = (self.run.history(), self.conflict.statements.0);
        let versions = history
            .rows()
            .flat_map(|row| row.standing().map(move |(_, version)| (row, version.origin)));
        versions.filter(move |(_, origin)| {
            origin.client == read.client && origin.position >= read.position
        })
    }

    /// What the reader goes on to do that may rest on its read: it writes, or commits what `txn` wrote before.
    fn sequel(&self, txn: TxnId) -> Option<Cause> {
        let (script, read) = (&self.program.script, self.conflict.statements.0);
        let mut later = script.client(self.client()).steps.iter().skip(read.position.into());
        if later.any(|step| script.step(*step).role == Role::Write)
            || self.later_writes().next().is_some()
        {
            return Some(Cause::Stale);
        }
        let mut versions = self.run.history().rows().flat_map(RowHistory::standing);
        versions.any(|(_, version)| version.txn == txn).then_some(Cause::StaleCommit)
    }

    /// Whether an edge of any kind over this conflict leaves nothing that another order would not.
    fn is_benign(&self, edge: &Dependency) -> bool {
        let rows = self.conflict.before.as_ref().zip(self.conflict.after.as_ref());
        match edge.kind {
            EdgeKind::WriteWrite => rows.is_some_and(|(before, after)| {
                self.table().shown_columns().all(|id| {
                    let values = [&before[id.index()], &after[id.index()]];
                    values[0] == values[1] || self.is_renewed(id, values)
                })
            }),
            // A client that has not diverged read what it reads alone.
            kind if !kind.is_anti_dependency() => true,
            _ => {
                self.sequel(edge.from).is_none()
                    || self.stale_columns().next().is_none()
                    || self.is_query() && !self.gave_rows()
            }
        }
    }

    /// The reader's own write of the row, made over the other's change, and the row that it leaves. On MySQL an
    /// UPDATE that changes nothing makes no version, so this goes by the write's search.
    fn later_write_of_row(&self) -> Option<(Origin, Option<&'a Row>)> {
        let Conflict { table, row, statements: (read, change), .. } = self.conflict;
        let (history, versions) = (self.run.history(), self.run.history().row(*table, *row)?);
        let (changed_in, _) = versions.standing().find(|(_, version)| version.origin == *change)?;
        let own =
            history.txns().filter(|txn| txn.id.client() == read.client).flat_map(|txn| &txn.reads);
        let later = own.filter(|it| {
            it.table == *table && (it.origin.position, it.origin.part) > (read.position, read.part)
        });
        let writing = later.filter(|it| self.writes(it.origin).next().is_some());
        let found = writing.filter_map(|search| {
            let tested = search
                .tested
                .iter()
                .find(|it| it.row == *row && it.matched.is_some() && it.version >= changed_in)?;
            let made = versions
                .standing()
                .rfind(|(_, version)| version.origin.whole() == search.origin.whole());
            Some((search.origin, versions.values(made.map_or(tested.version, |(id, _)| id))))
        });
        // Of several, the one that sets a stale column tells the most.
        let sets_stale =
            |origin| self.stale_columns().any(|column| self.assignment(origin, column).is_some());
        found.min_by_key(|(origin, _)| !sets_stale(*origin))
    }

    fn writes(&self, origin: Origin) -> impl Iterator<Item = &'a Write> + use<'a> {
        let table = self.conflict.table;
        self.statements(origin)
            .flat_map(DataStatement::writes)
            .filter(move |write| write.table == table)
    }

    /// If the statement sets the column: whether it works out the new value from the old one.
    fn assignment(&self, origin: Origin, column: ColumnId) -> Option<bool> {
        self.writes(origin).find_map(|write| {
            if matches!(write.action, WriteAction::Insert { on_conflict: OnConflict::Replace, .. })
            {
                return Some(false);
            }
            Some(is_relative(write, assignments(write).iter().find(|it| it.column == column)?))
        })
    }

    /// A subquery reads from the statement's snapshot, even where the write has waited and takes the newer row.
    fn recomputed(&self) -> Option<Reason> {
        let Conflict { table, row, statements: (read, _), .. } = self.conflict;
        let versions = self.run.history().row(*table, *row)?;
        let (_, own) = versions.standing().rfind(|(_, it)| it.origin.whole() == read.whole())?;
        let is_from_subquery = |id: &ColumnId| {
            let set = self.writes(*read).flat_map(assignments).filter(|it| it.column == *id);
            let mut values = set.flat_map(|it| &it.value);
            values.any(|value| value.contains(|kind| matches!(kind, ExprKind::Subquery(..))))
                && self.assignment(*read, *id) == Some(false)
        };
        let id = self.stale_columns().find(is_from_subquery)?;
        let cause = if self.is_amount(id) { Cause::Overwritten } else { Cause::Stale };
        Some(self.reason(cause, Some((id, own.values.as_ref()))))
    }

    fn overwritten(&self, write: Origin, last: Option<&Row>) -> Vec<Reason> {
        let (Some(before), Some(after)) = (&self.conflict.before, &self.conflict.after) else {
            return vec![self.reason(Cause::Stale, None)];
        };
        let reason = |id: ColumnId| {
            let values = last.map(|last| [before, after, last].map(|row| &row[id.index()]));
            let cause = match (self.assignment(write, id), values) {
                (Some(true), Some(values)) => self.adjusted(id, values),
                (Some(false), Some(values)) => self.constant(id, values),
                _ => Cause::Stale,
            };
            self.reason(cause, Some((id, last)))
        };
        self.stale_columns().map(reason).collect()
    }

    /// A number that falls has zero for a bound, and one that rises may have another number of its row.
    fn adjusted(&self, column: ColumnId, values: [&Value; 3]) -> Cause {
        let numbers = values.map(|value| value.as_float().or(value.is_null().then_some(0.0)));
        let ([Some(read), Some(changed), Some(last)], Some(before), Some(after)) =
            (numbers, &self.conflict.before, &self.conflict.after)
        else {
            return Cause::StaleBeforeUpdate { has_bound: false };
        };
        if read > changed && changed >= 0.0 && last < 0.0 {
            return Cause::Overdrawn { bound: None };
        }
        let table = self.table();
        let can_bound = |id: &ColumnId| {
            self.is_amount(*id)
                && table.column(*id).ty == table.column(column).ty
                && before[id.index()] == after[id.index()]
                && self.names(*id, Select::expressions)
        };
        let bounds = table
            .shown_columns()
            .filter(can_bound)
            .filter_map(|id| Some((id, before[id.index()].as_float()?)));
        let bounds = bounds.filter(|(_, bound)| read < changed && changed <= *bound).collect_vec();
        // One request alone just reaches the bound, and the two pass it.
        let passed = bounds.iter().find(|(_, bound)| changed == *bound && changed < last);
        match passed.and_then(|(id, _)| {
            Some((
                table.column(*id).name.clone(),
                before[id.index()].to_text(self.program.server())?,
            ))
        }) {
            Some(bound) => Cause::Overdrawn { bound: Some(bound) },
            None => Cause::StaleBeforeUpdate { has_bound: last < changed || !bounds.is_empty() },
        }
    }

    /// Whether the column holds numbers that count or measure something, and not keys or truth values.
    fn is_amount(&self, id: ColumnId) -> bool {
        let table = self.table();
        let is_key = table.foreign_keys.iter().any(|key| key.columns.contains(&id))
            || table
                .primary_key()
                .is_some_and(|key| key.keys.iter().any(|it| it.expr.as_column() == Some(id)));
        matches!(
            table.column(id).ty,
            Type::Int { bits: 16.., .. } | Type::Decimal { .. } | Type::Float { .. }
        ) && !is_key
    }

    fn constant(&self, id: ColumnId, [read, changed, last]: [&Value; 3]) -> Cause {
        let is_state = |value: &Value| match value {
            Value::Text(text) => {
                text.len() <= LONGEST_STATE
                    && text.chars().all(|it| it.is_ascii_alphabetic() || "_- ".contains(it))
            }
            _ => true,
        };
        let is_long =
            |value: &Value| value.as_bytes().is_some_and(|bytes| bytes.len() > LONGEST_STATE);
        let is_document = matches!(self.table().column(id).ty, Type::Json { .. } | Type::Array(_))
            || is_long(read) && is_long(last) && !is_credential(&self.table().column(id).name)
            || matches!((read, last), (Value::Text(old), Value::Text(new))
                if !old.is_empty() && !is_state(last) && (new.starts_with(&**old) || new.ends_with(&**old)));
        let is_list = |value: &Value| matches!(value, Value::Text(text) if text.contains(','));
        let is_serial_number = numbered(read)
            .zip(numbered(last))
            .is_some_and(|(old, new)| old.0 == new.0 && old.1.checked_add(1) == Some(new.1));
        // MySQL's truth values are TINYINTs too.
        let ty = &self.table().column(id).ty;
        let is_small_count = matches!(ty, Type::Int { bits: 8, .. })
            && [read, last].iter().any(|it| it.as_float().is_some_and(|it| it > 1.0));
        let is_flag = read.is_null() || self.searched_by(id) || is_state(read) && is_state(last);
        // Several words may be a state, but are more often a name.
        let may_be_name =
            !self.searched_by(id) && matches!(read, Value::Text(text) if text.contains(' '));
        if last == read {
            Cause::WrittenBack
        } else if (self.is_amount(id) || is_small_count || is_serial_number) && !read.is_null() {
            Cause::Overwritten
        } else if ty.has_date() && !read.is_null() && !last.is_null() && !self.searched_by(id) {
            // One that it asked for by itself says when the effect was last had.
            let effect = self.effect().filter(|_| self.singles_out(id));
            effect.map_or(Cause::Stale, |it| Cause::FlagAndEffect {
                effect: self.program.schema.table(it).name.clone(),
            })
        } else if is_document || is_list(read) {
            Cause::Document
        } else if let Some(effect) = self.effect().filter(|_| is_flag) {
            let effect = self.program.schema.table(effect).name.clone();
            if may_be_name { Cause::Transition } else { Cause::FlagAndEffect { effect } }
        } else if is_flag && (last != changed || self.searched_by(id)) {
            Cause::Transition
        } else if matches!(ty, Type::Bool | Type::Int { bits: 8, .. }) && self.singles_out(id) {
            // It may be turned over, and not set.
            Cause::Stale
        } else if self.is_amount(id) {
            // A count that starts from NULL.
            Cause::Stale
        } else {
            Cause::Constants
        }
    }

    /// A table in which the reader goes on to do something that counts each time: an insert or a relative update.
    fn effect(&self) -> Option<TableId> {
        let counts = |(row, origin): &(&RowHistory, Origin)| {
            let writes = self
                .statements(*origin)
                .flat_map(DataStatement::writes)
                .filter(|it| it.table == row.table);
            row.row.origin.client == origin.client
                || writes
                    .into_iter()
                    .any(|write| assignments(write).iter().any(|it| is_relative(write, it)))
        };
        self.later_writes()
            .filter(counts)
            .min_by_key(|(_, origin)| origin.position)
            .map(|(row, _)| row.table)
    }

    fn reason(&self, cause: Cause, column: Option<(ColumnId, Option<&Row>)>) -> Reason {
        let change = |(id, last): (ColumnId, Option<&Row>)| {
            let name = self.table().column(id).name.clone();
            let text = |row: Option<&Row>| match is_secret(&name) {
                true => Some("…".to_owned()),
                false => row?[id.index()].to_text(self.program.server()),
            };
            let [read, changed, last] =
                [self.conflict.before.as_ref(), self.conflict.after.as_ref(), last].map(text);
            Change { name, read, changed, last }
        };
        Reason {
            cause,
            client: self.client().index(),
            table: self.table().name.clone(),
            column: column.map(change),
        }
    }
}

/// The deadlock of a run, if it has one.
pub fn of_deadlock(run: &Run) -> Option<Reason> {
    let (trace, script) = (&run.trace, run.simulation().script());
    let victim = trace.steps.iter().find(|step| {
        step.error.as_deref().is_some_and(|code| ErrorClass::of(code).is_deadlock())
    })?;
    let moment =
        trace.order.iter().position(|step| *step == victim.waited_until.unwrap_or(victim.step))?;
    let survivor = trace.order[..=moment]
        .iter()
        .map(|step| &trace.steps[step - 1])
        .rfind(|it| it.client != victim.client)?;
    let cause = Cause::Deadlock {
        other_table: table_of(run, survivor),
        steps: [victim.step, survivor.step],
    };
    Some(Reason {
        cause,
        client: script.steps[victim.step - 1].client.index(),
        table: table_of(run, victim),
        column: None,
    })
}

/// The reason for a client's divergence at this step, if a write failed there or found too few rows.
pub fn of_divergence(run: &Run, id: StepId) -> Option<Reason> {
    let (step, result) = (run.simulation().script().step(id), &run.trace.steps[id.index()]);
    let recorded = match step.recorded.as_ref()? {
        Recorded::Affected(count) => *count,
        Recorded::Rows(rows) if step.role == Role::Write => rows.len() as u64,
        _ => 0,
    };
    let cause = match &result.error {
        Some(code) => Cause::Fails(code.clone()),
        None if result.affected? < recorded => match committed_insert(run, step.client) {
            Some(effect) => Cause::ClaimsLate { effect },
            None if clears_the_way(run.simulation().program(), id) => Cause::ClearsNothing,
            None => Cause::FindsNoRow,
        },
        None => return None,
    };
    Some(Reason { cause, client: step.client.index(), table: table_of(run, result), column: None })
}

/// Whether further writes follow a DELETE, or an UPDATE by no key. Few programs look at the count of one of those.
fn clears_the_way(program: &Program, id: StepId) -> bool {
    let Some(data) = program.statement(program.step(id).statement).as_data() else { return false };
    let is_by_key = |write: &Write| {
        let is_fixed = |column: ColumnId| {
            data.blocks().flat_map(|block| &block.filter).any(|condition| {
                matches!(&condition.kind, ExprKind::Compare { op: Comparison::Equal, left, right, .. }
                    if [left, right].iter().any(|side| side.contains(|it| *it == ExprKind::Column(write.target, column))))
            })
        };
        let mut keys = program.schema.table(write.table).indexes.iter().filter(|it| it.unique);
        keys.any(|key| key.keys.iter().all(|it| it.expr.as_column().is_some_and(is_fixed)))
    };
    let clears = |write: &Write| match write.action {
        WriteAction::Delete { .. } => true,
        WriteAction::Update { .. } => !is_by_key(write),
        _ => false,
    };
    let script = &program.script;
    let steps = script.client(script.step(id).client).steps.iter();
    let mut later = steps.skip_while(|step| **step != id).skip(1);
    data.writes().any(clears) && later.any(|step| script.step(*step).role == Role::Write)
}

/// A table in which the client has inserted a row for good.
fn committed_insert(run: &Run, client: ClientId) -> Option<String> {
    let (history, program) = (run.history(), run.simulation().program());
    let mut own = history.rows().filter(|row| row.row.origin.client == client);
    let row =
        own.find(|row| row.standing().any(|(_, version)| history.is_committed(version.txn)))?;
    Some(program.schema.table(row.table).name.clone())
}

/// The table that a step writes, or else the first that it reads. A COMMIT has none.
fn table_of(run: &Run, step: &StepTrace) -> String {
    let program = run.simulation().program();
    let statements =
        program.reachable(program.steps[step.step - 1].statement).filter_map(Statement::as_data);
    let mut tables = statements.flat_map(DataStatement::table_locks);
    tables.next().map_or(String::new(), |(table, _)| program.schema.table(table).name.clone())
}

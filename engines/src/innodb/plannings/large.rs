//! Which tables can be large, where their other rows then lie, and whether a step could tell.
//!
//! No statement may match those rows. So a table that a step alters, or reads without a condition, is never
//! large, and `WHERE k > 5` alone puts them at the low end of an index on `k`.

use simdb_models::id::{SourceId, TableId};
use simdb_models::sql::{Comparison, Expr, ExprKind, Statement, WhenBusy};
use simdb_models::target::Level;

use super::outlook::{Outlook, is_open};
use crate::innodb::Innodb;
use crate::innodb::layout::{IndexLayout, Side};
use crate::innodb::planner::{Path, Role};
use crate::plan::{JoinStep, KeySearch};

#[derive(PartialEq)]
pub struct LargeTable {
    pub id: TableId,
    /// For each index, the end at which its other records lie.
    pub sides: Vec<Option<Side>>,
}

/// The conditions under which a step reads a table, as one of its FROM items.
type Filter<'m> = (SourceId, &'m [Expr]);

/// The tables that can be large, with their other records at this `side` wherever they can lie there.
pub fn possible(model: &Innodb, side: Side) -> Vec<LargeTable> {
    let is_changed = |id| {
        let steps =
            model.program.steps.iter().flat_map(|step| model.program.reachable(step.statement));
        steps.into_iter().any(|statement| {
            matches!(statement, Statement::SchemaChange(change) if change.table_actions().any(|(table, _)| table == id))
        })
    };
    let large = |id: TableId| {
        let accesses =
            model.catalogs().flat_map(Innodb::uses).flat_map(|step| step.plan.accesses(step.data));
        let own = accesses.filter(|(_, access)| access.table == id);
        let filters: Vec<Filter<'_>> =
            own.map(|(step, access)| filter(step, &access.path)).collect();
        let sides = model.layout.table(id).indexes.iter().map(|index| {
            [side, side.opposite()].into_iter().find(|side| can_lie(model, index, &filters, *side))
        });
        let is_possible =
            filters.iter().all(|(_, conditions)| !conditions.is_empty()) && !is_changed(id);
        is_possible.then(|| LargeTable { id, sides: sides.collect() })
    };
    model.schema().table_ids().filter_map(large).collect()
}

/// A semi-join that supplies the keys leaves out the other rows, whatever the table's own conditions.
fn filter<'m>(step: &'m JoinStep<Path>, path: &Path) -> Filter<'m> {
    let is_joined =
        path.searches.iter().any(KeySearch::has_subquery) && !step.afterwards.is_empty();
    (step.source, if is_joined { &step.afterwards } else { &step.filter })
}

fn can_lie(model: &Innodb, index: &IndexLayout, filters: &[Filter<'_>], side: Side) -> bool {
    let (first, counter) = (&index.parts[0], model.layout.table(index.table).auto_increment);
    let is_high = (side == Side::After) != first.descending;
    // A counter gives each new row a higher key than all the others have.
    let Some(key) = &first.expr else { return !is_high };
    let is_counted = counter.is_some_and(|(column, _)| first.column() == Some(column));
    let matches_them = |(source, conditions): &Filter<'_>| {
        let key = key.rebased(SourceId::ROW, *source);
        conditions.iter().all(|condition| holds_far_out(condition, &key, is_high))
    };
    let is_overtaken = is_counted && is_high && model.may_enter(index);
    !is_overtaken && !filters.iter().any(matches_them)
}

/// Whether the condition is true of every very high, or every very low, value of the key.
fn holds_far_out(condition: &Expr, key: &Expr, is_high: bool) -> bool {
    match &condition.kind {
        ExprKind::Compare { op, left, right, .. } => {
            let far = if is_high { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less };
            let holds = |op: Comparison, side: &Expr| side.kind == key.kind && op.accepts(far);
            holds(*op, left) || holds(op.mirrored(), right)
        }
        ExprKind::Or(sides) => sides.iter().any(|side| holds_far_out(side, key, is_high)),
        ExprKind::And(all) => all.iter().all(|one| holds_far_out(one, key, is_high)),
        ExprKind::Not(inner) => match &inner.kind {
            ExprKind::IsNull(value) | ExprKind::In { value, .. } => value.kind == key.kind,
            _ => false,
        },
        _ => false,
    }
}

/// Whether a wait or a victim could depend on the records that this large table has at this `side`.
pub fn is_noticed(model: &Innodb, outlook: &Outlook, table: TableId, side: Side) -> bool {
    let indexes = &model.layout.table(table).indexes;
    let in_index = |index: &IndexLayout| {
        let gets_records = model.may_enter(index);
        // The check for duplicates among marked entries locks the one after them.
        let checks_past_marks =
            index.unique && !index.clustered && gets_records && model.may_mark(index);
        (side == Side::After && checks_past_marks)
            || model.uses().any(|step| {
                let mut scans = outlook.locking_scans(&step).into_iter();
                scans.any(|scan| {
                    scan.index == index.page && feels(scan, index, step.level, gets_records)
                })
            })
    };
    model.is_contended(table)
        && indexes.iter().filter(|index| index.padding == Some(side)).any(in_index)
}

/// Whether the scan can wait at the padding, or lock it in a way that shows.
fn feels(scan: &Path, index: &IndexLayout, level: Level, gets_records: bool) -> bool {
    let skips = matches!(scan.role, Role::Asked(_, WhenBusy::SkipLocked));
    let locks_gaps = level >= Level::RepeatableRead;
    if skips && !(locks_gaps && gets_records) {
        return false;
    }
    if index.padding == Some(Side::Before) {
        let starts_there = scan.searches.iter().any(|search| is_open(index, search, Side::Before));
        return starts_there || scan.backward || !scan.ends.is_empty();
    }
    // A lock on the last gap is of another kind than one on the supremum, so it can need another struct.
    !scan.is_equality() || (locks_gaps && (gets_records || !scan.is_lookup(index)))
}

//! Which paths a server may take during a run, worked out from the rows that the setup left.
//!
//! The steps change the counts that costs go by, but only within bounds. Each choice is made here at
//! every corner of those bounds. Two servers that agree at all of them count as one.

use simdb_models::id::{StatementId, TableId};
use simdb_models::sql::{Expr, ExprKind, FromItem, InsertRows, Write, WriteAction};

use crate::assumption::AssumedPath;
use crate::exec::evaluate_row;
use crate::innodb::Innodb;
use crate::innodb::layout::{IndexLayout, Side};
use crate::innodb::planner::{Count, Offer, OpenChoice, PADDING_ROWS, Path, RivalId, Size};
use crate::innodb::state::State;
use crate::innodb::usage::Use;
use crate::plan::{KeySearch, KeyTerm};

/// With more indexes to choose from than this, the later ones share their corners with the earlier.
const MOST_INDEXES: usize = 6;

#[derive(Clone, PartialEq)]
pub struct Outlook {
    /// What the rules give, for the steps whose paths can be noticed.
    paths: Vec<AssumedPath>,
    /// For each of their scans, how many keys it searches by.
    depths: Vec<(StatementId, TableId, usize)>,
    /// Those steps of them in which a subquery may stop at its first match.
    probing: Vec<StatementId>,
    /// The choices that do not always go as the rules say.
    choices: Vec<Choices>,
    /// The same for each catalog that DDL leads to.
    later: Vec<Outlook>,
}

/// How one open choice goes.
#[derive(Clone, PartialEq)]
struct Choices {
    statement: StatementId,
    position: u16,
    table: TableId,
    /// The position of the chosen path, at each corner.
    chosen: Vec<usize>,
}

impl Outlook {
    pub fn of(model: &Innodb, start: &State) -> Outlook {
        let contended: Vec<bool> =
            model.schema().table_ids().map(|id| model.is_contended(id)).collect();
        let table_of = |path: &Path| model.layout.index(path.index).table;
        let (mut paths, mut depths, mut choices) = (Vec::new(), Vec::new(), Vec::new());
        let mut probing = Vec::new();
        for step in model.uses() {
            // Where nobody else locks, a path shows only in which rows a LIMIT lets through.
            let has_limit = step.data.blocks().any(|block| block.limit.is_some());
            let shows = |path: &Path| has_limit || contended[table_of(path).index()];
            if has_limit || step.locking_paths().any(shows) {
                paths.extend(step.plan.assumed_paths(&model.layout, step.statement, step.data));
                let own = step.plan.paths.iter();
                depths.extend(own.map(|path| (step.statement, table_of(path), depth(path))));
                probing.extend((!step.plan.probes.is_empty()).then_some(step.statement));
            }
            for (position, choice) in (0..).zip(&step.plan.choices) {
                let usual = &choice.paths[0];
                let locks = step.may_lock(usual.role) && shows(usual);
                let differs = |path: &Path| locks || path.orders_inserts;
                if choice.paths[1..].iter().any(differs) {
                    let (table, mut chosen) = (table_of(usual), at_corners(model, start, choice));
                    chosen
                        .iter_mut()
                        .filter(|at| !differs(&choice.paths[**at]))
                        .for_each(|at| *at = 0);
                    choices.push(Choices { statement: step.statement, position, table, chosen });
                }
            }
        }
        choices.retain(|choice| choice.chosen.iter().any(|at| *at > 0));
        let later = model.later.iter().map(|later| Outlook::of(later, start)).collect();
        Outlook { paths, depths, probing, choices, later }
    }

    /// The rivals that may be chosen.
    pub fn rivals(&self) -> impl Iterator<Item = (StatementId, RivalId)> {
        self.choices.iter().flat_map(|choice| {
            let most = choice.chosen.iter().copied().max().unwrap_or(0);
            let taken = (1..=most).filter(|at| choice.chosen.contains(at));
            taken.map(|at| (choice.statement, RivalId(choice.position, at as u16 - 1)))
        })
    }

    /// The step's scans that lock, under its plan and under the rivals that may be chosen.
    pub fn locking_scans<'m>(&self, step: &Use<'m>) -> Vec<&'m Path> {
        let rivals = self.rivals().filter(|(statement, _)| *statement == step.statement);
        let plans = [step.plan].into_iter().chain(rivals.map(|(_, id)| step.plan.rival(id)));
        let scans = plans.flat_map(|plan| &plan.paths).flat_map(Path::scans);
        scans.filter(|scan| step.may_lock(scan.role)).collect()
    }

    /// The tables for which costs choose differently in the two.
    pub fn tables_unlike(&self, other: &Outlook) -> Vec<TableId> {
        let mut tables = Vec::new();
        for (one, other) in [(self, other), (other, self)] {
            let unlike = one.choices.iter().filter(|choice| !other.choices.contains(choice));
            tables.extend(unlike.map(|choice| choice.table));
            let unlike = one.paths.iter().filter(|path| !other.paths.contains(path));
            tables.extend(unlike.map(|path| path.table));
            let unlike = one.depths.iter().filter(|depth| !other.depths.contains(depth));
            tables.extend(unlike.map(|(_, table, _)| *table));
        }
        tables.extend(
            self.later.iter().zip(&other.later).flat_map(|(one, other)| one.tables_unlike(other)),
        );
        simdb_models::sort::ascending(&mut tables);
        tables.dedup();
        tables
    }
}

fn depth(path: &Path) -> usize {
    let keys = |search: &KeySearch| search.equal.len() + usize::from(search.has_range());
    path.searches.iter().map(keys).sum()
}

fn at_corners(model: &Innodb, start: &State, choice: &OpenChoice) -> Vec<usize> {
    let clustered = model.layout.clustered(model.layout.index(choice.paths[0].index).table);
    let size = model.size(start, clustered.table);
    let most = size.rows + inserted_rows(model, start, clustered.table);
    let deletes = |write: &Write| {
        write.table == clustered.table && matches!(write.action, WriteAction::Delete { .. })
    };
    let fewest = size.rows.saturating_sub(written_rows(model, start, deletes)).max(1);
    let bounds_of =
        |path: &Path| path.scans().iter().map(|scan| bounds(model, start, scan)).collect();
    let bounds: Vec<Vec<[Count; 2]>> = choice.paths.iter().map(bounds_of).collect();
    let all = &model.layout.table(clustered.table).indexes;
    let indexes = all.len().min(MOST_INDEXES);
    let choose = |corner: usize| {
        let end = |scan: &Path| {
            let position = all.iter().position(|index| index.page == scan.index).unwrap_or(0);
            corner >> (1 + position % indexes) & 1
        };
        let offers: Vec<_> = (choice.paths.iter().zip(&bounds))
            .map(|(path, bounds)| {
                let counts = path.scans().iter().zip(bounds).map(|(scan, ends)| ends[end(scan)]);
                Offer { path, counts: counts.collect() }
            })
            .collect();
        let rows = if corner & 1 == 0 { fewest } else { most };
        model.flavor.costs.choose(&offers, Size { rows, ..size }, model.costing)
    };
    (0..2 << indexes).map(choose).collect()
}

/// The least and the most that a dive into the scan's ranges can count.
fn bounds(model: &Innodb, start: &State, scan: &Path) -> [Count; 2] {
    let index = model.layout.index(scan.index);
    let is_open = |kind: &ExprKind| matches!(kind, ExprKind::Variable(_) | ExprKind::Clock(_));
    let known = |expr: &Expr| {
        (!expr.contains(is_open)).then(|| evaluate_row(model.server(), expr, &[], &[]).ok())?
    };
    let moves = |write: &Write| write.table == index.table && model.moves_in(write, index);
    let growth = inserted_rows(model, start, index.table) + written_rows(model, start, moves);
    let is_unique = |search: &KeySearch| index.unique && search.equal.len() == index.declared;
    let (ranges, least, most) = match model.dive(start, scan, &known) {
        Some(Count { ranges, rows }) if model.may_mark(index) && rows < PADDING_ROWS => {
            (ranges, ranges, rows)
        }
        Some(Count { ranges, rows }) => (ranges, rows, rows),
        None => {
            let ranges = scan.searches.iter().map(range_count).sum();
            let padding = if scan.searches.iter().any(|search| covers_padding(index, search)) {
                PADDING_ROWS
            } else {
                0
            };
            let all = start.records(index).all(index).count();
            (ranges, ranges + padding, all.max(ranges) + padding)
        }
    };
    let most = if scan.searches.iter().all(is_unique) { ranges } else { most + growth };
    [least, most].map(|rows| Count { ranges, rows })
}

fn range_count(search: &KeySearch) -> usize {
    let values = |term: &KeyTerm| if let KeyTerm::Several(all) = term { all.len() } else { 1 };
    search.equal.iter().map(values).product()
}

/// Whether the search has no bound at this end of the index.
pub fn is_open(index: &IndexLayout, search: &KeySearch, side: Side) -> bool {
    let is_upper = (side == Side::After) != index.parts[0].descending;
    search.equal.is_empty() && if is_upper { &search.upper } else { &search.lower }.is_empty()
}

fn covers_padding(index: &IndexLayout, search: &KeySearch) -> bool {
    index.padding.is_some_and(|side| is_open(index, search, side))
}

/// The most rows that the steps insert into the table.
pub fn inserted_rows(model: &Innodb, start: &State, table: TableId) -> usize {
    let inserts =
        |write: &Write| write.table == table && matches!(write.action, WriteAction::Insert { .. });
    written_rows(model, start, inserts)
}

/// About the most rows that the writes which pass the test can write between them.
fn written_rows(model: &Innodb, start: &State, test: impl Fn(&Write) -> bool) -> usize {
    let rows_in = |table| {
        let index = model.layout.clustered(table);
        start.records(index).all(index).count().max(1)
    };
    let rows = |step: Use<'_>| {
        let write = step.data.writes().find(|write| test(write))?;
        if let WriteAction::Insert { rows: InsertRows::Values(rows), .. } = &write.action {
            return Some(rows.len());
        }
        let block = write.rows()?;
        let is_lookup = |path: &Path| path.is_lookup(model.layout.index(path.index));
        let tables = block.from.iter().filter_map(FromItem::table);
        Some(if step.plan.paths.iter().all(is_lookup) {
            1
        } else {
            tables.map(rows_in).max().unwrap_or(1)
        })
    };
    model.uses().filter_map(rows).sum()
}

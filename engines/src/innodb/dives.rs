//! Index dives: the counts by which a starting statement chooses among its plans.

use simdb_models::id::{SourceId, TableId};
use simdb_models::protocol::Readings;
use simdb_models::sql::Expr;
use simdb_models::value::Value;

use super::Innodb;
use super::layout::Page;
use super::planner::{
    Count, Offer, OpenChoice, PADDING_ROWS, Path, RivalId, Role, Size, StatementPlan,
};
use super::scan::IndexRange;
use super::state::State;
use crate::exec::evaluate_at;

/// Gives the value of an expression that reads no row, if it is known.
pub type Known<'k> = &'k dyn Fn(&Expr) -> Option<Value>;

impl Innodb {
    /// The rival that the statement runs in place of its plan, if costs prefer one. The path of a plain
    /// read decides no lock, so it is left to the rules, unless it orders the rows of an INSERT. It also
    /// gives the indexes whose records it has counted.
    pub(super) fn rival_for(
        &self,
        state: &State,
        given: (&[Value], Readings),
        plan: &StatementPlan,
        takes_locks: &dyn Fn(SourceId, Role) -> bool,
    ) -> (Option<RivalId>, Vec<Page>) {
        let mut dived = Vec::new();
        let known = |expr: &Expr| evaluate_at(self.server(), expr, &[], given).ok();
        let rival = |(at, choice): (u16, &OpenChoice)| {
            let locks = takes_locks(choice.source, choice.paths[0].role);
            let shows = |path: &Path| locks || path.orders_inserts;
            choice.paths[1..].iter().find(|path| shows(path))?;
            dived.extend(choice.paths.iter().flat_map(Path::scans).map(|scan| scan.index));
            let offers = choice.paths.iter().map(|path| {
                let counts = path.scans().iter().map(|scan| self.dive(state, scan, &known));
                Some(Offer { path, counts: counts.collect::<Option<_>>()? })
            });
            let offers: Vec<_> = offers.collect::<Option<_>>()?;
            let size = self.size(state, self.layout.index(choice.paths[0].index).table);
            let chosen = self.flavor.costs.choose(&offers, size, self.costing);
            shows(&choice.paths[chosen]).then_some(RivalId(at, chosen.checked_sub(1)? as u16))
        };
        ((0..).zip(&plan.choices).find_map(rival), dived)
    }

    /// Counts the records in the ranges of one scan, marked ones too. `None` if a value is not known.
    pub(super) fn dive(&self, state: &State, scan: &Path, known: Known<'_>) -> Option<Count> {
        let index = self.layout.index(scan.index);
        let ranges = scan.searches.iter().map(|search| search.known_ranges(known));
        let ranges = scan.index_ranges(index, ranges.collect::<Option<Vec<_>>>()?.concat());
        let is_large = self.layout.table(index.table).is_large;
        let rows = |range: &IndexRange| {
            let records = state.records(index).from(index, &range.start);
            let own = records.take_while(|record| index.is_below(&record.key, &range.end)).count();
            let has_padding = index.padding.is_some_and(|side| range.is_open(side));
            match range.is_unique(index) {
                true => 1,
                false if has_padding || (is_large && scan.reads_everything()) => own + PADDING_ROWS,
                false => own.max(1),
            }
        };
        Some(Count { ranges: ranges.len(), rows: ranges.iter().map(rows).sum() })
    }

    /// InnoDB counts a row as it is inserted or deleted, whether or not that commits.
    pub(super) fn size(&self, state: &State, table: TableId) -> Size {
        let (index, is_large) = (self.layout.clustered(table), self.layout.table(table).is_large);
        let own = state.records(index).all(index).filter(|row| !row.delete_marked).count();
        Size { rows: own.max(1) + if is_large { PADDING_ROWS } else { 0 }, is_large }
    }
}

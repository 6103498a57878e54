//! The servers that a search tries besides the new and idle one.
//!
//! | server | what differs |
//! | --- | --- |
//! | analyzed | Costs choose each path, from the rows that are there. |
//! | close costs | The runner-up wins, among paths and among orders of a join. |
//! | large | Costs choose again, and scans meet the table's other rows: once above, once below. |
//!
//! Stale statistics give the first of these, since the counts that decide are not statistics. Each server
//! costs a whole search, so `outlook` leaves out those that would choose as another does, and `large`
//! the tables whose size nobody could notice.

mod large;
mod outlook;

use simdb_models::condition::{Need, Statistics};
use simdb_models::id::TableId;

use self::large::LargeTable;
use self::outlook::Outlook;
use super::Innodb;
use super::layout::Side;
use super::planner::{Costing, Planning};
use super::state::State;

impl Innodb {
    pub(super) fn other_servers(
        &self,
        start: &State,
        kinds: &[Statistics],
    ) -> Vec<Option<(Innodb, Vec<Need>)>> {
        let fresh = Outlook::of(self, start);
        let small =
            [Statistics::Analyzed, Statistics::Stale].into_iter().find(|k| kinds.contains(k));
        let (mut servers, mut outlooks) = (Vec::new(), Vec::new());
        if kinds.contains(&Statistics::Fresh) {
            servers.push(None);
            outlooks.push(fresh.clone());
        }
        // Where costs already decide the fresh plans, the path of the rules is one more runner-up.
        let by_rule = (self.costing != Costing::ByRule).then_some(Costing::ByRule);
        for costing in [Costing::Cheapest, Costing::RunnerUp].into_iter().chain(by_rule) {
            let Some(statistics) = small else { break };
            let (model, outlook) = self.variant(start, costing, &[]);
            if !outlooks.contains(&outlook) {
                let needs = match costing {
                    Costing::Cheapest => self.needs(outlook.tables_unlike(&fresh), statistics),
                    Costing::RunnerUp | Costing::ByRule => vec![Need::CloseCosts],
                };
                servers.push(Some((model, needs)));
                outlooks.push(outlook);
            }
        }
        let mut paddings = Vec::new();
        for side in
            [Side::After, Side::Before].into_iter().filter(|_| kinds.contains(&Statistics::Large))
        {
            let mut tables = large::possible(self, side);
            let (model, outlook) = self.variant(start, Costing::Cheapest, &tables);
            let replanned =
                outlooks.iter().map(|known| outlook.tables_unlike(known)).min_by_key(Vec::len);
            let replanned = replanned.unwrap_or_else(|| outlook.tables_unlike(&fresh));
            let is_noticed =
                |table: &LargeTable| large::is_noticed(&model, &outlook, table.id, side);
            tables.retain(|table| replanned.contains(&table.id) || is_noticed(table));
            if (tables.is_empty() && !servers.is_empty()) || paddings.contains(&tables) {
                continue;
            }
            let (model, outlook) = self.variant(start, Costing::Cheapest, &tables);
            let needs =
                self.needs(tables.iter().map(|table| table.id).collect(), Statistics::Large);
            servers.push(Some((model, needs)));
            outlooks.push(outlook);
            paddings.push(tables);
        }
        servers
    }

    fn variant(&self, start: &State, costing: Costing, large: &[LargeTable]) -> (Innodb, Outlook) {
        let mut layouts: Vec<_> = self.catalogs().map(|model| model.layout.clone()).collect();
        let (first, later) = layouts.split_at_mut(1);
        large.iter().for_each(|table| first[0].make_large(table.id, &table.sides));
        later.iter_mut().for_each(|layout| layout.copy_sizes(&first[0]));
        let rows =
            |table| self.size(start, table).rows + outlook::inserted_rows(self, start, table);
        let planning = Planning {
            costing,
            table_rows: self.schema().table_ids().map(rows).collect(),
            searches_null_tests: costing != Costing::ByRule,
        };
        let mut model = Innodb::planned(&self.program, self.level, layouts, &planning);
        let outlook = Outlook::of(&model, start);
        model.likely_rivals = outlook.rivals().collect();
        (model, outlook)
    }

    fn needs(&self, tables: Vec<TableId>, statistics: Statistics) -> Vec<Need> {
        let name = |table| self.schema().table(table).name.clone();
        tables
            .into_iter()
            .map(|table| Need::Statistics { table: name(table), statistics })
            .collect()
    }
}

//! The sets of plans that a server may choose for one program.
//!
//! A file does not say how old or how large its tables are, and the planner goes by that. So the
//! program is planned for tables of each [`Age`]. Tables are given the same age, except where one
//! statement reads several: a mix can then change the order of a join. A set of plans is kept only if
//! the program can tell it from those before it. One that lets the order of a hash table be noticed is
//! offered once for each [`HashOrder`].

use std::collections::BTreeMap;

use simdb_models::condition::{Need, Statistics};
use simdb_models::event::Events;
use simdb_models::id::{Origin, TableId};
use simdb_models::protocol::{Command, Request};
use simdb_models::value::Row;

use super::Postgres;
use super::planner::TableStatistics;
use super::reduce::{Conduct, Queries, failures_have_no_sequel};
use super::state::State;
use crate::exec::HashOrder;
use crate::mechanism::{Granularity, Mechanism, Pace};

/// What the planner was last told about a table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    /// What the setup tells it on a server without autovacuum.
    AsSetUp,
    /// With autovacuum, an index that the setup builds on its rows counts them.
    Indexed,
    Analyzed,
    HadOneRow,
    HadNoRows,
    Large,
}

impl Age {
    const ALL: [Age; 6] =
        [Age::AsSetUp, Age::Indexed, Age::Analyzed, Age::HadOneRow, Age::HadNoRows, Age::Large];

    fn kind(self) -> Statistics {
        match self {
            Age::AsSetUp => Statistics::Fresh,
            Age::Indexed | Age::Analyzed => Statistics::Analyzed,
            Age::HadOneRow | Age::HadNoRows => Statistics::Stale,
            Age::Large => Statistics::Large,
        }
    }
}

/// One set of plans.
struct Planning {
    /// By `TableId`.
    ages: Vec<Age>,
    /// Of each query.
    conduct: Vec<Conduct>,
}

struct Survey<'s> {
    server: &'s Postgres,
    queries: Queries<'s>,
    /// By `TableId`, and then by `Age`.
    statistics: Vec<[TableStatistics; 6]>,
    /// By the query's position, and the ages of its own tables.
    known: BTreeMap<(usize, Vec<Age>), Conduct>,
}

/// See [`Mechanism::plannings`].
pub fn plannings(
    server: &Postgres,
    start: &State,
    kinds: &[Statistics],
) -> Vec<Option<(Postgres, Vec<Need>)>> {
    let mut survey = Survey::new(server, start);
    let tries_fresh = kinds.contains(&Statistics::Fresh);
    let ages: Vec<Age> = Age::ALL.into_iter().filter(|age| kinds.contains(&age.kind())).collect();
    let baseline = (tries_fresh && failures_have_no_sequel(server))
        .then(|| survey.plan(vec![Age::AsSetUp; survey.statistics.len()]));
    let mut found = Vec::new();
    for planning in survey.distinct(&ages) {
        let planning = if tries_fresh { survey.least_demanding(planning) } else { planning };
        found.extend(survey.servers_for(&planning, &[], baseline.as_ref()));
    }
    if kinds.contains(&Statistics::Large) {
        let large = survey.plan(vec![Age::Large; survey.statistics.len()]);
        let schema = &server.program.schema;
        let fills_up = |&table: &TableId| {
            schema.table(table).fill_factor.is_none_or(|percent| percent == 100)
                && survey.queries.update_in_place(table)
                && large.conduct.iter().any(|conduct| conduct.notices_entries(table))
        };
        let full: Vec<TableId> = schema.table_ids().filter(fills_up).collect();
        if !full.is_empty() {
            let large = if tries_fresh { survey.least_demanding(large) } else { large };
            found.extend(survey.servers_for(&large, &full, baseline.as_ref()));
        }
    }
    found
}

impl<'s> Survey<'s> {
    fn new(server: &'s Postgres, start: &State) -> Survey<'s> {
        let schema = &server.program.schema;
        let at_each_age = |id: TableId| {
            let (table, rows) = (schema.table(id), server.committed_rows(start, id));
            let counted = |then| TableStatistics::counted(table, then, rows.len());
            let is_indexed = table.indexed_after > table.analyzed_after && !rows.is_empty();
            Age::ALL.map(|age| match age {
                Age::Indexed if is_indexed => counted(rows.len()),
                Age::AsSetUp | Age::Indexed => server.statistics[id.index()].clone(),
                Age::Analyzed => counted(rows.len()).analyzed(&rows),
                Age::HadOneRow => counted(1),
                Age::HadNoRows => counted(0),
                Age::Large => TableStatistics::large(table, &rows),
            })
        };
        let statistics = schema.table_ids().map(at_each_age).collect();
        Survey { server, queries: Queries::of(server), statistics, known: BTreeMap::new() }
    }

    /// One planning for each conduct that tables of one of these ages give, and then a mix for each
    /// conduct of a query that only a mix gives.
    fn distinct(&mut self, ages: &[Age]) -> Vec<Planning> {
        let tables = self.statistics.len();
        let mut kept: Vec<Planning> = Vec::new();
        // `Indexed` leaves the other tables fresh, so it is of no use where they may not be.
        for &age in ages.iter().filter(|&&age| age != Age::Indexed || ages[0] == Age::AsSetUp) {
            let planning = self.plan(vec![age; tables]);
            if kept.iter().all(|known| known.conduct != planning.conduct) {
                kept.push(planning);
            }
        }
        let ages: Vec<Age> = ages.iter().copied().filter(|&age| age != Age::Indexed).collect();
        let scanned: Vec<Vec<TableId>> = self.queries.tables().map(<[_]>::to_vec).collect();
        for (query, joined) in scanned.iter().enumerate().filter(|(_, joined)| joined.len() > 1) {
            for (&usual, &other) in ages.iter().flat_map(|a| ages.iter().map(move |b| (a, b))) {
                for odd in joined {
                    let mut mix = vec![usual; tables];
                    mix[odd.index()] = other;
                    let conduct = self.conduct(query, &mix);
                    if kept.iter().all(|known| known.conduct[query] != conduct) {
                        kept.push(self.plan(mix));
                    }
                }
            }
        }
        kept
    }

    /// Leaves as the setup made it each table whose age makes no difference.
    fn least_demanding(&mut self, mut planning: Planning) -> Planning {
        for table in 0..planning.ages.len() {
            let mut ages = planning.ages.clone();
            ages[table] = Age::AsSetUp;
            let simpler = self.plan(ages);
            if simpler.conduct == planning.conduct {
                planning = simpler;
            }
        }
        planning
    }

    fn plan(&mut self, ages: Vec<Age>) -> Planning {
        let queries = 0..self.queries.tables().count();
        Planning { conduct: queries.map(|query| self.conduct(query, &ages)).collect(), ages }
    }

    fn conduct(&mut self, query: usize, ages: &[Age]) -> Conduct {
        let scanned = self.queries.tables().nth(query).unwrap_or_default();
        let key = (query, scanned.iter().map(|table| ages[table.index()]).collect());
        if let Some(conduct) = self.known.get(&key) {
            return conduct.clone();
        }
        let conduct = self.queries.conduct(query, &self.statistics_at(ages));
        self.known.insert(key, conduct.clone());
        conduct
    }

    fn statistics_at(&self, ages: &[Age]) -> Vec<TableStatistics> {
        self.statistics.iter().zip(ages).map(|(all, &age)| all[age as usize].clone()).collect()
    }

    /// One for each order of hash tables that the program can tell apart under these plans.
    fn servers_for(
        &self,
        planning: &Planning,
        full: &[TableId],
        baseline: Option<&Planning>,
    ) -> Vec<Option<(Postgres, Vec<Need>)>> {
        let mut servers = vec![self.server_for(planning, full, baseline)];
        if planning.conduct.iter().any(|conduct| conduct.follows_hash) {
            let as_set_up = || (self.server.replanned(self.server.statistics.clone()), Vec::new());
            let (mut server, mut needs) =
                self.server_for(planning, full, None).unwrap_or_else(as_set_up);
            server.hash_order = HashOrder::Descending;
            needs.push(Need::HashOrder);
            servers.push(Some((server, needs)));
        }
        servers
    }

    /// `None` if it is the server that is being surveyed. `baseline` is its own planning, if that is
    /// searched too and a failed transaction has no sequel.
    fn server_for(
        &self,
        planning: &Planning,
        full: &[TableId],
        baseline: Option<&Planning>,
    ) -> Option<(Postgres, Vec<Need>)> {
        let tables = self.server.program.schema.tables.iter().zip(&planning.ages);
        let mut needs: Vec<Need> = tables
            .filter(|(_, age)| **age != Age::AsSetUp)
            .map(|(table, age)| Need::Statistics {
                table: table.name.clone(),
                statistics: age.kind(),
            })
            .collect();
        needs.extend((!full.is_empty()).then_some(Need::FullPage));
        if needs.is_empty() {
            return None;
        }
        let mut server = self.server.replanned(self.statistics_at(&planning.ages));
        full.iter().for_each(|table| server.has_full_pages[table.index()] = true);
        server.only_adds_failures = baseline.is_some_and(|baseline| {
            let mut pairs = planning.conduct.iter().zip(&baseline.conduct);
            pairs.all(|(own, other)| own.is_coarser_than(other, full))
        });
        Some((server, needs))
    }
}

/// What the setup's ANALYZE and CREATE INDEX tell the planner on a server without autovacuum. `None` if
/// they tell it nothing. Only running the setup shows which rows they saw.
pub fn statistics_from_setup(server: &Postgres) -> Option<Vec<TableStatistics>> {
    let (program, counts_rows) = (&server.program, server.flavor.index_always_counts_rows);
    let tables = || program.schema.table_ids().zip(&program.schema.tables);
    if !tables()
        .any(|(_, t)| t.analyzed_after.or(t.indexed_after.filter(|_| counts_rows)).is_some())
    {
        return None;
    }
    let mut state = server.empty();
    // By `TableId`: how many rows were last counted, and which were last analyzed.
    let mut seen = vec![(None, Vec::new()); program.schema.tables.len()];
    for done in 0..=program.setup.len() {
        for (id, table) in tables() {
            let (count, sample) = &mut seen[id.index()];
            if counts_rows && table.indexed_after == Some(done) {
                // An index on an empty table leaves it as new.
                let rows = server.committed_rows(&state, id).len();
                *count = Some(rows).filter(|&rows| rows > 0).or(*count);
            }
            if table.analyzed_after == Some(done) {
                *sample = server.committed_rows(&state, id);
                *count = Some(sample.len());
            }
        }
        if let Some(&statement) = program.setup.get(done) {
            let origin = Origin::new(program.script.admin(), 0, done as u16);
            server
                .submit(&mut state, Request::new(origin, Command::Run(statement), Row::default()));
            while let Some(&next) = server.moves(&state, Granularity::Statement).first() {
                server.advance(&mut state, next, Pace::Unbroken, &mut Events::ignored());
            }
            // A setup that fails is reported when it is run in earnest.
            server.take_reply(&mut state, origin.client)?.result.ok()?;
        }
    }
    let statistics = tables().zip(seen).map(|((id, table), (count, sample))| match count {
        Some(then) => {
            let now = server.committed_rows(&state, id).len();
            TableStatistics::counted(table, then, now).analyzed(&sample)
        }
        None => TableStatistics::NEVER_COUNTED,
    });
    Some(statistics.collect())
}

//! From the requests to their paths, from the paths to units, and from pairs of units to races.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Mutex;

use itertools::Itertools;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::sort;

use super::findings::Findings;
use super::ids::Ids;
use super::pairing::{self, Misfit};
use super::progress::{POISONED, Phase, Progress};
use super::recording::{Kind, Piece, Purpose, Request};
use super::staging::{Source, Unit};
use super::survey::{Mismatch, Survey, Unchecked, Why};
use super::trial::{Candidate, Trial};
use super::{Plan, reports};
use crate::search::{Budget, Options};
use crate::tasks::side_by_side::side_by_side;

/// How many requests of one path are tried before it counts as one that the model cannot repeat.
const MOST_TRIES: usize = 3;

pub struct Analysis<'a> {
    pub source: Source<'a>,
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub budget: Budget,
    pub progress: &'a Progress,
    pub survey: Survey,
}

/// The requests that take one path through the application.
struct Path<'r> {
    name: String,
    requests: Vec<&'r Request>,
    /// See [`Unit::is_twin`].
    is_twin: bool,
}

impl Analysis<'_> {
    /// A misspelt name would ignore nothing.
    pub fn check_ignored_tables(&self) -> Result<(), Diagnostic> {
        let digests = self.source.digests.iter();
        let named: BTreeSet<&String> =
            digests.flat_map(|digest| digest.reads.iter().chain(&digest.writes)).collect();
        let states = self
            .source
            .capture
            .statements
            .iter()
            .rev()
            .find_map(|statement| statement.before.as_ref());
        let catalog =
            states.map(|state| self.source.catalogs.of(&state.schema, self.source.profile));
        let exists = |table: &String| {
            named.contains(table) || catalog.as_ref().is_some_and(|it| it.table(table).is_some())
        };
        match self.plan.ignored.iter().find(|table| !exists(table)) {
            Some(table) => Err(Diagnostic::new(format!("there is no table `{table}` to ignore"))
                .suggest(table, named.iter().map(|it| it.as_str()))),
            None => Ok(()),
        }
    }

    /// Sorts the requests out, and gives those that write or lock by their paths.
    fn paths<'r>(&mut self, pieces: &'r [Piece]) -> Vec<Path<'r>> {
        let Source { capture, digests, .. } = self.source;
        let requests = pieces
            .iter()
            .filter_map(|piece| if let Piece::Request(it) = piece { Some(it) } else { None });
        let has_tags = requests.clone().any(|request| request.purpose == Purpose::Tagged);
        let (totals, mut paths) = (&mut self.survey.totals, Vec::<Path>::new());
        let mut known = HashMap::<u64, Vec<(usize, Vec<String>)>>::new();
        let (mut twinned, mut left_out_writes, mut kept_writes) = (HashSet::new(), false, false);
        let mut with_ddl = BTreeMap::new();
        for request in requests.inspect(|_| _ = self.budget.out_of_time()) {
            let own = request
                .statements()
                .filter(|at| digests[*at].is_on_rows() || digests[*at].kind == Kind::Define);
            let is_guessed = request.purpose == Purpose::Guessed;
            let writes = own.clone().any(|at| !digests[at].only_reads());
            let changes = own.clone().any(|at| digests[at].changes_something());
            if request.is_route_with_ddl(capture, digests) {
                totals.requests += 1;
                let line = own.clone().next().map(|at| capture.statements[at].line);
                with_ddl.entry(request.name.clone()).or_insert(line);
                continue;
            } else if request.purpose == Purpose::Setup
                || is_guessed && writes && request.is_bookkeeping(capture, digests)
            {
                totals.setup_statements += own.count();
                continue;
            } else if own.clone().next().is_none() || is_guessed && has_tags && !self.plan.untagged
            {
                totals.untagged_statements += own.count();
                left_out_writes |= changes;
                continue;
            }
            kept_writes |= changes;
            totals.requests += 1;
            totals.guessed += usize::from(is_guessed);
            if !writes && !self.source.reads_lock(request) {
                totals.read_only += 1;
                continue;
            }
            // The same keys in another order make a path of their own, since that is what deadlocks.
            let (signature, keys) =
                (request.signature(capture, digests), request.keys(capture, digests));
            let alike = known.entry(signature).or_default();
            let is_reordered = alike.len() == 1
                && alike[0].1 != keys
                && sort::sorted(&alike[0].1) == sort::sorted(&keys);
            let is_twin = !is_reordered
                && alike.first().is_some_and(|(_, first)| *first != keys)
                && own.clone().any(|at| digests[at].kind == Kind::Read)
                && twinned.insert(signature);
            if alike.is_empty() || is_reordered || is_twin {
                alike.extend((!is_twin).then_some((paths.len(), keys)));
                let name = if request.name.is_empty() {
                    request.made_up_name(capture, digests, signature)
                } else {
                    request.name.clone()
                };
                paths.push(Path { name, requests: vec![request], is_twin });
            } else {
                paths[alike[0].0].requests.push(request);
            }
        }
        let is_untagged = left_out_writes && !kept_writes;
        let whole =
            is_untagged.then_some(Why::Untagged).or((totals.requests == 0).then_some(Why::Empty));
        let unchecked = &mut self.survey.unchecked;
        unchecked.extend(whole.map(|why| Unchecked { unit: None, line: None, why }));
        unchecked.extend(with_ddl.into_iter().map(|(name, line)| Unchecked {
            unit: Some(name),
            line,
            why: Why::Ddl,
        }));
        paths
    }

    pub fn calibrate(&mut self, pieces: &[Piece]) -> Vec<Unit> {
        let paths = self.paths(pieces);
        self.progress.begin(Phase::Calibrating, paths.len());
        let calibrate = |path: &Path, _: &Options| {
            // The proxy cannot read the rows before every statement.
            let (known, others): (Vec<&Request>, Vec<_>) =
                path.requests.iter().partition(|it| self.source.state_before(it).is_some());
            let mut tries = known.iter().chain(&others).take(MOST_TRIES).map(|request| match self
                .budget
                .out_of_time()
            {
                Some(limit) => Err(Why::Stopped(limit, Vec::new())),
                None => self.calibrate_one(request, &path.name),
            });
            let first = tries.next().expect("a path has a request");
            let unit = first.or_else(|why| tries.flatten().next().ok_or(why));
            self.progress.advance();
            (unit, None)
        };
        let mut units = Vec::new();
        for (path, unit) in paths.iter().zip(side_by_side(&paths, self.options, calibrate)) {
            let Source { capture, digests, .. } = self.source;
            let line = |request: &Request| {
                let first = request.statements().find(|at| digests[*at].is_on_rows());
                first.map(|at| capture.statements[at].line)
            };
            let own_doubt = |request: &&Request| {
                let gap = request.statements().find_map(|at| capture.statements[at].gap.clone());
                let undone = || request.is_rolled_back(capture, digests).then_some(Why::RolledBack);
                Some((line(request), gap.map(Why::Gap).or_else(undone)?))
            };
            let first = line(path.requests[0]);
            let doubts = match unit {
                Ok(unit) => {
                    let own = path.requests.iter().filter_map(own_doubt).collect_vec();
                    self.survey.totals.checked += path.requests.len() - own.len();
                    let gaps = unit.gaps.iter().map(|gap| (first, Why::Gap(gap.clone())));
                    let doubts = gaps.chain(own.into_iter().take(1)).collect();
                    units.push(Unit { is_twin: path.is_twin, ..unit });
                    doubts
                }
                Err(why) => vec![(first, why)],
            };
            self.survey.unchecked.extend(doubts.into_iter().map(|(line, why)| Unchecked {
                unit: Some(path.name.clone()),
                line,
                why,
            }));
        }
        self.survey.totals.units = units.iter().filter(|unit| !unit.is_twin).count();
        units
    }

    fn calibrate_one(&self, request: &Request, name: &str) -> Result<Unit, Why> {
        let calibrate = |request| self.source.calibrate(request, name.to_owned());
        let joined = request.with_writes_joined(self.source.digests);
        calibrate(request)
            .or_else(|why| match why {
                Why::Differs { mismatch: Mismatch::Error { recorded: None, .. }, .. } => {
                    calibrate(&joined).or(Err(why))
                }
                _ => Err(why),
            })
            .map_err(|why| self.source.without_secrets(request, why))
    }

    pub fn search(&mut self, units: &[Unit]) {
        let Analysis { plan, options, progress, .. } = *self;
        // All pairs of two names go to one shard, which then reports for them what a single run would.
        let (mut numbers, ids) = (HashMap::new(), Ids::new(units));
        let mut pairs = pairing::pairs(units, &plan.ignored, &self.budget);
        pairs.retain(|pair| {
            let (names, next) =
                (sort::sorted(pair.map(|at| &units[at].name)), numbers.len() as u64);
            plan.shard.owns(*numbers.entry(names).or_insert(next))
        });
        progress.begin(Phase::Searching, pairs.len());
        let (mut jobs, findings) = (pairs.iter().enumerate().collect_vec(), Mutex::default());
        // The smallest go first, so that a few bulk writes cannot use up the time of all the rest.
        let size = |at: &usize| {
            units[*at].part.steps.len() + units[*at].found.len() + units[*at].inserted.len()
        };
        sort::by_key(&mut jobs, |(_, pair)| pair.iter().map(size).sum::<usize>());
        let search = |&(order, pair): &(usize, &[usize; 2]), options: &Options| {
            let pair = pair.map(|at| &units[at]);
            let end = self
                .search_pair(pair, order, (&findings, &ids), options)
                .map_err(|why| pair.iter().fold(why, |why, unit| unit.without_secrets(why)));
            progress.advance();
            let limit = if let Err(Why::Stopped(limit, _)) = end { Some(limit) } else { None };
            ((order, end), limit)
        };
        let mut ends = side_by_side(&jobs, options, search);
        sort::by_key(&mut ends, |(order, _)| *order);
        self.survey.totals.pairs = ends.iter().filter(|(_, end)| matches!(end, Ok(true))).count();
        let doubts = ends.into_iter().filter_map(|(order, end)| Some((pairs[order], end.err()?)));
        self.note_doubts(doubts.map(|(pair, why)| (pair.map(|at| &units[at]), why)));

        let findings = findings.into_inner().expect(POISONED).in_order(&ids);
        let explain =
            |reported| reports::explain(reported, &findings, units, self.source.capture.engine);
        self.survey.explanations = plan.deadlocks.iter().map(explain).collect();
        progress.begin(Phase::Advising, findings.len());
        self.survey.races = side_by_side(&findings, options, |(id, finding), options| {
            let race = finding.race(id, (&plan.ignored, !plan.skips_fixes), options);
            progress.advance();
            (race, None)
        });
    }

    /// Says whether the two can run at once at all.
    fn search_pair<'u>(
        &self,
        units: [&'u Unit; 2],
        order: usize,
        (findings, ids): (&Mutex<Findings<'u>>, &Ids),
        options: &Options,
    ) -> Result<bool, Why> {
        if let Some(limit) = self.budget.out_of_time() {
            return Err(Why::Stopped(limit, Vec::new()));
        }
        let is_accepted =
            |candidate: &Candidate| self.plan.accepted.contains(&ids.of(units, candidate));
        let pairings =
            pairing::pairings(units, &self.plan.ignored).map_err(|misfit| match misfit {
                Misfit::NoCommonRows => Why::NoCommonRows(Vec::new()),
                Misfit::OtherSchema => Why::OtherSchema(Vec::new()),
                Misfit::Refused(diagnostic) => Why::Refused(diagnostic),
            })?;
        let (mut doubt, can_meet) = (Ok(()), !pairings.is_empty());
        for attempt in pairings {
            let (units, pairing) = match attempt {
                Ok(paired) => paired,
                Err(refusal) => {
                    doubt = doubt.and(Err(refusal.into()));
                    continue;
                }
            };
            let (text, changed) =
                (pairing.stage.masked_text(&pairing.parts), units.map(|unit| &unit.changed));
            let mut trial = Trial::begin(
                &text,
                &pairing,
                (changed, &self.plan.ignored),
                &Budget::new(options),
            )?;
            let own = match pairing.reads_back {
                true => trial.stopped_by.map(|limit| Why::Stopped(limit, Vec::new())),
                false => {
                    trial.complete(options, &is_accepted).unwrap_or_else(|why| Some(why.into()))
                }
            };
            doubt = doubt.and(own.map_or(Ok(()), Err));
            findings.lock().expect(POISONED).add(units, &pairing, &trial, order);
        }
        doubt.map(|()| can_meet)
    }

    /// One entry for each request and cause, with all the partners that it concerns.
    fn note_doubts<'u>(&mut self, doubts: impl Iterator<Item = ([&'u Unit; 2], Why)>) {
        let mut places = BTreeMap::new();
        for ([one, other], why) in doubts {
            let unchecked = &mut self.survey.unchecked;
            let cause = match &why {
                Why::Refused(diagnostic) => diagnostic.message.clone(),
                other => format!("{other:?}"),
            };
            let at = *places.entry((&one.name, cause)).or_insert_with(|| {
                unchecked.push(Unchecked {
                    unit: Some(one.name.clone()),
                    line: Some(one.line),
                    why,
                });
                unchecked.len() - 1
            });
            if let Why::NoCommonRows(partners)
            | Why::OtherSchema(partners)
            | Why::Stuck(partners)
            | Why::SilentDeadlock(partners)
            | Why::Stopped(_, partners) = &mut unchecked[at].why
                && !partners.contains(&other.name)
            {
                partners.push(other.name.clone());
            }
        }
    }
}

//! The races of an application, predicted from one run in which nothing overlapped.
//!
//! ```text
//! recording   finds the requests among the statements, and keeps one for each path through the application
//! staging     makes a scenario of each, and holds the model to what was recorded
//! pairing     puts two that can meet into one scenario
//! trial       searches it, and `grade` says what each run that goes wrong amounts to
//! findings    names the races, pares down their rows, and asks for a fix
//! ```
//! No branch of the application is inferred. Each step carries its recorded answer, and a client that gets
//! another one stops. So a race is a run in which both requests do just what they were seen to do.

mod findings;
mod grade;
mod pairing;
mod recording;
mod reports;
mod staging;
mod survey;
mod trial;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use findings::Findings;
use itertools::Itertools;
use pairing::Misfit;
use recording::{Gist, Kind, Piece, Purpose, Request};
pub use reports::Reported;
use simdb_models::capture::Capture;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Profile;
use simdb_models::script::Script;
use simdb_models::shared::fingerprint;
use simdb_models::sort;
use simdb_models::target::{Level, Target};
pub use staging::MOST_STEPS_FOR_ALL_PLANS;
use staging::{Catalogs, Source, Unit};
pub use survey::{
    Cause, Change, Explanation, Grade, Mismatch, Race, Reason, Second, Survey, Totals, Unchecked,
    Why,
};
use trial::Trial;

use super::side_by_side::side_by_side;
use crate::search::{Budget, Inputs, Limit, Limits, Options, Shard};
use crate::trace::Model;

/// How many requests of one path are tried before it counts as one that the model cannot repeat.
const MOST_TRIES: usize = 3;

/// What to search, besides the recording.
#[derive(Clone, Default)]
pub struct Plan {
    /// For a log: a script whose setup is the dump of the rows from which it starts.
    pub dump: Option<Script>,
    /// The model to use, in place of the one that is nearest to the recorded server.
    pub profile: Option<Profile>,
    /// The level at which sessions start, which a log does not say.
    pub level: Option<Level>,
    /// The tables in which no race counts.
    pub ignored: BTreeSet<String>,
    /// Whether to check the statements without a tag even where others have one.
    pub untagged: bool,
    /// Whether to do without the fixes, which take most of the time.
    pub skips_fixes: bool,
    /// The deadlocks to explain.
    pub deadlocks: Vec<Reported>,
    /// The share of the pairs to search.
    pub shard: Shard,
}

/// How far the work has come. Another thread may look at it.
#[derive(Debug, Default)]
pub struct Progress(Mutex<(Phase, usize, usize)>);

/// The parts of the work, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Finding the requests.
    #[default]
    Reading,
    /// Running a log's requests on the model.
    Replaying,
    /// Running each path alone.
    Calibrating,
    /// Searching the pairs.
    Searching,
    /// Finding each race's fix.
    Advising,
}

impl Progress {
    /// The phase, how many of its pieces are done, and how many it has.
    pub fn read(&self) -> (Phase, usize, usize) {
        *self.0.lock().expect(POISONED)
    }

    fn begin(&self, phase: Phase, pieces: usize) {
        *self.0.lock().expect(POISONED) = (phase, 0, pieces);
    }

    fn advance(&self) {
        self.0.lock().expect(POISONED).1 += 1;
    }
}

const POISONED: &str = "no thread panics while it holds the lock";

/// Finds the races of a capture, or of a log and its dump. The limits of the options are for each pair, and
/// their deadline is for all.
///
/// # Errors
///
/// If the dump does not load, or a table to ignore does not exist. All else is among the [`Survey::unchecked`].
pub fn races(
    capture: &Capture,
    plan: &Plan,
    options: &Options,
    progress: &Progress,
) -> Result<Survey, Diagnostic> {
    let unlimited = Limits { time: Duration::MAX, ..options.limits };
    let budget = Budget::new(&Options { limits: unlimited, ..options.clone() });
    let gists = gists(capture, plan, &budget);
    let pieces = recording::pieces(capture, &gists);
    let writer = gists
        .iter()
        .rposition(Gist::is_on_rows)
        .and_then(|at| capture.connections.get(capture.statements[at].connection));
    let model = Model::of(
        capture.engine,
        &capture.version,
        &writer.map(|it| it.variables.clone()).unwrap_or_default(),
    );
    let target = Target {
        profile: plan.profile.unwrap_or(model.profile),
        level: plan.level.unwrap_or(Level::default_on(capture.engine)),
    };
    let catalogs = Catalogs::default();
    let source = Source {
        capture,
        gists: &gists,
        catalogs: &catalogs,
        profile: target.profile,
        level: target.level,
    };
    let mut replayed = None;
    if let Some(dump) = &plan.dump {
        progress.begin(Phase::Replaying, pieces.len());
        let go_on = || {
            progress.advance();
            budget.out_of_time().is_none()
        };
        let statements = staging::replay(&source, &pieces, dump, go_on)?;
        let (version, connections, gaps) =
            (capture.version.clone(), capture.connections.clone(), capture.gaps.clone());
        replayed = Some(Capture { engine: capture.engine, version, connections, statements, gaps });
    }
    let source = Source { capture: replayed.as_ref().unwrap_or(capture), ..source };
    let statements = capture.statements.iter().map(|statement| &statement.sql).collect_vec();
    let inputs = Inputs::new(fingerprint(&statements), options)
        .with("--ignore-table", plan.ignored.iter().join(","))
        .with("--untagged", plan.untagged);
    let gap = |gap: &String| Unchecked { unit: None, line: None, why: Why::Gap(gap.clone()) };
    let survey = Survey {
        profile: target.profile,
        caveats: model.caveats,
        totals: Totals::default(),
        races: Vec::new(),
        unchecked: capture.gaps.iter().map(gap).collect(),
        explanations: Vec::new(),
        shard: plan.shard,
        inputs,
    };
    let mut work = Work { source, plan, options, budget, progress, survey };
    work.check_ignored_tables()?;
    let units = work.calibrate(&pieces);
    work.search(&units);
    Ok(work.survey)
}

fn gists(capture: &Capture, plan: &Plan, budget: &Budget) -> Vec<Gist> {
    let states = capture.statements.iter().filter_map(|statement| statement.before.as_ref());
    let schemas =
        states.map(|state| &state.schema).unique_by(|schema| std::sync::Arc::as_ptr(schema));
    let defined = schemas.flat_map(|schema| &schema.definitions).map(|it| it.sql.as_str());
    let dumped = plan.dump.iter().flat_map(|dump| &dump.setup).map(|sql| sql.text.as_str());
    let sent = capture.statements.iter().map(|statement| statement.sql.as_str());
    let routines = staging::routines(defined.chain(dumped).chain(sent.clone()), capture.engine);
    // To look at the limits is to show that the work is alive.
    sent.inspect(|_| _ = budget.out_of_time())
        .map(|sql| Gist::of(sql, capture.engine, &routines))
        .collect()
}

struct Work<'a> {
    source: Source<'a>,
    plan: &'a Plan,
    options: &'a Options,
    budget: Budget,
    progress: &'a Progress,
    survey: Survey,
}

/// The requests that take one path through the application.
struct Path<'r> {
    name: String,
    requests: Vec<&'r Request>,
}

impl Work<'_> {
    /// A misspelt name would ignore nothing.
    fn check_ignored_tables(&self) -> Result<(), Diagnostic> {
        let gists = self.source.gists.iter();
        let named: BTreeSet<&String> =
            gists.flat_map(|gist| gist.reads.iter().chain(&gist.writes)).collect();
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
        let Source { capture, gists, .. } = self.source;
        let requests = pieces
            .iter()
            .filter_map(|piece| if let Piece::Request(it) = piece { Some(it) } else { None });
        let has_tags = requests.clone().any(|request| request.purpose == Purpose::Tagged);
        let (totals, mut paths) = (&mut self.survey.totals, Vec::<Path>::new());
        let mut known = HashMap::<u64, Vec<(usize, Vec<String>)>>::new();
        for request in requests.inspect(|_| _ = self.budget.out_of_time()) {
            let own = request
                .statements()
                .filter(|at| gists[*at].is_on_rows() || gists[*at].kind == Kind::Define);
            let is_guessed = request.purpose == Purpose::Guessed;
            let writes = own.clone().any(|at| gists[at].kind != Kind::Read);
            if request.purpose == Purpose::Setup
                || is_guessed && writes && request.is_bookkeeping(capture, gists)
            {
                totals.setup_statements += own.count();
                continue;
            } else if own.clone().next().is_none() || is_guessed && has_tags && !self.plan.untagged
            {
                totals.untagged_statements += own.count();
                continue;
            }
            totals.requests += 1;
            totals.guessed += usize::from(is_guessed);
            if !writes && !self.source.reads_lock(request) {
                totals.read_only += 1;
                continue;
            }
            // The same keys in another order make a path of their own, since that is what deadlocks.
            let (signature, keys) =
                (request.signature(capture, gists), request.keys(capture, gists));
            let alike = known.entry(signature).or_default();
            let is_reordered = alike.len() == 1
                && alike[0].1 != keys
                && sort::sorted(&alike[0].1) == sort::sorted(&keys);
            if alike.is_empty() || is_reordered {
                alike.push((paths.len(), keys));
                let name = if request.name.is_empty() {
                    request.made_up_name(capture, gists, signature)
                } else {
                    request.name.clone()
                };
                paths.push(Path { name, requests: vec![request] });
            } else {
                paths[alike[0].0].requests.push(request);
            }
        }
        if totals.requests == 0 {
            self.survey.unchecked.push(Unchecked { unit: None, line: None, why: Why::Empty });
        }
        paths
    }

    fn calibrate(&mut self, pieces: &[Piece]) -> Vec<Unit> {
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
                None => self.source.calibrate(request, path.name.clone()),
            });
            let first = tries.next().expect("a path has a request");
            let unit = first.or_else(|why| tries.flatten().next().ok_or(why));
            self.progress.advance();
            (unit, None)
        };
        let mut units = Vec::new();
        for (path, unit) in paths.iter().zip(side_by_side(&paths, self.options, calibrate)) {
            let first =
                path.requests[0].statements().find(|at| self.source.gists[*at].is_on_rows());
            let line = first.map(|at| self.source.capture.statements[at].line);
            let doubts = match unit {
                Ok(unit) => {
                    self.survey.totals.checked += path.requests.len();
                    let gaps = unit.gaps.iter().cloned().map(Why::Gap).collect();
                    units.push(unit);
                    gaps
                }
                Err(why) => vec![why],
            };
            self.survey.unchecked.extend(doubts.into_iter().map(|why| Unchecked {
                unit: Some(path.name.clone()),
                line,
                why,
            }));
        }
        self.survey.totals.units = units.len();
        units
    }

    fn search(&mut self, units: &[Unit]) {
        let Work { plan, options, progress, .. } = *self;
        // All pairs of two names go to one shard, which then reports for them what a single run would.
        let mut numbers = HashMap::new();
        let mut pairs = pairing::pairs(units, &plan.ignored, &self.budget);
        pairs.retain(|pair| {
            let (names, next) =
                (sort::sorted(pair.map(|at| &units[at].name)), numbers.len() as u64);
            plan.shard.owns(*numbers.entry(names).or_insert(next))
        });
        progress.begin(Phase::Searching, pairs.len());
        let (jobs, findings) = (pairs.iter().enumerate().collect_vec(), Mutex::default());
        let search = |&(order, pair): &(usize, &[usize; 2]), options: &Options| {
            let doubt =
                self.search_pair(pair.map(|at| &units[at]), order, &findings, options).err();
            progress.advance();
            let limit = if let Some(Why::Stopped(limit, _)) = doubt { Some(limit) } else { None };
            (doubt, limit)
        };
        let doubts = side_by_side(&jobs, options, search);
        self.note_doubts(pairs.iter().map(|pair| pair.map(|at| &units[at])).zip(doubts));

        let findings = findings.into_inner().expect(POISONED).in_order();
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

    fn search_pair<'u>(
        &self,
        units: [&'u Unit; 2],
        order: usize,
        findings: &Mutex<Findings<'u>>,
        options: &Options,
    ) -> Result<(), Why> {
        let stopped = |limit: Option<Limit>| {
            limit.map_or(Ok(()), |limit| Err(Why::Stopped(limit, Vec::new())))
        };
        stopped(self.budget.out_of_time())?;
        let pairings =
            pairing::pairings(units, &self.plan.ignored).map_err(|misfit| match misfit {
                Misfit::NoCommonRows => Why::NoCommonRows(Vec::new()),
                Misfit::Refused(diagnostic) => Why::Refused(diagnostic),
            })?;
        let mut doubt = Ok(());
        for (units, pairing) in pairings {
            let (text, changed) =
                (pairing.stage.masked_text(&pairing.parts), units.map(|unit| &unit.changed));
            let mut trial = Trial::begin(
                &text,
                &pairing,
                (changed, &self.plan.ignored),
                &Budget::new(options),
            )?;
            if !pairing.reads_back {
                doubt = doubt.and(trial.complete(options).map_err(Why::Refused).and_then(stopped));
            }
            findings.lock().expect(POISONED).add(units, &pairing, &trial, order);
        }
        doubt
    }

    /// One entry for each request and cause, with all the partners that it concerns.
    fn note_doubts<'u>(&mut self, doubts: impl Iterator<Item = ([&'u Unit; 2], Option<Why>)>) {
        let mut places = BTreeMap::new();
        for ([one, other], why) in doubts {
            let Some(why) = why else {
                self.survey.totals.pairs += 1;
                continue;
            };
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
            if let Why::NoCommonRows(partners) | Why::Stopped(_, partners) = &mut unchecked[at].why
                && !partners.contains(&other.name)
            {
                partners.push(other.name.clone());
            }
        }
    }
}

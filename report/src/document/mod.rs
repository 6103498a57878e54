//! All that a command has to show, whatever it is then rendered as.

mod checks;
mod diff;
mod exploration;
mod fixes;
mod game;
mod history;
pub(crate) mod matrix;
pub mod on_server;
pub(crate) mod one_run;
mod outcomes;
mod races;

use serde::Serialize;
use simdb_checker::anomaly::Anomaly;
use simdb_checker::schedule::Run;
use simdb_checker::tasks::engine_name;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::StepId;
use simdb_models::script::Script;
use simdb_models::symptom::AnomalyKind;

use crate::sentences::conditions;
use crate::sentences::glossary::{self, Glossary};
use crate::story::{Beat, Diagram, Insides, Names, Story, Telling};
use crate::words::{Line, paragraphs};

pub use checks::checks;
pub use diff::diff;
pub use exploration::{exploration, merged};
pub use fixes::{Fixes, fixes};
pub use game::{Position, position};
pub use history::history;
pub use matrix::matrix;
pub use one_run::{predicted, recorded};
pub use races::races;

/// A verdict, and the schedules and tables that bear it out.
#[derive(Serialize)]
pub struct Document {
    pub(crate) verdict: Line,
    /// "p4 on MySQL 9.6 at repeatable-read".
    pub(crate) subject: String,
    pub(crate) preface: Vec<String>,
    pub(crate) exhibits: Vec<Exhibit>,
    pub(crate) tables: Vec<Table>,
    pub(crate) assumptions: Vec<String>,
    /// What only a page has room for.
    #[serde(flatten)]
    background: Background,
}

#[derive(Default, Serialize)]
struct Background {
    /// What the scenario's file says that it shows, in paragraphs.
    lesson: Vec<String>,
    clients: Vec<String>,
    /// The SQL behind the step numbers that the verdict and the tables cite.
    steps: Vec<ListedStep>,
    matrix: Option<matrix::Grid>,
    terms: Glossary,
}

#[derive(Serialize)]
struct ListedStep {
    number: usize,
    client: usize,
    sql: String,
}

#[derive(Serialize)]
pub(crate) struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Line>>,
}

/// One schedule, shown to make a point.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Exhibit {
    /// Empty where the document has only this one to show, and its verdict says it all.
    pub title: String,
    pub preface: Vec<String>,
    pub story: Story,
    pub graph: Diagram,
    /// The command that runs this schedule again.
    pub replay: Option<String>,
    /// What the graph shows, for a reader who has seen none before.
    moral: Option<String>,
    /// The lesson of its scenario, where the document is about several.
    lesson: Vec<String>,
    terms: Glossary,
}

impl Document {
    fn new(verdict: Line, subject: String) -> Document {
        let (preface, assumptions) = (Vec::new(), Vec::new());
        Document {
            verdict,
            subject,
            preface,
            exhibits: Vec::new(),
            tables: Vec::new(),
            assumptions,
            background: Background::default(),
        }
    }

    /// Adds the lesson of the scenario that it is about.
    fn teach(&mut self, script: &Script) {
        self.background.lesson = paragraphs(&script.header.lesson);
    }

    /// Adds the scenario's steps, where no schedule shows them or a table cites them.
    fn list_steps(&mut self, script: &Script) {
        if self.exhibits.is_empty() || !self.tables.is_empty() {
            let ids = (0..script.steps.len()).map(|at| StepId(at as u16));
            self.background.steps = ids.map(|id| ListedStep::new(script, id)).collect();
            self.background.clients = script.clients.iter().map(|it| it.name.clone()).collect();
        }
    }
}

impl ListedStep {
    fn new(script: &Script, id: StepId) -> ListedStep {
        let Beat { client, sql, .. } = Beat::issued(script, id);
        ListedStep { number: id.number(), client, sql }
    }
}

impl Exhibit {
    /// Shows a run of the model, with the evidence for these anomalies marked in its graph.
    pub fn new(title: String, run: &Run, anomalies: &[Anomaly], telling: Telling) -> Exhibit {
        let (names, graph) = (Names(run.simulation().program()), run.graph());
        let graph =
            Diagram::new((names, &Insides::of_run(run)), &graph.txns, &graph.edges, anomalies);
        let mut exhibit = Exhibit::of_story(title, Story::of_run(run, telling), graph);
        exhibit.terms.extend(anomalies.iter().filter_map(|it| it.familiar).map(glossary::anomaly));
        exhibit
    }

    pub fn of_story(title: String, story: Story, graph: Diagram) -> Exhibit {
        let (moral, mut terms) = (graph.moral(), Glossary::default());
        terms.extend(graph.edges.iter().map(|edge| glossary::edge(edge.kind)));
        terms.extend(moral.is_some().then(glossary::serializable));
        let (preface, lesson) = (Vec::new(), Vec::new());
        Exhibit { title, preface, story, graph, replay: None, moral, lesson, terms }
    }

    /// Shows a run that a search found, and says how to run it again. If `kinds` names any of its
    /// anomalies, only those are marked.
    pub fn witness(
        title: String,
        run: &Run,
        kinds: &[AnomalyKind],
        telling: Telling,
    ) -> Result<Exhibit, Diagnostic> {
        let mut anomalies = run.anomalies()?;
        let is_meant = |anomaly: &Anomaly| kinds.contains(&anomaly.kind);
        if anomalies.iter().any(is_meant) {
            anomalies.retain(is_meant);
        }
        let mut exhibit = Exhibit::new(title, run, &anomalies, telling);
        let trace = &run.trace;
        if !trace.choices.is_empty() {
            exhibit.preface.push(format!("With {}.", trace.choices.join(", ")));
        }
        if let Some(when) = conditions::when(trace) {
            exhibit
                .preface
                .push(format!("This happens {when}, so `simdb run` does not replay it."));
        }
        if run.statements_overlap() {
            exhibit
                .preface
                .push("Statements overlap here: no order of whole statements gives this.".into());
        } else if trace.faults.is_empty() && trace.needs.is_empty() {
            exhibit.replay = replay_command(run);
        }
        Ok(exhibit)
    }
}

fn replay_command(run: &Run) -> Option<String> {
    let (program, trace) = (run.simulation().program(), &run.trace);
    let order: Vec<_> = trace.order.iter().map(usize::to_string).collect();
    let scenario = shlex::try_quote(&program.script.file.name).ok()?;
    let engine = engine_name(program.profile);
    let mut command = format!("simdb run {scenario} -e {engine} -i {}", trace.isolation);
    for choice in &trace.choices {
        command += &format!(" --choose {}", shlex::try_quote(choice).ok()?);
    }
    Some(format!("{command} --order {}", order.join(",")))
}

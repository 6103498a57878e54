//! Which race explains a deadlock that a server has reported.

use itertools::Itertools;
use simdb_models::profile::Server;
use simdb_scenarios::file::words;

use super::findings::Finding;
use super::recording::shape;
use super::staging::{Step, Unit};
use super::survey::{Cause, Explanation};

/// A deadlock as a server reports it.
#[derive(Clone, Debug)]
pub struct Reported {
    /// Where it is in the report.
    pub line: usize,
    /// The statement in which each party waited. It may have parameters for values, and be cut short.
    pub statements: Vec<String>,
}

pub fn explain(
    reported: &Reported,
    findings: &[(String, Finding)],
    units: &[Unit],
    server: Server,
) -> Explanation {
    let shapes = reported.statements.iter().map(|sql| beginning(sql, server)).collect_vec();
    let sends = |step: &Step, wanted: &String| {
        !wanted.is_empty() && shape(&words(step.as_sent(), server), server).starts_with(wanted)
    };
    let values = reported
        .statements
        .iter()
        .flat_map(|sql| words(sql, server))
        .map(|word| word.text)
        .collect_vec();
    // The lower, the better: the very statements wait, and they have the reported values.
    let distance = |finding: &Finding| {
        let Cause::Deadlock { steps, .. } = finding.candidate.reasons[0].cause else { return None };
        let [one, other] = &finding.pairing.parts;
        let waiting = steps.map(|number| one.steps.iter().chain(&other.steps).nth(number - 1));
        let waiting = waiting.map(|step| Vec::from_iter(step.cloned()));
        let matches = |sides: [&[Step]; 2]| match &shapes[..] {
            [first, second] => [[first, second], [second, first]].iter().any(|order| {
                sides
                    .iter()
                    .zip(order)
                    .all(|(steps, wanted)| steps.iter().any(|step| sends(step, wanted)))
            }),
            _ => false,
        };
        let foreign = waiting
            .iter()
            .flatten()
            .flat_map(|step| words(step.as_sent(), server))
            .filter(|it| !values.contains(&it.text));
        matches([&one.steps, &other.steps])
            .then(|| (!matches([&waiting[0], &waiting[1]]), foreign.count()))
    };
    let candidates = findings.iter().filter_map(|(id, finding)| Some((distance(finding)?, id)));
    let senders = |wanted: &String| {
        let sending =
            units.iter().filter(|unit| unit.part.steps.iter().any(|step| sends(step, wanted)));
        sending.map(|unit| unit.name.clone()).unique().collect()
    };
    Explanation {
        line: reported.line,
        race: candidates.min_by_key(|(distance, _)| *distance).map(|(_, id)| id.clone()),
        senders: shapes.iter().map(senders).collect(),
    }
}

/// The shape of as much of a statement as is surely whole. A report may cut it anywhere, even inside quotes.
fn beginning(sql: &str, server: Server) -> String {
    /// PostgreSQL keeps 1,023 bytes by default, and InnoDB more.
    const SHORTEST_CUT: usize = 1000;
    let ends = [sql.len()]
        .into_iter()
        .chain(sql.rmatch_indices(['\'', '"', '`', '/']).map(|(at, _)| at).take(2));
    let mut own =
        ends.map(|end| words(&sql[..end], server)).find(|own| !own.is_empty()).unwrap_or_default();
    own.truncate(own.len().saturating_sub(if sql.len() >= SHORTEST_CUT { 3 } else { 0 }));
    shape(&own, server).trim_end_matches([',', ' ', '?']).to_owned()
}

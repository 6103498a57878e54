//! The JSON of the commands that compare a real server with the model.

use serde::Serialize;
use simdb_checker::anomaly::{Anomaly, Serial};
use simdb_checker::trace::campaign::{CampaignResult, FailedScenario};
use simdb_checker::trace::verification::{
    Agreement, Case, Disagreement, PathDifference, Regime, Verification,
};
use simdb_checker::trace::{Checked, Observation};
use simdb_models::profile::Server;
use simdb_models::symptom::AnomalyKind;
use simdb_models::target::Level;
use simdb_models::trace::Trace;

use crate::sentences::difference;
use crate::words::short;

#[derive(Serialize)]
struct ChecksJson<'a> {
    agrees: bool,
    checks: Vec<CheckJson<'a>>,
}

#[derive(Serialize)]
struct CheckJson<'a> {
    trace: &'a str,
    server: &'a str,
    engine: Server,
    release: String,
    isolation: Level,
    agrees: bool,
    predicted: Vec<AnomalyKind>,
    observed: Vec<AnomalyKind>,
    /// This and the rest are known only on a disagreement.
    difference: Option<String>,
    serializable: Option<bool>,
    explained_by: Option<Vec<String>>,
}

#[derive(Serialize)]
struct VerificationJson<'a> {
    engine: Server,
    release: String,
    server: &'a str,
    notes: &'a [String],
    regime: Regime,
    cases: Vec<CaseJson<'a>>,
}

#[derive(Serialize)]
struct CaseJson<'a> {
    scenario: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    choices: &'a [String],
    isolation: Level,
    verdict: Agreement,
    schedules: usize,
    races: usize,
    disagreeing: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    disagreement: Option<DisagreementJson<'a>>,
    predicted: &'a [AnomalyKind],
    seen: &'a [AnomalyKind],
    paths: &'a [PathDifference],
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
    seconds: f64,
}

#[derive(Serialize)]
struct DisagreementJson<'a> {
    difference: String,
    raced: bool,
    recorded: &'a Trace,
}

/// What `check` prints.
pub fn checks(checked: &[(Observation, Checked)]) -> impl Serialize {
    let checks: Vec<_> = checked.iter().map(check).collect();
    ChecksJson { agrees: checks.iter().all(|check| check.agrees), checks }
}

fn check((observation, checked): &(Observation, Checked)) -> CheckJson<'_> {
    let kinds = |anomalies: &[Anomaly]| anomalies.iter().map(|found| found.kind).collect();
    let judgement = checked.judgement.as_ref();
    CheckJson {
        trace: &observation.script.file.name,
        server: &observation.server,
        engine: checked.target.server(),
        release: checked.target.profile.name(),
        isolation: checked.target.level,
        agrees: checked.agrees(),
        predicted: kinds(&checked.predicted),
        observed: kinds(&checked.observed),
        difference: checked.comparison.difference.as_ref().map(difference::sentence),
        serializable: judgement.and_then(|judgement| match judgement.serial.as_ref()? {
            Serial::Order(_) => Some(true),
            Serial::None(_) => Some(false),
            Serial::Unknown(_) => None,
        }),
        explained_by: judgement
            .map(|judgement| judgement.explained_by.iter().copied().map(short).collect()),
    }
}

/// What `verify` prints.
pub fn verification(
    Verification { profile, server, notes, regime, cases }: &Verification,
) -> impl Serialize {
    let (engine, release, cases) =
        (profile.server(), profile.name(), cases.iter().map(case).collect());
    VerificationJson { engine, release, server, notes, regime: *regime, cases }
}

fn case<'a>(case: &'a Case) -> CaseJson<'a> {
    let disagreement = |found: &'a Disagreement| DisagreementJson {
        difference: difference::sentence(&found.difference),
        raced: found.raced,
        recorded: &found.recorded,
    };
    CaseJson {
        scenario: &case.scenario,
        choices: &case.choices,
        isolation: case.isolation,
        verdict: case.agreement,
        schedules: case.schedules,
        races: case.races,
        disagreeing: case.disagreeing,
        disagreement: case.disagreement.as_ref().map(disagreement),
        predicted: &case.predicted,
        seen: &case.seen,
        paths: &case.paths,
        refusal: case.refusal.as_ref().map(ToString::to_string),
        seconds: case.seconds,
    }
}

/// What `fuzz` prints: the same result, with the cause of each failure as a sentence.
pub fn campaign(CampaignResult { totals, findings }: CampaignResult) -> CampaignResult<String> {
    let worded =
        |FailedScenario { number, isolation, refused, cause, scenario }: FailedScenario<Case>| {
            let differs = cause.disagreement.map(|found| {
                let when = if found.raced { "running freely: " } else { "" };
                let paths = cause.paths.iter().map(|path| format!("; {}", difference::path(path)));
                format!(
                    "{when}{}{}",
                    difference::sentence(&found.difference),
                    paths.collect::<String>()
                )
            });
            let cause = differs.or(cause.refusal.map(|why| why.to_string())).unwrap_or_default();
            FailedScenario { number, isolation, refused, cause, scenario }
        };
    CampaignResult { totals, findings: findings.into_iter().map(worded).collect() }
}

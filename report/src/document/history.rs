//! The report of a long history held to a consistency model.

use simdb_checker::history::{Anomaly, History, Judgement, Model, Outcome, Validity, Workload};
use simdb_models::sort;
use simdb_models::symptom::ExternalOrder;

use super::{Document, Exhibit};
use crate::sentences::kind_name;
use crate::story;
use crate::words::{Line, Tone, capitalised, count, number, series};

/// Says whether the history satisfies the model, and shows one anomaly of each kind that it has.
pub fn history(history: &History, judgement: &Judgement, model: Model) -> Document {
    let [ok, failed, unknown] = Outcome::ALL.map(|outcome| history.count(outcome));
    let subject = format!(
        "{}: {}, of which {} committed, {} failed and {} had no known outcome",
        history.name,
        count(ok + failed + unknown, &format!("{} transaction", history.workload.name())),
        number(ok),
        number(failed),
        number(unknown)
    );
    let mut document = Document::new(verdict(judgement, model), subject);
    document.preface = boundary(judgement);
    let mut anomalies: Vec<&Anomaly> = judgement.anomalies.iter().collect();
    sort::by_key(&mut anomalies, |anomaly| !model.forbids(anomaly.kind));
    for anomaly in anomalies {
        let name = match anomaly.familiar {
            Some(_) => capitalised(&kind_name(anomaly.kind, anomaly.familiar)),
            None => anomaly.kind.to_string(),
        };
        let stance = if model.forbids(anomaly.kind) { "forbids" } else { "allows" };
        let (story, graph) = story::history::tell(history, &anomaly.evidence);
        let title = format!("{name}, which {model} {stance}");
        document.exhibits.push(Exhibit::of_story(title, story, graph));
    }
    if history.workload == Workload::RwRegister {
        let caveat = "Registers show only part of the order of their writes, so a model that holds \
                      here is one that this part does not rule out. Lists show more.";
        document.assumptions.push(caveat.into());
    }
    document
}

fn verdict(judgement: &Judgement, model: Model) -> Line {
    let kinds = judgement.anomalies.iter().map(|anomaly| anomaly.kind);
    let (forbidden, allowed): (Vec<_>, Vec<_>) = kinds.partition(|kind| model.forbids(*kind));
    let doubts: Vec<_> = judgement.undecided.iter().filter(|kind| model.forbids(**kind)).collect();
    let unknown_order = model.order().filter(|order| judgement.unknown_orders.contains(order));
    match judgement.validity(model) {
        Validity::Invalid => Tone::Bad
            .of(format!("The history violates {model}: it shows {}.", series(forbidden, "and"))),
        Validity::Valid if allowed.is_empty() => {
            Tone::Good.of(format!("The history satisfies {model}, and shows no anomaly."))
        }
        Validity::Valid => Tone::Good.of(format!(
            "The history satisfies {model}. It shows {}, which that model allows.",
            series(allowed, "and")
        )),
        Validity::Unknown if let Some(order) = unknown_order => {
            let lack = match order {
                ExternalOrder::Process => "a `:process`, to show who ran it",
                ExternalOrder::RealTime => "an `:invoke`, to show when it began",
            };
            Tone::Wait.of(format!(
                "Cannot tell whether the history satisfies {model}: not every transaction has {lack}."
            ))
        }
        Validity::Unknown if doubts.is_empty() => Tone::Wait.of(format!(
            "Cannot tell whether the history satisfies {model}, which also forbids anomalies that \
             simdb does not look for."
        )),
        Validity::Unknown => Tone::Wait.of(format!(
            "Cannot tell whether the history satisfies {model}: the search for {} gave up.",
            series(doubts, "and")
        )),
    }
}

/// Where the history stands among all the models.
fn boundary(judgement: &Judgement) -> Vec<String> {
    let (valid, invalid) = (judgement.strongest_valid(), judgement.weakest_invalid());
    let mut sentences = vec![match &valid[..] {
        [] => "No model holds.".to_owned(),
        [only] => format!("The strongest model that holds is {only}."),
        several => format!("The strongest models that hold are {}.", series(several, "and")),
    }];
    if !valid.is_empty() && !invalid.is_empty() {
        sentences
            .push(format!("It rules out {}, and all that is stronger.", series(invalid, "and")));
    }
    if !judgement.undecided.is_empty() {
        let kinds = series(&judgement.undecided, "and");
        sentences.push(format!("It may also have {kinds}, for which the search gave up."));
    }
    sentences
}

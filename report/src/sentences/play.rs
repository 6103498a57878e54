//! What a player is told, on a terminal or on a page.

use simdb_checker::search::{Aim, Hint};
use simdb_checker::tasks::challenge::Attempt;
use simdb_checker::tasks::play::{Game, Notice};
use simdb_models::symptom::Symptom;

use crate::words::{Line, Tone, count, series};

pub fn invitation(game: &Game) -> String {
    let choices = series(&game.script().choices, "and");
    let chosen = if choices.is_empty() { choices } else { format!(" Here {choices}.") };
    format!("Choose who goes next, and try to {}.{chosen}", goal(game))
}

pub fn notice(notice: &Notice) -> Line {
    Tone::Wait.of(match notice {
        Notice::Races(ways) => {
            format!("The server races here. This is one of {}.", count(*ways, "way"))
        }
        Notice::ReplayEnded { client, moves } => {
            let moves = count(*moves, "move");
            format!("Here {client} cannot go next, so the replay ends after {moves}.")
        }
    })
}

pub fn hint(game: &Game, hint: Hint) -> Line {
    let goal = goal(game);
    let text = match hint {
        Hint::Issue(client) => {
            format!("let {} go next, and you can still {goal}", game.script().client(client).name)
        }
        Hint::Unreachable if !game.has_begun() => {
            format!(
                "no order of whole steps can {goal} here. Explore also tries what happens inside a statement, and other conditions; or try another engine or level"
            )
        }
        Hint::Unreachable => format!("from here no move can {goal}; undo, or restart"),
        Hint::Unknown => "there are too many ways on to tell".into(),
    };
    Tone::Strong.of(format!("Hint: {text}."))
}

/// What the hints aim at, to follow "try to".
fn goal(game: &Game) -> String {
    let script = game.script();
    let invariants = series(script.invariants.iter().map(|invariant| &invariant.name), "or");
    match (Aim::of(script), &script.header.about) {
        (Aim::Deadlock, _) => "cause a deadlock".into(),
        (Aim::Stall, _) => "cause a stall".into(),
        (Aim::WrongOrDeadlock, _) => "show an anomaly or a deadlock".into(),
        (_, Some(Symptom::Finding(finding))) => format!("show {}", finding.name()),
        _ if invariants.is_empty() => "show an anomaly".into(),
        _ => format!("break {invariants}"),
    }
}

/// Whether an answer to a challenge counts, and if not, why.
pub fn attempt(attempt: Attempt) -> Line {
    match attempt {
        Attempt::Solved => Tone::Good.of("Solved: no schedule breaks it now."),
        Attempt::Breakable => {
            Tone::Wait.of("It can still break. Change the SQL, the level or the engine.")
        }
        Attempt::StillAnomalous => {
            Tone::Wait.of("The invariant holds now, but the anomaly that broke it is still possible.")
        }
        Attempt::OtherInvariants => Tone::Bad.of("The invariant has to stay as it was."),
        Attempt::OtherWork => Tone::Bad.of(
            "The same clients have to do the same work: run one after another, they now leave other rows.",
        ),
        Attempt::LessWork => {
            Tone::Bad.of("Each client has to run to its end, and go on using the tables that it did.")
        }
        Attempt::Unproved => Tone::Wait.of("Not every schedule was tried, so nothing is proved."),
    }
}

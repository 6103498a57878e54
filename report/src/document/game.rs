//! A game as it stands, for a page on which the player chooses who goes next.

use serde::Serialize;
use simdb_checker::search::Hint;
use simdb_checker::tasks::play::{Game, Notice};
use simdb_models::diagnostic::Diagnostic;

use super::one_run::summary;
use super::{Exhibit, ListedStep};
use crate::sentences::play;
use crate::story::{Diagram, Scene, Story, Telling};
use crate::words::{Line, Tone};

/// The schedule so far, and the moves that are open.
#[derive(Serialize)]
pub struct Position {
    /// The goal, or at the end what came of the game.
    headline: Line,
    exhibit: Exhibit,
    /// The engine after the last move, or before the first.
    scene: Scene,
    /// The next step of each client that can go.
    ready: Vec<ListedStep>,
    /// The hint, and what the moves brought about.
    remarks: Vec<Line>,
    /// The client that the hint names.
    hinted: Option<usize>,
    /// The game is over, and an invariant is broken.
    broken: bool,
}

/// Shows the game, with the notices of its last move and a hint if one was asked for.
pub fn position(
    game: &Game,
    notices: &[Notice],
    hint: Option<Hint>,
) -> Result<Position, Diagnostic> {
    let ready = game.now().ready();
    let (story, scene) = Story::so_far(game.now(), Telling::Staged);
    let (headline, exhibit, broken) = if ready.is_empty() {
        let run = game.now().clone().finish()?;
        let judged = run.judge()?;
        let exhibit = Exhibit::new(String::new(), &run, &judged.anomalies, Telling::Staged);
        (summary(&run, &judged), exhibit, !run.trace.violated.is_empty())
    } else {
        let exhibit = Exhibit::of_story(String::new(), story, Diagram::default());
        (Tone::Strong.of(play::invitation(game)), exhibit, false)
    };
    let hint_line = hint.map(|hint| play::hint(game, hint));
    Ok(Position {
        headline,
        exhibit,
        scene,
        ready: ready.into_iter().map(|step| ListedStep::new(game.script(), step)).collect(),
        remarks: notices.iter().map(play::notice).chain(hint_line).collect(),
        hinted: if let Some(Hint::Issue(client)) = hint { Some(client.index()) } else { None },
        broken,
    })
}

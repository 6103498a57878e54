//! The screen of `simdb play`.

use simdb_checker::client::levels_in_use;
use simdb_checker::search::Hint;
use simdb_checker::tasks::play::{Game, Notice};
use simdb_models::diagnostic::Diagnostic;

use super::{Page, exhibit, lanes, scene};
use crate::document::{Exhibit, one_run};
use crate::sentences::play;
use crate::story::{Story, Telling};
use crate::words::{Line, Tone, server_at};

const HELP: [(&str, &str); 9] = [
    ("NAME or 1, 2, …", "send that client's next step; several in a line go in turn"),
    ("u, undo", "take back the last step"),
    ("v, versions", "show or hide each row's versions, and who sees them"),
    ("l, locks", "show or hide the locks and waits"),
    ("h, hint", "name a move from which something can still go wrong"),
    ("engine E", "play the same moves on postgres, mysql, mariadb, si, ssi or 2pl"),
    ("level L", "play the same moves at another isolation level"),
    ("r, restart", "begin again"),
    ("q, quit", "leave"),
];

/// What the player has asked to see of a game.
pub struct Board {
    /// Whether each row's versions are drawn.
    pub shows_versions: bool,
    /// Whether the locks and waits are drawn.
    pub shows_locks: bool,
    /// The answer to the player's last line.
    reply: Page,
}

impl Board {
    /// A board that shows only the schedule.
    pub fn new(width: usize) -> Board {
        Board { shows_versions: false, shows_locks: false, reply: Page::new(width) }
    }

    /// Drops the last answer. The terminal may have a new width by now.
    pub fn clear(&mut self, width: usize) {
        self.reply = Page::new(width);
    }

    /// Answers with the list of commands.
    pub fn help(&mut self) {
        for (command, meaning) in HELP {
            self.reply.definition(Tone::Strong.of(format!("  {command:17}")), Tone::Quiet, meaning);
        }
    }

    /// Answers with what was wrong with the line.
    pub fn problem(&mut self, problem: &Diagnostic) {
        self.reply.paragraph(Tone::Bad, &problem.to_string());
    }

    /// Answers with something that a move brought about.
    pub fn notice(&mut self, notice: Notice) {
        let Line { tone, text } = play::notice(&notice);
        self.reply.paragraph(tone, &text);
    }

    /// Answers with a hint for the game as it now stands.
    pub fn hint(&mut self, game: &Game, hint: Hint) {
        let Line { tone, text } = play::hint(game, hint);
        self.reply.paragraph(tone, &text);
    }

    /// The game as it stands, the answer to the last line, and the prompt.
    pub fn draw(&self, game: &Game) -> Result<Page, Diagnostic> {
        let mut page = Page::new(self.reply.width);
        let script = game.script();
        let levels = levels_in_use(game.now().simulation().program(), game.target().level);
        page.line(
            Tone::Strong,
            format!("{} on {}", script.file.name, server_at(game.target(), &levels)),
        );
        script
            .header
            .lesson
            .iter()
            .take(1)
            .for_each(|summary| page.paragraph(Tone::Quiet, summary));
        page.paragraph(Tone::Quiet, &play::invitation(game));
        let (story, inside) = Story::so_far(game.now(), Telling::Explained);
        if game.now().ready().is_empty() {
            draw_end(game, &mut page)?;
        } else if !story.beats.is_empty() {
            page.gap();
            lanes::draw(&mut page, &story);
        }
        if self.shows_versions {
            scene::versions(&mut page, &inside, &story.clients);
        }
        if self.shows_locks {
            scene::locks(&mut page, &inside, &story.clients);
        }
        draw_moves(game, &mut page);
        page.append(&self.reply);
        page.prompt("client, (u)ndo, (v)ersions, (l)ocks, (h)int, (q)uit or ? > ");
        Ok(page)
    }
}

fn draw_end(game: &Game, page: &mut Page) -> Result<(), Diagnostic> {
    let run = game.now().clone().finish()?;
    let judged = run.judge()?;
    exhibit(page, &Exhibit::new(String::new(), &run, &judged.anomalies, Telling::Explained));
    let summary = one_run::summary(&run, &judged);
    page.gap();
    page.paragraph(summary.tone, &format!("The end. {}", summary.text));
    Ok(())
}

fn draw_moves(game: &Game, page: &mut Page) {
    let script = game.script();
    let widest = script.clients.iter().map(|client| client.name.len()).max().unwrap_or_default();
    page.gap();
    for id in game.now().ready() {
        let (step, client) = (script.step(id), script.step(id).client);
        let label = format!("  [{}] {:widest$}  ", client.index() + 1, script.client(client).name);
        page.definition(Tone::Data.of(label), Tone::Plain, &step.sql.one_line());
    }
}

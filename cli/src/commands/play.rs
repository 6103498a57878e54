//! `simdb play`: the learner is the scheduler. It reads lines, so a pipe can play too.

use std::io::BufRead;

use clap::Args;
use simdb_checker::anomaly::Edges;
use simdb_checker::schedule::{Schedule, Simulation};
use simdb_checker::search::{self, Hint, Options};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ClientId;
use simdb_models::script::Script;
use simdb_models::symptom::Symptom;
use simdb_models::target::{Level, Target};
use simdb_scenarios::file;

use super::Exit;
use crate::options::{Choice, Subject};
use crate::output;
use crate::story::words::{count, series};
use crate::story::{Exhibit, Story, Telling, Tone, one_run};
use crate::terminal::{self, Page, lanes, scene};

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

#[derive(Args)]
pub struct Play {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    choice: Choice,
}

struct Game {
    play: Play,
    /// The schedule before any move, and after each.
    history: Vec<Schedule>,
    shows_versions: bool,
    shows_locks: bool,
    /// The answer to the last line.
    reply: Page,
}

impl Play {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let history = vec![self.start(self.subject.load()?.1)?];
        let mut game = Game {
            play: self,
            history,
            shows_versions: false,
            shows_locks: false,
            reply: Page::new(),
        };
        game.help();
        let mut lines = std::io::stdin().lock().lines();
        loop {
            output::screen(&game.board()?)?;
            let line = lines.next().transpose();
            let line =
                line.map_err(|error| Diagnostic::new(format!("cannot read the move: {error}")))?;
            let Some(line) = line.filter(|line| !game.means_quit(line.trim())) else { break };
            game.reply = Page::new();
            if let Err(problem) = game.obey(&line) {
                game.reply.paragraph(Tone::Bad, &problem.to_string());
            }
        }
        output::file("\n").map(|()| Exit::Fine)
    }

    fn start(&self, target: Target) -> Result<Schedule, Diagnostic> {
        let script = self.choice.pick(file::load(&self.subject.scenario, target.server())?)?;
        Ok(Schedule::new(&Simulation::new(&script, target, Edges::default())?))
    }
}

impl Game {
    fn now(&self) -> &Schedule {
        self.history.last().expect("the start is never undone")
    }

    fn script(&self) -> &Script {
        self.now().simulation().script()
    }

    fn target(&self) -> Target {
        self.now().simulation().engine().target()
    }

    /// A client's name wins over a command of the same spelling; the command has a longer one.
    fn client(&self, word: &str) -> Option<ClientId> {
        let script = self.script();
        let named =
            script.client_ids().find(|id| script.client(*id).name.eq_ignore_ascii_case(word));
        named.or_else(|| script.client_ids().nth(word.parse::<usize>().ok()?.checked_sub(1)?))
    }

    fn means_quit(&self, line: &str) -> bool {
        self.client(line).is_none() && ["q", "quit", "exit"].contains(&line.to_lowercase().as_str())
    }

    fn obey(&mut self, line: &str) -> Result<(), Diagnostic> {
        let line = line.to_lowercase();
        let mut words = line.split_whitespace();
        while let Some(word) = words.next() {
            if let Some(client) = self.client(word) {
                self.issue(client)?;
                continue;
            }
            match word {
                "u" | "undo" => self.history.truncate(self.history.len().max(2) - 1),
                "r" | "restart" => self.history.truncate(1),
                "v" | "versions" => self.shows_versions ^= true,
                "l" | "locks" => self.shows_locks ^= true,
                "h" | "hint" => self.hint()?,
                "?" | "help" => self.help(),
                "engine" => {
                    let target = Target::parse(words.next().unwrap_or_default());
                    self.switch(target.map_err(Diagnostic::new)?)?;
                }
                "level" => {
                    let level = Level::parse(&words.by_ref().collect::<Vec<_>>().join(" "));
                    self.switch(Target {
                        level: level.map_err(Diagnostic::new)?,
                        ..self.target()
                    })?;
                }
                _ => {
                    return Err(Diagnostic::new(format!(
                        "`{word}` is no client and no command; ? lists them"
                    )));
                }
            }
        }
        Ok(())
    }

    fn issue(&mut self, client: ClientId) -> Result<(), Diagnostic> {
        let mut ways = self.now().issue(client)?;
        if ways.len() > 1 {
            let text =
                format!("The server races here. This is one of {}.", count(ways.len(), "way"));
            self.reply.paragraph(Tone::Wait, &text);
        }
        self.history.push(ways.swap_remove(0));
        Ok(())
    }

    /// Makes the same moves on another target, as far as they can be made there.
    fn switch(&mut self, target: Target) -> Result<(), Diagnostic> {
        let script = self.script();
        let mover = |step| script.client(script.step(step).client).name.clone();
        let moves: Vec<String> = self.now().order().iter().copied().map(mover).collect();
        self.history = vec![self.play.start(target)?];
        for (made, name) in moves.iter().enumerate() {
            if self.client(name).is_none_or(|client| self.issue(client).is_err()) {
                let text = format!(
                    "Here {name} cannot go next, so the replay ends after {}.",
                    count(made, "move")
                );
                self.reply.paragraph(Tone::Wait, &text);
                break;
            }
        }
        Ok(())
    }

    /// What `explore` would call wrong, to follow "try to".
    fn goal(&self) -> String {
        let script = self.script();
        let invariants = series(script.invariants.iter().map(|invariant| &invariant.name), "or");
        match &script.header.about {
            Some(Symptom::Finding(finding)) => format!("show {}", finding.name()),
            _ if invariants.is_empty() => "show an anomaly".into(),
            _ => format!("break {invariants}"),
        }
    }

    fn hint(&mut self) -> Result<(), Diagnostic> {
        let goal = self.goal();
        let text = match search::hint(self.now(), &Options::default())? {
            Hint::Issue(client) => {
                format!(
                    "let {} go next, and you can still {goal}",
                    self.script().client(client).name
                )
            }
            Hint::Unreachable if self.history.len() == 1 => {
                format!("no order of whole steps can {goal} here; try another engine or level")
            }
            Hint::Unreachable => format!("from here no move can {goal}; undo, or restart"),
            Hint::Unknown => "there are too many ways on to tell".into(),
        };
        self.reply.paragraph(Tone::Strong, &format!("Hint: {text}."));
        Ok(())
    }

    fn help(&mut self) {
        for (command, meaning) in HELP {
            self.reply.definition(Tone::Strong.of(format!("  {command:17}")), Tone::Quiet, meaning);
        }
    }

    fn board(&self) -> Result<Page, Diagnostic> {
        let mut page = Page::new();
        let script = self.script();
        page.line(Tone::Strong, format!("{} on {}", script.file.name, self.target()));
        script
            .header
            .lesson
            .iter()
            .take(1)
            .for_each(|summary| page.paragraph(Tone::Quiet, summary));
        page.paragraph(Tone::Quiet, &format!("Choose who goes next, and try to {}.", self.goal()));
        let (story, inside) = Story::so_far(self.now());
        if self.now().ready().is_empty() {
            self.draw_end(&mut page)?;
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
        self.draw_moves(&mut page);
        page.append(&self.reply);
        page.prompt("client, (u)ndo, (v)ersions, (l)ocks, (h)int, (q)uit or ? > ");
        Ok(page)
    }

    fn draw_end(&self, page: &mut Page) -> Result<(), Diagnostic> {
        let run = self.now().clone().finish()?;
        let anomalies = run.anomalies()?;
        terminal::exhibit(page, &Exhibit::new(String::new(), &run, &anomalies, Telling::Explained));
        let summary = one_run::summary(&run, &anomalies);
        page.gap();
        page.paragraph(summary.tone, &format!("The end. {}", summary.text));
        Ok(())
    }

    fn draw_moves(&self, page: &mut Page) {
        let script = self.script();
        let widest =
            script.clients.iter().map(|client| client.name.len()).max().unwrap_or_default();
        page.gap();
        for id in self.now().ready() {
            let (step, client) = (script.step(id), script.step(id).client);
            let label =
                format!("  [{}] {:widest$}  ", client.index() + 1, script.client(client).name);
            page.definition(Tone::Data.of(label), Tone::Plain, &step.sql.one_line());
        }
    }
}

//! `simdb play`: the learner is the scheduler. It reads lines, so a pipe can play too.

use std::io::BufRead;

use clap::Args;
use simdb_checker::search::{self, Options};
use simdb_checker::tasks::play::Game;
use simdb_models::diagnostic::Diagnostic;
use simdb_models::target::{Level, Target};
use simdb_report::terminal::Board;

use crate::exit::Exit;
use crate::options::{Choice, Subject};
use crate::output;

#[derive(Args)]
pub struct PlayArgs {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    choice: Choice,
}

impl PlayArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let (_, target) = self.subject.load()?;
        let mut game = Game::new(self.subject.scenario(), self.choice.choose, target)?;
        let mut board = Board::new(output::width());
        board.help();
        let mut lines = std::io::stdin().lock().lines();
        loop {
            output::screen(&board.draw(&game)?)?;
            let unreadable =
                |error| Diagnostic::environment(format!("cannot read the move: {error}"));
            let line = lines.next().transpose().map_err(unreadable)?;
            let Some(line) = line.filter(|line| !means_quit(&game, line.trim())) else { break };
            board.clear(output::width());
            if let Err(problem) = obey(&mut game, &mut board, &line) {
                board.problem(&problem);
            }
        }
        output::file("\n").map(|()| Exit::Fine)
    }
}

fn means_quit(game: &Game, line: &str) -> bool {
    game.client(line).is_none() && ["q", "quit", "exit"].contains(&line.to_lowercase().as_str())
}

/// A client's name wins over a command of the same spelling; the command has a longer one.
fn obey(game: &mut Game, board: &mut Board, line: &str) -> Result<(), Diagnostic> {
    let line = line.to_lowercase();
    let mut words = line.split_whitespace();
    while let Some(word) = words.next() {
        if let Some(client) = game.client(word) {
            game.issue(client)?.into_iter().for_each(|notice| board.notice(notice));
            continue;
        }
        match word {
            "u" | "undo" => game.undo(),
            "r" | "restart" => game.restart(),
            "v" | "versions" => board.shows_versions ^= true,
            "l" | "locks" => board.shows_locks ^= true,
            "h" | "hint" => board.hint(game, search::hint(game.now(), &Options::default())?),
            "?" | "help" => board.help(),
            "engine" | "level" => {
                let target = if word == "engine" {
                    Target::parse(words.next().unwrap_or_default())
                } else {
                    let level = Level::parse(&words.by_ref().collect::<Vec<_>>().join(" "));
                    level.map(|level| Target { level, ..game.target() })
                };
                let notices = game.switch(target.map_err(Diagnostic::new)?)?;
                notices.into_iter().for_each(|notice| board.notice(notice));
            }
            _ => {
                let message = format!("`{word}` is no client and no command; ? lists them");
                return Err(Diagnostic::new(message));
            }
        }
    }
    Ok(())
}

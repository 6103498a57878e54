//! The `simdb` binary, driven as a user drives it. No test here needs a server.

mod architecture;
mod bad_input;
mod conditions;
mod docs;
mod exploring;
mod formats;
mod histories;
mod library;
mod races;
mod secrets;
mod suites;
mod traces;
mod transcripts;
mod verdicts;

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

/// How one call ended.
#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

/// An empty folder to work in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Desk {
        Desk(TempDir::new().unwrap())
    }

    fn with(name: &str, text: &str) -> Desk {
        let desk = Desk::new();
        desk.write(name, text);
        desk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// `line` is split as a shell would split it.
    fn command(&self, line: &str) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_simdb"));
        command.current_dir(self.path()).args(shlex::split(line).unwrap()).env("COLUMNS", "80");
        command.env_remove("DATABASE_URL").env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    fn simdb(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }
}

fn simdb(line: &str) -> Ran {
    Desk::new().simdb(line)
}

fn typed(line: &str, input: &str) -> Ran {
    Ran::of(Desk::new().command(line).write_stdin(input))
}

impl Ran {
    fn of(command: &mut assert_cmd::Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    /// Standard output has this text, wherever its lines are broken.
    #[track_caller]
    fn says(self, text: &str) -> Ran {
        let words = self.out.split_whitespace().filter(|word| *word != "│").collect::<Vec<_>>();
        assert!(words.join(" ").contains(text), "no `{text}` in\n{}{}", self.out, self.err);
        self
    }

    /// It is refused as bad input, with this text on standard error and nothing on standard output.
    #[track_caller]
    fn refuses(self, text: &str) -> Ran {
        assert!(self.err.contains(text) && self.out.is_empty(), "no `{text}` in {self:#?}");
        self.exits(2)
    }

    fn first_line(&self) -> &str {
        self.out.lines().next().unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

//! `simdb capture`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{ArgGroup, Args};
use simdb_models::diagnostic::Diagnostic;
use simdb_recorder::capture::{MAX_ROWS, Proxy};

use crate::exit::Exit;
use crate::{child, output, watch};

#[derive(Args)]
#[command(group(ArgGroup::new("application").required(true)))]
pub struct CaptureArgs {
    /// The folder to write; it will hold the database's rows, so it is yours alone and git ignores it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The database that the application uses: postgres://… or mysql://…, completed as by psql or mysql
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    url: String,
    /// Run no command: print a DATABASE_URL for an application that you start, and record until Ctrl-C
    #[arg(long, value_name = "PORT", group = "application", num_args = 0..=1, default_missing_value = "0")]
    listen: Option<u16>,
    /// Keep at most this many rows of each table and of each result
    #[arg(long, value_name = "N", default_value_t = MAX_ROWS as u32, value_parser = clap::value_parser!(u32).range(1..))]
    max_rows: u32,
    /// The application or its tests, which must connect to what DATABASE_URL says
    #[arg(last = true, group = "application")]
    command: Vec<OsString>,
}

impl CaptureArgs {
    pub fn execute(self) -> Result<Exit, Diagnostic> {
        let proxy =
            Proxy::start(&self.url, &self.out, self.listen.unwrap_or(0), self.max_rows as usize)?;
        let code = match self.command.split_first() {
            Some((program, arguments)) => child::run(program, arguments, proxy.variables()),
            None => listen(&proxy).map(|()| 0),
        };
        let (summary, code) = (proxy.finish(), code?);
        summary.notes.iter().for_each(|note| output::note(note));
        let out = self.out.display();
        output::note(&match summary.statements {
            0 => {
                "no statement was captured; the application must connect to what DATABASE_URL says"
                    .to_owned()
            }
            1 => format!("captured 1 statement; next, run `simdb races {out}`"),
            count => format!("captured {count} statements; next, run `simdb races {out}`"),
        });
        let gaps = summary
            .gaps
            .iter()
            .map(|gap| Diagnostic::environment(format!("the capture is not whole: {gap}")));
        match (Diagnostic::together(gaps), code) {
            (gaps, 0) => gaps.map_or(Ok(Exit::Fine), Err),
            (gaps, code) => {
                gaps.iter().for_each(output::error);
                std::process::exit(code)
            }
        }
    }
}

fn listen(proxy: &Proxy) -> Result<(), Diagnostic> {
    let interrupt = Arc::new(AtomicBool::new(false));
    watch::interrupt_sets(&interrupt);
    output::file(&format!("{}\n", proxy.variables()[0].1))?;
    output::note(
        "give the application this as DATABASE_URL; it is good until Ctrl-C ends the capture",
    );
    while !interrupt.load(Ordering::Relaxed) {
        std::thread::sleep(child::POLL);
    }
    Ok(())
}

//! Takes a scenario apart, largest pieces first, for as long as a test still fails.

use std::collections::HashSet;

use simdb_models::profile::Server;
use simdb_models::script::{Script, Sql};
use simdb_scenarios::file;
use simdb_sql::ValueRows;

use crate::tasks::ddmin::ddmin;
use crate::tasks::rewrite::{reread, transactions};

/// Drops transactions, then statements, then rows, until none can go. `fails` is true of `script`, and
/// is asked once about each smaller scenario that parses.
pub fn minimize<E>(
    script: &Script,
    server: Server,
    fails: impl FnMut(&Script) -> Result<bool, E>,
) -> Result<Script, E> {
    let mut state = Minimizer { best: script.clone(), server, fails, rejected: HashSet::new() };
    loop {
        let before = file::print(&state.best);
        state.drop_steps(transactions(&state.best))?;
        state.drop_steps((0..state.best.steps.len()).map(|step| vec![step]).collect())?;
        state.drop_from(state.best.invariants.clone(), |script, kept| {
            script.invariants = kept.to_vec()
        })?;
        state.drop_from(state.best.setup.clone(), |script, kept| script.setup = kept.to_vec())?;
        for at in 0..state.best.setup.len() {
            state.drop_rows(|script| &mut script.setup[at])?;
        }
        for at in 0..state.best.steps.len() {
            state.drop_rows(|script| &mut script.steps[at].sql)?;
        }
        // A round that drops nothing has tried every single piece, which proves the result 1-minimal.
        if file::print(&state.best) == before {
            return Ok(state.best);
        }
    }
}

struct Minimizer<F> {
    best: Script,
    server: Server,
    fails: F,
    rejected: HashSet<String>,
}

impl<E, F: FnMut(&Script) -> Result<bool, E>> Minimizer<F> {
    fn drop_from<T: Clone>(
        &mut self,
        pieces: Vec<T>,
        keep: impl Fn(&mut Script, &[T]),
    ) -> Result<(), E> {
        let whole = self.best.clone();
        let still_fails = |kept: &[T]| {
            let mut edited = whole.clone();
            keep(&mut edited, kept);
            self.adopt_if_failing(&edited)
        };
        ddmin(pieces, still_fails).map(drop)
    }

    fn drop_steps(&mut self, groups: Vec<Vec<usize>>) -> Result<(), E> {
        self.drop_from(groups, |script, kept| {
            let mut numbers = 0..;
            script.steps.retain(|_| {
                numbers.next().is_some_and(|at| kept.iter().any(|group| group.contains(&at)))
            });
        })
    }

    fn drop_rows(&mut self, statement: impl Fn(&mut Script) -> &mut Sql) -> Result<(), E> {
        let sql = statement(&mut self.best).clone();
        let Some(all) = ValueRows::of(&sql, self.server).filter(|values| values.rows.len() > 1)
        else {
            return Ok(());
        };
        self.drop_from(all.rows.clone(), |script, kept| {
            let mut fewer = all.clone();
            // With no row left it would be another statement, and dropping statements was tried.
            fewer.rows = if kept.is_empty() { all.rows.clone() } else { kept.to_vec() };
            statement(script).text = fewer.text();
        })
    }

    fn adopt_if_failing(&mut self, edited: &Script) -> Result<bool, E> {
        let text = file::print(edited);
        if self.rejected.contains(&text) || text.len() >= file::print(&self.best).len() {
            return Ok(false);
        }
        match reread(edited, self.server) {
            Ok(smaller) if (self.fails)(&smaller)? => {
                self.best = smaller;
                Ok(true)
            }
            _ => {
                self.rejected.insert(text);
                Ok(false)
            }
        }
    }
}

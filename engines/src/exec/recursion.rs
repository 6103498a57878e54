//! Recursive WITH, which is a loop.
//!
//! The first query fills a working table. Each round runs the second query on that table, and its rows
//! become the next working table, until a round gives none. Each row is passed on as soon as it is found,
//! so a LIMIT ends a recursion that has no end of its own, and takes no lock beyond its last row.
//! Source: PostgreSQL, `ExecRecursiveUnion`; MySQL, `MaterializeIterator::MaterializeRecursive`.

use simdb_models::error::{Failure, SqlError};
use simdb_models::id::SourceId;
use simdb_models::profile::Server;
use simdb_models::sql::Select;
use simdb_models::value::{Row, Type, Value};

use super::group::RowSet;
use super::join::Emit;
use super::select::check_size;
use super::{ENOUGH, ExecResult, Executor, Flow, MORE, for_each_row, project};

/// MySQL's `cte_max_recursion_depth`, and MariaDB's `max_recursive_iterations`.
const INNODB_ROUNDS: usize = 1000;
/// PostgreSQL has no limit, and would run until it is cancelled.
const MAX_ROUNDS: usize = 10_000;

pub(super) fn for_each<'a, X: Executor<'a>>(
    x: &mut X,
    [start, step]: [&Select; 2],
    all: bool,
    previous: SourceId,
    emit: Emit<'_, X>,
) -> ExecResult<Flow> {
    let server = x.frame().rules.server;
    let mut seen = RowSet::new(start.outputs.iter().map(|output| &output.expr));
    let mut widths = TextWidths::of(start);
    let (mut round, mut total) = (0, 0);
    loop {
        let (block, mut found) = (if round == 0 { start } else { step }, Vec::new());
        let flow = for_each_row(x, block, &mut |x| {
            let row = project(x, &block.outputs)?;
            if !server.is_postgres() {
                widths.admit(&row, round == 0)?;
            }
            if !all && !seen.insert(row.clone()) {
                return Ok(MORE);
            }
            found.push(row.clone());
            check_size(total + found.len())?;
            emit(x, row)
        })?;
        if flow.is_break() {
            return Ok(ENOUGH);
        }
        if found.is_empty() {
            return Ok(MORE);
        }
        (round, total) = (round + 1, total + found.len());
        check_rounds(server, round)?;
        let column =
            |at| Value::Array(found.iter().map(|row: &Row| Value::clone(&row[at])).collect());
        x.frame().bind(previous, (0..start.outputs.len()).map(column).collect(), None);
    }
}

fn check_rounds(server: Server, round: usize) -> Result<(), Failure> {
    let limit = if server.is_postgres() { MAX_ROUNDS } else { INNODB_ROUNDS };
    match server {
        _ if round <= limit => Ok(()),
        Server::Mysql => {
            Err(SqlError::new("3636", format!("Recursive query aborted after {round} iterations."))
                .into())
        }
        _ => {
            Err(Failure::unmodelled(format!("a recursive WITH query of more than {limit} rounds")))
        }
    }
}

/// MySQL and MariaDB make each column as wide as the first query can fill it. The model knows that width
/// only where a type declares it, and otherwise that it is no less than the longest value.
struct TextWidths(Vec<usize>);

impl TextWidths {
    fn of(start: &Select) -> TextWidths {
        let declared = start.outputs.iter().map(|output| match output.expr.ty {
            Type::Text { limit: Some(limit), .. } => limit as usize,
            _ => 0,
        });
        TextWidths(declared.collect())
    }

    fn admit(&mut self, row: &[Value], is_first_round: bool) -> Result<(), Failure> {
        for (width, value) in self.0.iter_mut().zip(row) {
            let length = value.as_str().map_or(0, |text| text.chars().count());
            if length > *width && !is_first_round {
                return Err(Failure::unmodelled(
                    "text that outgrows its column in a recursive WITH query; CAST the first value to CHAR(n)",
                ));
            }
            *width = length.max(*width);
        }
        Ok(())
    }
}

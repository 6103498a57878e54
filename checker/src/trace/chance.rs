//! Hides the values that a real server draws by chance or reads from its clock.
//!
//! The model's random uuids are its own, and `ON UPDATE CURRENT_TIMESTAMP` cannot be pinned to the model's
//! instant as `now()` can. Both are masked, and only in a scenario that can produce them.

use std::collections::HashSet;

use simdb_models::program::Program;
use simdb_models::trace::Trace;
use simdb_models::value::NOW;

use crate::statements::draws_uuids;

/// Both traces with such values masked, or `None` if the scenario has none.
pub(super) fn masked(program: &Program, predicted: &Trace, recorded: &Trace) -> Option<[Trace; 2]> {
    let draws_uuids = draws_uuids(program, program.statements.iter().map(|bound| &bound.statement));
    let mut columns = program.schema.tables.iter().flat_map(|table| &table.columns);
    let reads_clock = columns.any(|column| column.on_update.is_some());
    if !draws_uuids && !reads_clock {
        return None;
    }
    let mut traces = [predicted.clone(), recorded.clone()];
    let foreseen: HashSet<String> = cells(&mut traces[0]).map(|cell| cell.clone()).collect();
    let (written, now) =
        (program.script.file.text.to_lowercase(), NOW.to_string().replace('T', " "));
    for cell in traces.iter_mut().flat_map(cells) {
        if draws_uuids
            && has_shape(cell, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")
            && !written.contains(&*cell)
        {
            "a random uuid".clone_into(cell);
        } else if reads_clock
            && has_shape(cell, "xxxx-xx-xx xx:xx:xx")
            && (cell.starts_with(&now) || !foreseen.contains(cell))
        {
            "the current time".clone_into(cell);
        }
    }
    Some(traces)
}

fn cells(trace: &mut Trace) -> impl Iterator<Item = &mut String> {
    let results = trace.steps.iter_mut().flat_map(|step| &mut step.rows);
    results.chain(trace.tables.values_mut()).flatten().flatten().flatten()
}

/// Whether the text starts as `shape` does, where `x` is a digit.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(own, wanted): (char, char)| {
        if wanted == 'x' { own.is_ascii_hexdigit() } else { own == wanted }
    };
    text.len() >= shape.len() && text.chars().zip(shape.chars()).all(fits)
}

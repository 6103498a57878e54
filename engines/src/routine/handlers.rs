//! Which handler an error goes to.

use simdb_models::error::SqlError;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::routine::{Condition, Handler, Instruction, Raise, Severity};
use simdb_models::sql::{ExprKind, Statement};

/// The SQLSTATE of MySQL's and MariaDB's errors, where it is not HY000. Source: MySQL,
/// `share/messages_to_clients.txt`.
#[rustfmt::skip]
const STATES: [(&str, &[&str]); 26] = [
    ("01000", &["1265"]),
    ("02000", &["1329"]),
    ("0A000", &["1312", "1415", "1845", "1846"]),
    ("0K000", &["1645"]),
    ("20000", &["1339"]),
    ("21000", &["1222", "1241", "1242"]),
    ("21S01", &["1136"]),
    ("22001", &["1406"]),
    ("22003", &["1264", "1690"]),
    ("22004", &["1138", "1263"]),
    ("22007", &["1292"]),
    ("22008", &["1441"]),
    ("22012", &["1365"]),
    ("22018", &["3156"]),
    ("22032", &["3140", "3141", "3158"]),
    ("23000", &["1048", "1052", "1062", "1451", "1452", "1761", "4025"]),
    ("24000", &["1325", "1326"]),
    ("25001", &["1568"]),
    ("25006", &["1792"]),
    ("2F005", &["1321"]),
    ("40001", &["1213"]),
    ("42000", &[
        "1055", "1056", "1059", "1061", "1064", "1066", "1067", "1068", "1071", "1072", "1074", "1091",
        "1101", "1110", "1139", "1140", "1171", "1172", "1176", "1231", "1232", "1235", "1304", "1305",
        "1318", "1582", "1701", "3057", "3143", "3149", "3153", "3154", "3165", "3667", "4163",
    ]),
    ("42S01", &["1050"]),
    ("42S02", &["1051", "1146"]),
    ("42S21", &["1060"]),
    ("42S22", &["1054"]),
];

/// The warnings of a value that does not fit, outside a write.
const WARNINGS: [&str; 7] = ["1292", "1365", "1411", "1441", "22007", "22008", "22012"];
/// IGNORE turns none of these into a warning.
const NEVER_IGNORED: [&str; 5] = ["1205", "1213", "1329", "02000", "40001"];

/// On MySQL and MariaDB a handler that names a number or a SQLSTATE also runs for a warning that has it, and
/// the model keeps no warnings.
pub(super) fn may_catch_warning(handler: &Handler, statement: &Statement) -> bool {
    let Some(data) = statement.as_data() else { return false };
    let mut named = handler.conditions.iter().filter_map(|condition| match condition {
        Condition::Number(code) | Condition::State(code) => Some(code.as_str()),
        Condition::NotFound | Condition::AnyError => None,
    });
    if let Some(write) = data.body.as_write() {
        return write.ignore && named.any(|code| !NEVER_IGNORED.contains(&code));
    }
    let mut computes = false;
    if named.any(|code| WARNINGS.contains(&code)) {
        data.body.walk(&mut |expr| {
            computes |= matches!(expr.kind, ExprKind::Cast(..) | ExprKind::Call(..));
        });
    }
    computes
}

/// PostgreSQL takes the first that matches. Source: `exception_matches_conditions`.
pub(super) fn first_match<'h>(handlers: &'h [Handler], error: &SqlError) -> Option<&'h Handler> {
    let matches = |condition: &Condition| match condition {
        // A cancelled query and a failed ASSERT are caught only by name.
        Condition::AnyError => !matches!(error.code, "57014" | "P0004"),
        Condition::State(state) => {
            state == error.code || state.ends_with("000") && error.code.starts_with(&state[..2])
        }
        Condition::Number(_) | Condition::NotFound => false,
    };
    handlers.iter().find(|handler| handler.conditions.iter().any(matches))
}

/// MySQL and MariaDB take the most particular of a block's. Source: `sp_pcontext::find_handler`.
pub(super) fn best_match<'h>(
    handlers: &'h [Handler],
    error: &SqlError,
    state: &str,
) -> Option<&'h Handler> {
    let matches = |condition: &&Condition| match condition {
        Condition::Number(number) => number == error.code,
        Condition::State(wanted) => wanted == state,
        Condition::NotFound => state.starts_with("02"),
        Condition::AnyError => !matches!(&state[..2], "01" | "02"),
    };
    let matching = handlers.iter().filter_map(|handler| {
        handler.conditions.iter().filter(matches).min().map(|condition| (condition, handler))
    });
    matching.min_by_key(|(condition, _)| *condition).map(|(_, handler)| handler)
}

/// The SQLSTATE that goes with an error of MySQL or MariaDB. An error carries only its number, so for
/// one that a SIGNAL may have raised, this looks at the SIGNALs. `None` if they leave it open.
pub(super) fn state_of(program: &Program, error: &SqlError) -> Option<&'static str> {
    let instructions = program.routines.values().flat_map(|routine| routine.instructions());
    let mut signalled = instructions.filter_map(|instruction| match instruction {
        Instruction::Raise(Raise { severity: Severity::Error { code, state }, pieces, .. })
            if *code == error.code && (pieces.len() > 1 || pieces[0] == *error.message) =>
        {
            *state
        }
        _ => None,
    });
    match signalled.next() {
        Some(first) => signalled.all(|state| state == first).then_some(first),
        None if error.code == "1366" && program.server() == Server::Mariadb => Some("22007"),
        None if error.code == "1369" && program.server() == Server::Mariadb => Some("44000"),
        None => {
            let known = STATES.iter().find(|(_, codes)| codes.contains(&error.code));
            Some(known.map_or("HY000", |(state, _)| state))
        }
    }
}

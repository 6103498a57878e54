//! Forgets the order of transaction ids, and the commits that a snapshot has no use for.
//!
//! **The order of ids** is read in one place: a waiter that finds several holders on a row waits for
//! them lowest id first. Only FOR SHARE and FOR KEY SHARE let two transactions hold one row, so without
//! them any fixed order will do.
//!
//! **A commit is invisible** to each snapshot that exists at that moment, and so the state remembers who
//! was in the middle of a statement at each commit. But at READ COMMITTED most statements use their
//! snapshot for one scan, and once that has listed its rows they look at no others. A commit that
//! wrote none of those rows may as well be visible to them:
//!
//! ```text
//! a: UPDATE t SET v = 1 WHERE id = 1     takes its snapshot, lists row 1, and waits for its lock
//! b: COMMIT                              wrote only row 2, so a's snapshot need not remember it
//! ```

use simdb_models::id::{ClientId, RowId, TableId, TxnId};
use simdb_models::program::Program;
use simdb_models::protocol::Command;
use simdb_models::sql::{DataStatement, ExprKind, Write};
use smallvec::SmallVec;

use crate::postgres::executor::{Listing, Logged};
use crate::postgres::prepared::is_upsert;
use crate::postgres::session::{Activity, Session};
use crate::postgres::state::State;
use crate::postgres::storage::Slot;

pub fn forget_id_order(state: &mut State) {
    if !state.transactions.running.is_sorted() {
        state.transactions.edit().running.sort_unstable();
    }
}

/// By `StatementId`: whether the statement uses its snapshot for one scan of one table, and for
/// nothing else.
pub struct SingleScans(Vec<bool>);

impl SingleScans {
    pub fn of(program: &Program) -> SingleScans {
        let scans_once = |statement: &DataStatement| {
            statement.blocks().count() == 1
                && statement.blocks().all(|block| block.from.len() == 1)
                && !statement.writes().any(|write| is_upsert(write) || returns_subquery(write))
        };
        let statements = program.statements.iter();
        SingleScans(
            statements.map(|bound| bound.statement.as_data().is_some_and(scans_once)).collect(),
        )
    }

    /// Shows the commit that `txn` has just made to each statement that will not look at its rows.
    pub fn reveal_unrelated_commit(&self, state: &mut State, txn: TxnId) {
        let commits = &state.transactions.recent_commits;
        let Some(at) = commits.iter().position(|commit| commit.txn == txn) else { return };
        let is_unrelated =
            |&client: &ClientId| self.has_passed_over(state.sessions.of(client), &commits[at].rows);
        let unrelated: SmallVec<[ClientId; 8]> =
            state.sessions.clients().filter(is_unrelated).collect();
        if !unrelated.is_empty() {
            let commit = &mut state.transactions.edit().recent_commits[at];
            unrelated.into_iter().for_each(|client| commit.reveal_to(client, Slot::ACTIVE));
            state.freeze();
        }
    }

    /// Whether the session's running query has made its only scan, and listed some rows but none of
    /// the sorted `written` ones.
    fn has_passed_over(&self, session: &Session, written: &[(TableId, RowId)]) -> bool {
        let Activity::Running(request, log) = &session.activity else { return false };
        if session.characteristics().keeps_snapshot() {
            return false;
        }
        let newest_first = || {
            log.answers().rev().filter_map(|answer| match answer {
                Logged::Listing(listing) => Some(listing),
                _ => None,
            })
        };
        // A foreign-key query takes a snapshot of its own, and makes its one scan in the same move.
        let Some(&Listing { table, command, .. }) = newest_first().next() else { return false };
        let scans_once = command.is_nested()
            || matches!(request.command, Command::Run(statement) if self.0[statement.index()]);
        let of_query = newest_first().take_while(|listing| listing.command == command);
        let mut rows = of_query.flat_map(Listing::rows).peekable();
        scans_once
            && rows.peek().is_some()
            && rows.all(|row| written.binary_search(&(table, row)).is_err())
    }
}

/// A subquery in RETURNING is one block, but it scans once for each row that is written.
fn returns_subquery(write: &Write) -> bool {
    let is_subquery = |kind: &ExprKind| matches!(kind, ExprKind::Subquery(..));
    write.returning.iter().flatten().any(|output| output.expr.contains(is_subquery))
}

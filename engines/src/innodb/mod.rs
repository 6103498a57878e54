//! InnoDB.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::event::Events;
use simdb_models::history::History;
use simdb_models::id::{ClientId, StatementId, TableId, TxnId};
use simdb_models::inspection::Inspection;
use simdb_models::program::Program;
use simdb_models::protocol::{Reply, Request};
use simdb_models::target::Level;
use simdb_models::value::Row;
use std::sync::Arc;

use crate::mechanism::{AssumedPath, Granularity, Mechanism, Move, Moves, Pace, Planning};

pub struct Innodb;

impl Mechanism for Innodb {
    type State = ();
    fn new(_program: Arc<Program>, _level: Level, _planning: Planning) -> Result<Self, Diagnostic> {
        todo!()
    }
    fn assumed_paths(&self) -> Vec<AssumedPath> {
        todo!()
    }
    fn assumptions(&self) -> Vec<String> {
        todo!()
    }
    fn empty(&self) -> Self::State {
        todo!()
    }
    fn finish_setup(&self, _state: &mut Self::State, _history: History) {
        todo!()
    }
    fn submit(&self, _state: &mut Self::State, _request: Request) {
        todo!()
    }
    fn moves(&self, _state: &Self::State, _granularity: Granularity) -> Moves {
        todo!()
    }
    fn advance(&self, _state: &mut Self::State, _next: Move, _pace: Pace, _events: &mut Events) {
        todo!()
    }
    fn take_reply(&self, _state: &mut Self::State, _client: ClientId) -> Option<Reply> {
        todo!()
    }
    fn transaction(&self, _state: &Self::State, _client: ClientId) -> Option<TxnId> {
        todo!()
    }
    fn disconnect(&self, _state: &mut Self::State, _client: ClientId, _events: &mut Events) {
        todo!()
    }
    fn restart(&self, _state: &mut Self::State) {
        todo!()
    }
    fn committed_rows(&self, _state: &Self::State, _table: TableId) -> Vec<Row> {
        todo!()
    }
    fn history<'s>(&self, _state: &'s Self::State) -> &'s History {
        todo!()
    }
    fn inspect(&self, _state: &Self::State) -> Inspection {
        todo!()
    }
}

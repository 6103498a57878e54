//! What the proxy knows of a database's rows, and what each write makes it forget.
//!
//! A database has one view of what is committed. A transaction starts from a copy of it, forgets the
//! tables that it writes, and reads them again as it sees them. When it ends, the committed view forgets
//! them too. So a table is read once for each write of it, however many connections there are.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use simdb_models::profile::Server;

use super::catalog::Catalog;
use super::journal::{Contents, Journal};

/// What all the connections of one run share.
pub struct Recording {
    pub server: Server,
    /// The most rows that are kept of a table, or of a result.
    pub max_rows: usize,
    pub journal: Mutex<Journal>,
    pub databases: Mutex<HashMap<String, Arc<Database>>>,
}

#[derive(Default)]
pub struct Database {
    pub committed: Mutex<Committed>,
    /// Held while the proxy reads. A statement that excludes readers first waits for that, and keeps a
    /// clone of what is inside until it ends. The proxy reads nothing while there is such a clone.
    pub gate: Mutex<Arc<()>>,
}

#[derive(Default)]
pub struct Committed {
    pub view: View,
    /// The writes of all the transactions that have ended, for those that are still open to catch up on.
    pub log: Vec<Write>,
    /// The latest statement that chose a search path or a role, on which the tables' names depend.
    pub choice_of_names: String,
}

/// What a statement may have changed.
#[derive(Clone)]
pub enum Write {
    Tables(Vec<Arc<str>>),
    AllRows,
    Schema,
}

#[derive(Clone, Default)]
pub struct View {
    /// With the position of its schema among the records.
    pub catalog: Option<(usize, Arc<Catalog>)>,
    /// The tables that have not been written since they were read.
    pub contents: Arc<Contents>,
    /// The position of the whole among the records, while nothing of it is forgotten.
    pub state: Option<usize>,
}

impl View {
    pub fn forget(&mut self, write: &Write) {
        self.state = None;
        match write {
            Write::Tables(tables) => {
                let contents = Arc::make_mut(&mut self.contents);
                for table in tables {
                    contents.remove(table);
                }
            }
            Write::AllRows => self.contents = Arc::default(),
            Write::Schema => *self = View::default(),
        }
    }
}

impl Committed {
    pub fn add(&mut self, write: Write) {
        self.view.forget(&write);
        self.log.push(write);
    }
}

impl Recording {
    pub fn lose_track(&self) {
        let gap = "a connection has used a part of the protocol that simdb does not follow";
        locked(&self.journal).add_gap(gap.to_owned());
    }

    pub fn database(&self, name: &str) -> Arc<Database> {
        locked(&self.databases).entry(name.to_owned()).or_default().clone()
    }
}

/// One connection's panic must not take down the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

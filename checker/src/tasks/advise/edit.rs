//! One change to a scenario: what it is called, and what it does to the file's text.

use std::ops::Range;

use itertools::Itertools;
use simdb_models::profile::Server;
use simdb_models::script::Role;
use simdb_models::sort;
use simdb_models::target::Level;
use simdb_scenarios::file::{Draft, Line};

/// One remedy, applied in one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    /// What it does.
    pub remedy: Remedy,
    /// The steps that it is about, as positions in the original `Script::steps`.
    pub steps: Vec<usize>,
    /// The steps before which it takes a lock in a statement of its own, if it does.
    pub locks_before: Vec<usize>,
    /// The lock that it takes on rows, if the remedy leaves a choice.
    pub lock: Option<Strength>,
    /// The weakest lock that is worth trying in its place.
    pub(super) weakest: Strength,
    pub(super) patches: Vec<Patch>,
}

/// A kind of change. They are in the order in which a description lists them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Remedy {
    /// An UPDATE works from the row as it then is, and not from what was read before.
    AtomicUpdate {
        /// The test that was made of the read is in its WHERE.
        is_guarded: bool,
        /// The read before it is gone, or now follows it.
        replaces_read: bool,
        /// The arithmetic was worked out from recorded values.
        is_inferred: bool,
    },
    /// An UPDATE no longer writes back the columns that it does not change.
    ChangedColumns {
        /// The read before it is gone, or now follows it.
        replaces_read: bool,
    },
    /// An UPDATE finds its row only if these columns are as they were read.
    VersionCheck(Vec<String>),
    /// A unique index, written `table (columns)`.
    UniqueIndex(String),
    /// What an INSERT does when it meets a duplicate.
    OnDuplicate(OnDuplicate),
    /// A WITH query picks and locks the rows of a queue, once.
    ClaimWith,
    /// A locking clause on a plain read.
    Lock,
    /// A read of a queue locks its rows, and passes over those that are taken.
    SkipLocked,
    /// Another lock in place of the one that a read takes.
    ChangeLock,
    /// A transaction starts by locking its rows' parent in this table.
    LockParent(String),
    /// A transaction starts by locking all its rows of this table, in key order.
    LockRows(String),
    /// Neighbouring writes go by table and key.
    SortWrites,
    /// The rows of an INSERT are sorted.
    SortRows,
    /// An index, written `table (columns)`, so that a search passes and locks less.
    Index(String),
    /// A statement names the new index, so that no plan passes it by.
    ForceIndex,
    /// A plain read finds the rows, and the write then takes them by their key.
    FindFirst,
    /// An advisory lock is held for a whole transaction.
    AdvisoryLock {
        /// It is taken before BEGIN, and released after the end.
        of_session: bool,
    },
    /// An advisory lock is kept until the transaction has ended.
    UnlockAfterCommit,
    /// DDL locks this table first, as the application does.
    LockTable(String),
    /// DDL takes a lock that lets writes go on.
    Concurrently,
    /// A constraint is added NOT VALID under a lock timeout, and the rows are checked afterwards under a weaker lock.
    NotValid,
    /// DDL gives up if it does not soon get its lock.
    LockTimeout,
    /// One transaction round statements that belong together.
    Wrap,
    /// Each of a client's transactions runs at this level.
    Level(Level),
    /// Each of a client's transactions gets this many attempts.
    Retry(u8),
}

/// The ways to handle a duplicate key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OnDuplicate {
    /// The INSERT and the UPDATE beside it become one statement.
    Update,
    /// The INSERT does nothing.
    Ignore,
    /// Likewise, and it no longer waits for a search to find nothing.
    InsertFirst,
    /// The INSERT fails, and its transaction starts again.
    StartAgain,
    /// The INSERT fails, and the rest is up to the application.
    Fail,
}

/// How strongly a read locks its rows, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strength {
    /// PostgreSQL's: the row stays, and keeps its key.
    KeyShare,
    /// Nobody changes the row.
    Share,
    /// PostgreSQL's: exclusive, but for the checks of foreign keys that point to the row.
    NoKeyUpdate,
    /// Exclusive.
    Update,
}

impl Strength {
    /// Those that the server has, weakest first.
    pub(super) fn all(server: Server) -> &'static [Strength] {
        use Strength::{KeyShare, NoKeyUpdate, Share, Update};
        if server.is_postgres() {
            &[KeyShare, Share, NoKeyUpdate, Update]
        } else {
            &[Share, Update]
        }
    }

    /// The clause that asks for it.
    pub fn clause(self, server: Server) -> &'static str {
        match self {
            Strength::KeyShare => "FOR KEY SHARE",
            Strength::Share if server == Server::Mariadb => "LOCK IN SHARE MODE",
            Strength::Share => "FOR SHARE",
            Strength::NoKeyUpdate => "FOR NO KEY UPDATE",
            Strength::Update => "FOR UPDATE",
        }
    }
}

impl Remedy {
    /// What a reviewer would hold against it: how far it reaches, and how much it makes others wait.
    pub(super) fn cost(&self) -> u8 {
        use Remedy::*;
        match self {
            Wrap | Retry(_) | OnDuplicate(_) | ForceIndex => 0,
            AtomicUpdate { .. } | ChangedColumns { .. } | UniqueIndex(_) | ClaimWith => 1,
            UnlockAfterCommit | Concurrently | NotValid => 1,
            SkipLocked | ChangeLock | SortWrites | SortRows | LockTimeout => 2,
            Lock | Index(_) => 3,
            LockParent(_) | LockTable(_) => 4,
            LockRows(_) | FindFirst => 5,
            VersionCheck(_) => 6,
            AdvisoryLock { .. } => 7,
            Level(_) => 8,
        }
    }

    /// Whether a statement that it changes may then answer differently, with no concurrency.
    pub(super) fn changes_answers(&self) -> bool {
        use Remedy::*;
        matches!(self, AtomicUpdate { .. } | ChangedColumns { .. } | OnDuplicate(_) | ClaimWith)
    }
}

/// A change to a [`Draft`]. Each number is one of its places.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Patch {
    /// Other text for these bytes of the SQL.
    Splice(usize, Range<usize>, String),
    /// The directive of this name goes, and any other comes.
    Directive(usize, &'static str, Option<String>),
    /// The first place is indented as the second is, since the block round it has gone.
    Indent(usize, usize),
    Remove(usize),
    Before(usize, Layer, NewLine),
    After(usize, Layer, NewLine),
    /// The line of the first place goes to the second.
    Move(usize, usize),
    Setup(String),
    /// Each BEGIN of this place's client gets so many attempts.
    Retry(usize, u8),
}

/// How new lines nest round an old one, from the outside in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Layer {
    Session,
    Transaction,
    Lock,
    Statement,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct NewLine {
    pub sql: String,
    pub directives: Vec<String>,
}

/// In the SQL of a patch, it stands for the clause of [`Edit::lock`]. No file can have it outside quotes.
pub(super) const LOCK_CLAUSE: &str = "\u{1}lock\u{1}";

impl NewLine {
    pub fn new(sql: impl Into<String>) -> NewLine {
        NewLine { sql: sql.into(), directives: Vec::new() }
    }

    pub fn with(mut self, directives: impl IntoIterator<Item = String>) -> NewLine {
        self.directives.extend(directives);
        self
    }
}

impl Edit {
    /// A shared lock on a row that is then written may pass here, but deadlocks as soon as two run this code.
    pub(super) fn locking(self, strength: Strength, is_written: bool) -> Edit {
        let weakest = if is_written { Strength::NoKeyUpdate } else { Strength::KeyShare };
        Edit { lock: Some(strength), weakest, ..self }
    }

    /// The places whose statements may answer differently after it.
    pub(super) fn reworded(&self) -> impl Iterator<Item = usize> {
        self.patches.iter().filter_map(|patch| match patch {
            Patch::Splice(place, ..) if self.remedy.changes_answers() => Some(*place),
            _ => None,
        })
    }

    fn patches(&self, server: Server) -> impl Iterator<Item = Patch> {
        self.patches.iter().cloned().map(move |mut patch| {
            if let Some(strength) = self.lock
                && let Patch::Splice(_, _, sql)
                | Patch::Before(_, _, NewLine { sql, .. })
                | Patch::After(_, _, NewLine { sql, .. }) = &mut patch
            {
                *sql = sql.replace(LOCK_CLAUSE, strength.clause(server));
            }
            patch
        })
    }
}

/// The draft with these edits, unless two of them change the same words.
pub(super) fn apply(original: &Draft, edits: &[Edit], server: Server) -> Option<Draft> {
    let patches = edits.iter().flat_map(|edit| edit.patches(server)).unique();
    // Lines change and move before others join them, from the inside out. Splices go from the back.
    let turn = |(at, patch): &(usize, Patch)| match patch {
        Patch::Splice(_, range, _) => (0, usize::MAX - range.start, usize::MAX - at),
        Patch::Directive(..) | Patch::Indent(..) | Patch::Setup(_) => (1, 0, *at),
        Patch::Move(..) => (2, 0, *at),
        Patch::Remove(_) => (3, 0, *at),
        Patch::Before(_, layer, _) => (4, usize::MAX - *layer as usize, usize::MAX - at),
        Patch::After(_, layer, _) => (4, usize::MAX - *layer as usize, *at),
        Patch::Retry(..) => (5, 0, *at),
    };
    let mut patches = patches.enumerate().collect_vec();
    sort::by_key(&mut patches, turn);
    let (mut draft, mut unmoved) = (original.clone(), None);
    let mut spliced_from = vec![usize::MAX; draft.places.len()];
    let written = |place: usize| &original.places[place].lines[0];
    let insert = |lines: &mut Vec<Line>, at, place, new: NewLine| {
        let old = lines.iter().find(|line| line.origin.is_some()).unwrap_or(written(place));
        lines.insert(at, old.beside(&new.sql, &new.directives, server));
    };
    for (_, patch) in patches {
        match patch {
            Patch::Splice(place, range, text) => {
                if range.end > std::mem::replace(&mut spliced_from[place], range.start) {
                    return None;
                }
                draft.places[place].lines[0].sql.replace_range(range, &text);
            }
            Patch::Directive(place, name, new) => {
                set_directive(&mut draft.places[place].lines[0], name, new)
            }
            Patch::Indent(place, like) => draft.places[place].lines[0].indent_as(written(like)),
            Patch::Setup(sql) => draft.add_setup(&sql),
            Patch::Move(from, to) => {
                let places = unmoved.get_or_insert_with(|| draft.places.clone());
                draft.places[to].lines = places[from].lines.clone();
            }
            Patch::Remove(place) if draft.places[place].lines[0].origin != Some(place) => {
                return None;
            }
            Patch::Remove(place) => draft.remove(place, 0),
            Patch::Before(place, _, new) => insert(&mut draft.places[place].lines, 0, place, new),
            Patch::After(place, _, new) => {
                let end = draft.places[place].lines.len();
                insert(&mut draft.places[place].lines, end, place, new)
            }
            Patch::Retry(place, attempts) => {
                let lines = draft.places.iter_mut().flat_map(|place| &mut place.lines);
                for line in lines.filter(|line| line.client == written(place).client) {
                    if line.role == Role::Begin && directive(line, "retry").is_none() {
                        line.directives.push(format!("retry {attempts}"));
                    }
                }
            }
        }
    }
    Some(draft)
}

/// The position of the line's directive of this name.
pub(super) fn directive(line: &Line, name: &str) -> Option<usize> {
    let first_word = |text: &String| {
        let word = text.split(|letter: char| !letter.is_alphanumeric() && letter != '-').next();
        word.is_some_and(|word| word.eq_ignore_ascii_case(name))
    };
    line.directives.iter().position(first_word)
}

fn set_directive(line: &mut Line, name: &str, new: Option<String>) {
    let end = line.directives.len();
    let old = directive(line, name).map_or(end..end, |at| at..at + 1);
    line.directives.splice(old, new);
}

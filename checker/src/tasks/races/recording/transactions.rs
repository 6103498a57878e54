//! Each connection's statements, grouped into the transactions that the application means.
//!
//! A test framework wraps each test in a transaction that it rolls back, and the application's own then
//! become savepoints. Such a *wrapper* is taken away, and what it held is read as production would run it:
//! ```text
//! BEGIN                       the wrapper
//!   SELECT …                  a transaction of its own
//!   SAVEPOINT s1              BEGIN
//!     UPDATE …
//!   RELEASE SAVEPOINT s1      COMMIT
//! ROLLBACK
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use simdb_models::capture::{Capture, Outcome};
use simdb_models::sort;
use simdb_models::target::Level;
use simdb_scenarios::command::DEFAULT_LEVEL;

use super::digest::{Digest, Kind};

/// Savepoints that are deeper than this are passed over, so a request that rolls back to one fails its calibration.
const MAX_DEPTH: usize = 2000;

/// What happens to the database, in order.
pub enum Event {
    Transaction(Transaction),
    /// A wrapper begins.
    Mark,
    /// The latest wrapper is rolled back.
    Undo,
}

/// A transaction, or a statement outside any.
pub struct Transaction {
    pub connection: usize,
    pub session: Arc<Session>,
    /// With its BEGIN and its end, if it has any.
    pub lines: Vec<Line>,
}

/// One statement of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Line {
    /// This one of the capture.
    Sent(usize),
    Begin,
    Commit,
    Rollback,
    /// By its depth. One that is never rolled back to changes nothing, and is left out.
    Savepoint(usize),
    RollbackTo(usize),
}

/// What a connection has set for itself.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub level: Option<Level>,
    /// The latest statement for each setting.
    pub settings: BTreeMap<String, usize>,
}

impl Transaction {
    /// Its statements' positions in the capture.
    pub fn statements(&self) -> impl Iterator<Item = usize> {
        self.lines
            .iter()
            .filter_map(|line| if let Line::Sent(at) = line { Some(*at) } else { None })
    }
}

/// A transaction or a savepoint as it was sent.
#[derive(Default)]
struct Scope {
    name: String,
    /// SET TRANSACTION and BEGIN, or SAVEPOINT.
    opening: Vec<usize>,
    items: Vec<Item>,
    is_undone: bool,
    /// It is what remains of a savepoint after a rollback to it.
    is_leftover: bool,
    /// The position of its last statement.
    end: usize,
}

enum Item {
    Statement(usize),
    Scope(Scope),
}

#[derive(Default)]
struct Connection {
    session: Arc<Session>,
    lacks_autocommit: bool,
    was_in_transaction: bool,
    /// Each SET TRANSACTION that waits for its transaction.
    modes: Vec<usize>,
    /// The open transaction, and its savepoints.
    open: Vec<Scope>,
}

/// The events of all connections, in the order in which they ended.
pub fn events(capture: &Capture, digests: &[Digest]) -> Vec<Event> {
    let mut connections = BTreeMap::<usize, Connection>::new();
    let mut ended = Vec::new();
    for (at, statement) in capture.statements.iter().enumerate() {
        let own = connections.entry(statement.connection).or_default();
        let has_failed = matches!(statement.outcome, Outcome::Error { .. });
        for item in own.follow((at, &digests[at]), statement.in_transaction, has_failed) {
            ended.push((statement.connection, own.session.clone(), item));
        }
    }
    for (id, mut own) in connections {
        let end = own.open.iter().map(|scope| scope.end).max().unwrap_or(0);
        ended.extend(own.end(end, true).map(|item| (id, own.session.clone(), item)));
    }
    let mut reader = Reader { capture, digests, has_wrappers: false, events: Vec::new() };
    reader.has_wrappers = ended
        .iter()
        .any(|(_, _, item)| matches!(item, Item::Scope(scope) if reader.is_wrapper(scope, true)));
    for (connection, session, item) in &ended {
        reader.add(item, (*connection, session), None, true);
    }
    sort::by_key(&mut reader.events, |(end, _)| *end);
    reader.events.into_iter().map(|(_, event)| event).collect()
}

impl Connection {
    /// Takes the next statement, and gives what has ended with it.
    fn follow(
        &mut self,
        (at, digest): (usize, &Digest),
        is_open: bool,
        has_failed: bool,
    ) -> Vec<Item> {
        let was_open = std::mem::replace(&mut self.was_in_transaction, is_open);
        let mut ended = Vec::new();
        match &digest.kind {
            Kind::Noise => {}
            Kind::Level(level) if !has_failed => {
                Arc::make_mut(&mut self.session).level = Some(*level)
            }
            Kind::Setting(name) if !has_failed => {
                Arc::make_mut(&mut self.session).settings.insert(name.clone(), at);
            }
            Kind::Reset(name) if !has_failed => {
                let session = Arc::make_mut(&mut self.session);
                let goes = |own: &str| name.as_ref().is_none_or(|name| name == own);
                session.settings.retain(|own, _| !goes(own));
                session.level.take_if(|_| goes(DEFAULT_LEVEL));
            }
            Kind::Level(_) | Kind::Setting(_) | Kind::Reset(_) => {}
            Kind::Autocommit(on) => {
                if std::mem::replace(&mut self.lacks_autocommit, !on) && *on {
                    ended.extend(self.end(at, false));
                }
            }
            Kind::Modes if self.open.is_empty() && !is_open => self.modes.push(at),
            Kind::Begin => {
                ended.extend(self.end(at, false));
                self.modes.push(at);
                self.begin(at);
            }
            Kind::Commit | Kind::Rollback => {
                ended.extend(self.end(at, has_failed || digest.kind == Kind::Rollback));
            }
            Kind::Savepoint(name) if self.open.len() < MAX_DEPTH => {
                self.begin(at);
                let (name, opening) = (name.clone(), vec![at]);
                self.open.push(Scope { name, opening, end: at, ..Scope::default() });
            }
            Kind::Savepoint(_) => {}
            Kind::Release(name) | Kind::RollbackTo(name) => {
                let depth = self.open.iter().rposition(|scope| scope.name == *name);
                if let Some(depth) = depth.filter(|depth| *depth > 0) {
                    let is_undone = matches!(digest.kind, Kind::RollbackTo(_));
                    let closed = self.close(depth, at, is_undone);
                    self.open[depth - 1].take(closed);
                    let leftover =
                        Scope { name: name.clone(), is_leftover: true, ..Scope::default() };
                    self.open.extend(is_undone.then_some(leftover));
                }
            }
            _ => {
                if is_open || self.lacks_autocommit {
                    self.begin(at);
                }
                match self.open.last_mut() {
                    Some(scope) => scope.items.push(Item::Statement(at)),
                    None => ended.push(Item::Statement(at)),
                }
            }
        }
        self.open.first_mut().into_iter().for_each(|scope| scope.end = at);
        // The end of a pipeline, DDL on MySQL, or an error that takes the transaction with it.
        if was_open && !is_open {
            ended.extend(self.end(at, has_failed));
        }
        ended
    }

    fn begin(&mut self, at: usize) {
        if self.open.is_empty() {
            let opening = std::mem::take(&mut self.modes);
            self.open.push(Scope { opening, end: at, ..Scope::default() });
        }
    }

    fn end(&mut self, at: usize, is_undone: bool) -> Option<Item> {
        (!self.open.is_empty()).then(|| Item::Scope(self.close(0, at, is_undone)))
    }

    /// Some drivers never release a savepoint. One of those is taken to end where the next begins.
    fn close(&mut self, depth: usize, end: usize, is_undone: bool) -> Scope {
        let mut inner = self.open.split_off(depth).into_iter();
        let mut closed = inner.next().expect("a scope is open at this depth");
        for unreleased in inner {
            let last = unreleased.statements().last().copied();
            closed.take(Scope { end: last.unwrap_or(unreleased.end), ..unreleased });
        }
        Scope { end, is_undone, ..closed }
    }
}

impl Scope {
    fn take(&mut self, inner: Scope) {
        if inner.is_leftover && !inner.is_undone {
            self.items.extend(inner.items);
        } else if !inner.items.is_empty() {
            self.items.push(Item::Scope(inner));
        }
    }

    /// At any depth, in order.
    fn statements(&self) -> Vec<usize> {
        let of_item = |item: &Item| match item {
            Item::Statement(at) => vec![*at],
            Item::Scope(scope) => scope.statements(),
        };
        self.items.iter().flat_map(of_item).collect()
    }

    fn write_body(&self, depth: usize, lines: &mut Vec<Line>) {
        for item in &self.items {
            match item {
                Item::Statement(at) => lines.push(Line::Sent(*at)),
                Item::Scope(inner) => {
                    lines.extend(inner.is_undone.then_some(Line::Savepoint(depth)));
                    inner.write_body(depth + usize::from(inner.is_undone), lines);
                    lines.extend(inner.is_undone.then_some(Line::RollbackTo(depth)));
                }
            }
        }
    }
}

struct Reader<'a> {
    capture: &'a Capture,
    digests: &'a [Digest],
    /// Whether any transaction is plainly a wrapper, so that this is such a test suite.
    has_wrappers: bool,
    /// Each with the position of its last statement.
    events: Vec<(usize, Event)>,
}

impl Reader<'_> {
    /// `wrapper` is the outermost one round the item, whose modes are those of each transaction in it.
    fn add(
        &mut self,
        item: &Item,
        (connection, session): (usize, &Arc<Session>),
        wrapper: Option<&Scope>,
        may_wrap: bool,
    ) {
        let (end, lines) = match item {
            Item::Statement(at) => (*at, vec![Line::Sent(*at)]),
            Item::Scope(scope) if self.is_wrapper(scope, may_wrap) => {
                let first = scope.statements().first().copied();
                self.events.push((first.unwrap_or(scope.end), Event::Mark));
                // A class of tests has its fixtures first, and then one savepoint for each test.
                let is_kept = |item: &Item| match item {
                    Item::Statement(at) => self.digests[*at].changes_something(),
                    Item::Scope(inner) => !inner.is_undone,
                };
                let tests = scope.items.iter().rposition(is_kept).map_or(0, |at| at + 1);
                for (at, inner) in scope.items.iter().enumerate() {
                    let may_wrap = wrapper.is_none() && at >= tests;
                    self.add(inner, (connection, session), wrapper.or(Some(scope)), may_wrap);
                }
                return self.events.push((scope.end, Event::Undo));
            }
            Item::Scope(scope) => {
                let opening = &wrapper.unwrap_or(scope).opening;
                let mut lines = opening.iter().map(|at| Line::Sent(*at)).collect_vec();
                let has_begin = opening.iter().any(|at| self.digests[*at].kind == Kind::Begin);
                lines.extend((!has_begin).then_some(Line::Begin));
                scope.write_body(1, &mut lines);
                lines.push(if scope.is_undone { Line::Rollback } else { Line::Commit });
                (scope.end, lines)
            }
        };
        let session = session.clone();
        self.events.push((end, Event::Transaction(Transaction { connection, session, lines })));
    }

    /// An application rolls its own transactions back too. But one of those serves a single request, and
    /// may take locks, or end with an error. A test can do both too, so savepoints that it has released count for more.
    fn is_wrapper(&self, scope: &Scope, may_wrap: bool) -> bool {
        if !scope.is_undone {
            return false;
        }
        let on_rows = scope.statements().into_iter().filter(|at| self.digests[*at].is_on_rows());
        let tags = on_rows.map(|at| &self.digests[at].tag);
        if !tags.into_iter().all_equal() {
            return true;
        }
        let direct = scope.items.iter().filter_map(|item| match item {
            Item::Statement(at) => Some(*at),
            Item::Scope(_) => None,
        });
        let is_released = |item: &Item| matches!(item, Item::Scope(inner) if !inner.is_undone);
        let holds_transactions = scope.items.iter().any(is_released);
        let locks = direct.clone().any(|at| self.digests[at].kind == Kind::Lock);
        let fails = matches!(
            scope.items.last(),
            Some(Item::Statement(at)) if matches!(self.capture.statements[*at].outcome, Outcome::Error { .. })
        );
        let is_the_applications = scope.opening.iter().any(|at| self.digests[*at].tag.is_some())
            || locks && !holds_transactions
            || fails && !(holds_transactions && self.has_wrappers);
        let has_savepoints = direct.clone().count() < scope.items.len();
        let writes = direct.clone().any(|at| self.digests[at].changes_something());
        may_wrap && !is_the_applications && (has_savepoints || self.has_wrappers && writes)
    }
}

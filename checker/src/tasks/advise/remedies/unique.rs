//! A unique index for "insert it unless it is there".
//!
//! A row that does not exist cannot be locked, so two clients can both find nothing. Only the index sees
//! both inserts. It turns the race into a duplicate key, which the loser then has to handle.

use itertools::Itertools;
use simdb_models::id::ColumnId;
use simdb_models::script::{ResultPart, Role};

use super::index::NewIndex;
use super::{Family, Part};
use crate::tasks::advise::clauses::{Clauses, Verb, outputs};
use crate::tasks::advise::edit::{Layer, NewLine, OnDuplicate, Patch, Remedy};
use crate::tasks::advise::phrase::{Phrase, Replaced, where_clause};
use crate::tasks::advise::statement::{Statement, is_state, unique_key_within};
use crate::tasks::advise::subject::{Subject, Work, Written};

/// First with the least that each place needs. Then with no search before the INSERT, since a client
/// that has seen no row and then meets one has seen a phantom. A new attempt always works.
pub(super) fn indexes(subject: &Subject) -> Family {
    let all = subject.works.iter().flat_map(|work| Insertion::all(subject, work)).collect_vec();
    let neatest = |it: &Insertion| {
        it.handled().or_else(|| it.upsert()).or_else(|| it.ignore()).or_else(|| it.insert_first())
    };
    vec![
        all.iter().filter_map(|it| neatest(it).or_else(|| it.start_again())).collect(),
        all.iter().filter_map(|it| it.insert_first().or_else(|| it.start_again())).collect(),
        all.iter().filter_map(Insertion::start_again).collect(),
    ]
}

/// An INSERT, and the search that decides whether it runs.
struct Insertion<'a> {
    subject: &'a Subject<'a>,
    work: &'a Work,
    line: &'a Written<'a>,
    insert: &'a Statement<'a>,
    /// `None` if the search is inside an EXISTS, in the INSERT itself or in a recorded query.
    probe: Option<(&'a Written<'a>, &'a Statement<'a>)>,
    key: Key,
}

/// What a search takes to be unique.
struct Key {
    /// Columns, or expressions such as `lower(email)`.
    parts: Vec<String>,
    columns: Vec<ColumnId>,
    /// The conditions of a partial index.
    predicate: Vec<String>,
    exists: bool,
}

impl<'a> Insertion<'a> {
    fn all(subject: &'a Subject<'a>, work: &'a Work) -> Vec<Insertion<'a>> {
        let statements = subject.statements(work);
        let insertion = |(line, insert): (&'a Written, &'a Statement)| {
            let found = |probe, key| Insertion { subject, work, line, insert, probe, key };
            if let Some((values, search)) = unless_exists(subject, insert) {
                return Key::of(subject, &search, &insert.inserted(&values))
                    .map(|key| found(None, key));
            }
            let decides = |probe: &Written| {
                let tests = subject.tests(line, probe.place);
                probe.is_recorded()
                    || tests.iter().any(|test| subject.draws_on((&test.holds, test.place), probe))
                    || subject.draws_on((&line.sql, line.place), probe)
            };
            let mut probes = statements.clone().rev().filter(|(probe, search)| {
                probe.place < line.place
                    && search.id == insert.id
                    && matches!(search.verb, Verb::Select | Verb::Update)
                    && decides(probe)
            });
            let probed = probes.find_map(|probe| {
                Some(found(Some(probe), Key::of(subject, probe.1, &insert.known())?))
            });
            // A recorded INSERT stays as it is, so its search need not be one that can be rewritten.
            let earlier =
                subject.lines_of(work).filter(|it| it.place < line.place && line.is_recorded());
            let searches = earlier.filter_map(|it| inside_exists(subject, &it.sql));
            let mut keys = searches
                .filter(|search| search.id == insert.id)
                .filter_map(|search| Key::of(subject, &search, &insert.known()));
            probed.or_else(|| Some(found(None, keys.find(|key| !key.exists)?)))
        };
        let inserts = statements.clone().filter(|(_, it)| it.verb == Verb::Insert);
        inserts.filter_map(insertion).collect()
    }

    fn part(&self, handling: OnDuplicate, patches: Vec<Patch>) -> Part {
        let (subject, place, Key { parts, predicate, exists, .. }) =
            (self.subject, self.line.place, &self.key);
        let index = (!exists)
            .then(|| NewIndex::new(subject, self.insert.id, (parts, predicate), true).edit);
        let handling = subject.edit(Remedy::OnDuplicate(handling), &[place], patches);
        Part { place, edits: index.into_iter().chain([handling]).collect() }
    }

    /// The client already copes with a duplicate, or the file does not say what it would do.
    fn handled(&self) -> Option<Part> {
        let copes = self.line.step?.continue_on_error || self.line.is_recorded();
        (!self.key.exists && (copes || self.insert.handles_duplicates))
            .then(|| self.part(OnDuplicate::Fail, Vec::new()))
    }

    fn start_again(&self) -> Option<Part> {
        let (subject, line) = (self.subject, self.line);
        self.probe.filter(|_| !self.insert.handles_duplicates && !line.is_recorded())?;
        let known = line.capture(ResultPart::ErrorCode);
        let failed = known.clone().unwrap_or_else(|| subject.new_variable(line, "failed"));
        let keeps_error =
            Patch::Directive(line.place, "on-error", Some(format!("on-error into {failed}")));
        let mut patches = vec![subject.start_again(line, &format!(":{failed} IS NOT NULL"))];
        patches.extend(known.is_none().then_some(keeps_error));
        self.part(OnDuplicate::StartAgain, patches).retried(subject, self.work)
    }

    /// The clause that makes the INSERT set these columns of a duplicate, or leave it alone.
    fn on_duplicate(&self, sets: Option<String>) -> Option<Patch> {
        let Key { parts, predicate, columns, .. } = &self.key;
        let target = format!("ON CONFLICT ({}){} DO", parts.join(", "), where_clause(predicate));
        let clause = match (self.subject.server.is_postgres(), sets) {
            (true, None) => format!("{target} NOTHING"),
            (true, Some(sets)) => format!("{target} UPDATE SET {sets}"),
            // INSERT IGNORE would also pass over values that do not fit.
            (false, None) => {
                format!("ON DUPLICATE KEY UPDATE {0} = {0}", self.spelling(*columns.first()?))
            }
            (false, Some(sets)) => format!("ON DUPLICATE KEY UPDATE {sets}"),
        };
        // To most drivers of MySQL, a duplicate that is left alone counts as a row, just as a new one does.
        let count =
            self.line.capture(ResultPart::Affected).filter(|_| !self.subject.server.is_postgres());
        let mut writes = self.subject.after(self.line).filter(|line| line.role() == Role::Write);
        let rests_on_count = writes.any(|line| {
            let tests = self.subject.tests(line, self.line.place);
            tests.iter().any(|test| test.holds.variables().any(|name| Some(name) == count))
        });
        let is_open =
            !self.insert.handles_duplicates && !self.line.is_recorded() && !rests_on_count;
        is_open.then(|| self.line.append(&self.insert.source, &clause))
    }

    fn spelling(&self, column: ColumnId) -> String {
        self.subject.spelling(&self.insert.definition.column(column).name)
    }

    /// The other lines whose running depends on what the search found, or on how the INSERT went.
    fn branches(&self, probe: &Written) -> Vec<&'a Written<'a>> {
        let subject = self.subject;
        let decides = |phrase: &Phrase, place| {
            [probe, self.line].iter().any(|setter| subject.draws_on((phrase, place), setter))
        };
        let depends = |line: &&Written| {
            line.condition.as_ref().is_some_and(|own| decides(own, line.place))
                || subject
                    .tests(line, probe.place)
                    .iter()
                    .any(|test| decides(&test.holds, test.place))
        };
        subject.after(probe).filter(|line| line.place != self.line.place).filter(depends).collect()
    }

    /// Whether any statement but those `gone` has a value from the search or from the INSERT.
    fn is_needed(&self, probe: &Written, gone: &[&Written]) -> bool {
        let subject = self.subject;
        let kept = subject.after(probe).filter(|line| gone.iter().all(|it| it.place != line.place));
        let uses = |line: &Written, setter| subject.draws_on((&line.sql, line.place), setter);
        [probe, self.line].into_iter().any(|setter| {
            subject.is_read_by_invariant(setter) || kept.clone().any(|line| uses(line, setter))
        })
    }

    /// The loser does nothing, which is right only if nothing else hangs on who won.
    fn ignore(&self) -> Option<Part> {
        let matters = |(probe, _): (&Written, _)| {
            probe.role() == Role::Write
                || self.branches(probe).iter().any(|line| line.is_data())
                || self.is_needed(probe, &[])
        };
        let clause = self.on_duplicate(None).filter(|_| !self.probe.is_some_and(matters))?;
        Some(self.part(OnDuplicate::Ignore, vec![clause]))
    }

    /// The INSERT always runs, and the search follows it. All that served the old branches goes.
    fn insert_first(&self) -> Option<Part> {
        let (subject, line) = (self.subject, self.line);
        let mut patches = vec![self.on_duplicate(None)?];
        let Some((probe, search)) = self.probe else {
            let values = unless_exists(subject, self.insert)?.0.iter().map(Phrase::text).join(", ");
            patches.push(line.replace(&self.insert.source, format!("VALUES ({values})")));
            return Some(self.part(OnDuplicate::InsertFirst, patches));
        };
        let branches = self.branches(probe);
        let serves_it = |other: &&Written| match &other.statement {
            Some(own) => own.verb == Verb::Select && own.id == search.id,
            None => !other.is_data() || other.sql.has(&["last_insert_id", "lastval"]),
        };
        let is_free =
            !subject.draws_on((&line.sql, line.place), probe) && search.verb == Verb::Select;
        if !is_free || !branches.iter().all(serves_it) || !self.has_only_its_tests(line, probe) {
            return None;
        }
        patches.extend([probe].iter().chain(&branches).map(|line| Patch::Remove(line.place)));
        patches.extend(
            ["if", "into", "on-error"].map(|name| Patch::Directive(line.place, name, None)),
        );
        patches.push(Patch::Indent(line.place, probe.place));
        let returning = self.insert.source.range().end..line.sql.range().end;
        patches.extend(
            (!returning.is_empty()).then(|| Patch::Splice(line.place, returning, String::new())),
        );
        let gets_row = search.output_columns().iter().any(Option::is_some);
        if gets_row || self.is_needed(probe, &branches) {
            let again = NewLine::new(probe.line.sql.clone()).with(probe.line.directives.clone());
            patches.push(Patch::After(line.place, Layer::Statement, again));
        }
        Some(self.part(OnDuplicate::InsertFirst, patches))
    }

    /// Whether nothing but the search decides if the line runs.
    fn has_only_its_tests(&self, line: &Written, probe: &Written) -> bool {
        let is_of_probe = |phrase: &Phrase, place| self.subject.draws_on((phrase, place), probe);
        let mut tests = self.subject.tests(line, probe.place).into_iter();
        probe.condition.is_none()
            && tests.all(|test| matches!(&test.holds.conjuncts()[..], [only] if is_of_probe(only, test.place)))
    }

    /// The UPDATE of the other branch, or the one that served as the search, joins the INSERT.
    fn upsert(&self) -> Option<Part> {
        let (subject, line, (probe, search)) = (self.subject, self.line, self.probe?);
        let branches = self.branches(probe);
        let mut data = branches.iter().copied().filter(|line| line.step.is_some());
        let other = if search.verb == Verb::Update { probe } else { data.next()? };
        let update =
            other.statement.as_ref().filter(|it| it.verb == Verb::Update && it.id == search.id)?;
        let columns = search.output_columns();
        let column_of = |variable: &str| match probe.captures.iter().find(|it| it.0 == variable)? {
            (_, ResultPart::First(at)) => *columns.get(*at)?,
            _ => None,
        };
        let finds_it = |conjunct: &Phrase| {
            search.conjuncts().iter().any(|own| own.normal() == conjunct.normal())
                || update.equality(conjunct).is_some_and(|(column, value)| {
                    value.variables().any(|name| column_of(&name) == Some(column))
                })
        };
        if data.next().is_some()
            || self.is_needed(probe, &branches)
            || !update.filter.conjuncts().iter().all(finds_it)
            || ![line, other].iter().all(|line| self.has_only_its_tests(line, probe))
        {
            return None;
        }
        // PostgreSQL has two rows in reach there, and wants to be told which.
        let of_old_row = |column| match subject.server.is_postgres() {
            true => format!("{}.{}", self.insert.table.unqualified().text(), self.spelling(column)),
            false => self.spelling(column),
        };
        let set = |(column, value): &(Phrase, Phrase)| {
            let value = value.unqualified().replacing(|word| match word {
                Replaced::Variable(name) => column_of(&name).map(of_old_row),
                Replaced::Column(name) => update.column_named(&name).map(of_old_row),
            });
            format!("{} = {value}", column.unqualified().text())
        };
        let mut patches = vec![self.on_duplicate(Some(update.sets.iter().map(set).join(", ")))?];
        patches.extend([probe].iter().chain(&branches).map(|line| Patch::Remove(line.place)));
        patches.extend([
            Patch::Directive(line.place, "if", None),
            Patch::Indent(line.place, probe.place),
        ]);
        Some(self.part(OnDuplicate::Update, patches))
    }
}

/// The search of `SELECT EXISTS (search)`.
fn inside_exists<'a>(subject: &'a Subject, query: &Phrase) -> Option<Statement<'a>> {
    let search = query.starts("select exists (").then(|| query.part(2..query.after(2)))?;
    Statement::new(Clauses::of(&search.unwrapped())?, subject.program)
}

/// The values and the search of `INSERT … SELECT values WHERE NOT EXISTS (search)`, or of its older
/// spelling `INSERT … SELECT values FROM t WHERE … HAVING count(*) = 0`.
fn unless_exists<'a>(
    subject: &'a Subject,
    insert: &Statement,
) -> Option<(Vec<Phrase>, Statement<'a>)> {
    let query = Some(&insert.source).filter(|source| source.starts("select"))?;
    let (values, search) = match query.find(&["where not exists"]) {
        Some(filter) => {
            let values = query.part(1..query.find(&["from dual where"]).unwrap_or(filter));
            let is_all = query.after(filter + 3) == query.len() && values.find(&["from"]).is_none();
            is_all.then(|| (outputs(&values), Clauses::of(&query.from(filter + 3).unwrapped())))?
        }
        None => {
            query.find(&["having count ( * ) = 0"]).filter(|at| at + 7 == query.len())?;
            (Clauses::of(query)?.outputs, Clauses::of(query))
        }
    };
    let search = Statement::new(search?, subject.program)?;
    (search.id == insert.id).then_some((values, search))
}

impl Key {
    /// The key on which the search looks for just the row that is then inserted. A state such as
    /// `status = 'open'` makes the index partial: two closed rows may be alike.
    fn of(subject: &Subject, search: &Statement, inserted: &[(ColumnId, Phrase)]) -> Option<Key> {
        let (table, is_postgres) = (search.definition, subject.server.is_postgres());
        let conjuncts = search.filter.conjuncts();
        if search.is_joined || conjuncts.len() != search.conjuncts().len() {
            return None;
        }
        let spelling = |column: &ColumnId| subject.spelling(&table.column(*column).name);
        let given = |column| inserted.iter().find(|it| it.0 == column).map(|(_, value)| value);
        let is_same = |one: &Phrase, other: &Phrase| {
            one.normal() == other.normal()
                || one.constant().is_some() && one.constant() == other.constant()
        };
        let (mut columns, mut expressions, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for conjunct in &conjuncts {
            let folded = conjunct
                .sides()
                .filter(|(left, _)| left.starts("lower (") || left.starts("upper ("));
            match (search.equality(conjunct), folded) {
                (Some((column, value)), _)
                    if given(column).is_some_and(|own| is_same(own, &value)) =>
                {
                    columns.push((column, conjunct))
                }
                (_, Some((left, _))) if is_postgres => expressions.push(left.unqualified().text()),
                _ => rest.push(conjunct),
            }
        }
        // The next number of a series is unique within it.
        let greatest = search.outputs.iter().filter(|output| output.has(&["max ("]));
        let numbers = greatest.flat_map(|output| search.columns_in(output)).collect_vec();
        let all = columns.iter().map(|(column, _)| *column).chain(numbers.clone()).collect_vec();
        if let Some(columns) = unique_key_within(table, &all) {
            let parts = columns.iter().map(spelling).collect();
            return Some(Key { parts, columns, predicate: Vec::new(), exists: true });
        }
        let (states, columns): (Vec<_>, Vec<_>) =
            columns.into_iter().partition(|(column, conjunct)| {
                is_state(table.column(*column)) && conjunct.variables().next().is_none()
            });
        let predicate = rest.into_iter().chain(states.into_iter().map(|(_, it)| it)).collect_vec();
        let varies = |it: &&Phrase| {
            it.has(&["<", ">", "<=", ">=", "between", "like"]) || it.variables().count() > 0
        };
        let columns =
            columns.into_iter().map(|(column, _)| column).chain(numbers).unique().collect_vec();
        let parts = columns.iter().map(spelling).chain(expressions).collect_vec();
        if parts.is_empty() || predicate.iter().any(varies) || !predicate.is_empty() && !is_postgres
        {
            return None;
        }
        let predicate = predicate.iter().map(|it| it.unqualified().conjunct_text()).collect();
        Some(Key { parts, columns, predicate, exists: false })
    }
}

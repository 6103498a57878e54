//! The scenario as a reviewer reads it: its lines as they are written, and the work that they make up.
//!
//! A line of a template is one line, however many clients run it, so its copies get the same change. A
//! line is named by its place in the [`Draft`](simdb_scenarios::file::Draft).

use std::collections::HashMap;

use itertools::Itertools;
use simdb_models::boundaries::Boundaries;
use simdb_models::id::TableId;
use simdb_models::profile::Server;
use simdb_models::program::Program;
use simdb_models::script::{InvariantInput, ResultPart, Role, Step};
use simdb_models::target::Level;
use simdb_scenarios::file::Line;

use super::clauses::{Clauses, Verb};
use super::edit::{Edit, Layer, NewLine, Patch, Remedy, Strength, directive};
use super::file::File;
use super::phrase::{self, Phrase};
use super::statement::Statement;

pub(super) struct Subject<'s> {
    /// The first of the file's scripts, bound.
    pub program: &'s Program,
    pub server: Server,
    /// The level of each transaction that sets none.
    pub level: Level,
    /// By place.
    pub lines: Vec<Written<'s>>,
    /// The places of each label's lines.
    pub clients: Vec<Vec<usize>>,
    pub works: Vec<Work>,
}

/// A step, or a line of an IF block or a template.
pub(super) struct Written<'s> {
    pub place: usize,
    pub line: &'s Line,
    pub sql: Phrase,
    /// Its label's position in [`Subject::clients`].
    pub client: usize,
    /// The steps that it gives, as positions in `Script::steps`, and the first of them.
    pub steps: Vec<usize>,
    pub step: Option<&'s Step>,
    /// `None` unless it plainly reads or writes a table.
    pub statement: Option<Statement<'s>>,
    /// What its `if` tests, or what it tests as the head of an IF block.
    pub condition: Option<Phrase>,
    /// The head of each block round it, and whether it stands after that block's ELSE.
    pub blocks: Vec<(usize, bool)>,
    /// The variables that it sets, in lower case.
    pub captures: Vec<(String, ResultPart)>,
    /// The place at which its transaction opens, unless it runs alone.
    pub transaction: Option<usize>,
}

/// What an application means to happen as one: a transaction, or statements that build on each other.
pub(super) struct Work {
    /// With the IF blocks that its first and last steps stand in.
    pub places: Vec<usize>,
    pub is_transaction: bool,
}

/// A condition that decides whether a step runs.
pub(super) struct Test {
    /// The line that states it: the step, the head of a block, or a COMMIT or ROLLBACK that leaves early.
    pub place: usize,
    /// What must be true for the step to run.
    pub holds: Phrase,
    /// Whether the line states the opposite.
    pub is_negated: bool,
    pub is_exit: bool,
}

impl<'s> Subject<'s> {
    pub fn new(file: &'s File, program: &'s Program, level: Level) -> Subject<'s> {
        let (server, script) = (program.server(), &program.script);
        let steps = (0..script.steps.len()).into_group_map_by(|at| file.place(&script.steps[*at]));
        let labels = file.draft.lines().map(|line| &line.client).unique().collect_vec();
        let mut clients = vec![Vec::new(); labels.len()];
        let mut states = vec![(Boundaries::default(), None, Vec::new()); labels.len()];
        let mut lines = Vec::new();
        for (place, line) in file.draft.lines().enumerate() {
            let client = labels.iter().position(|it| **it == line.client).unwrap_or_default();
            let (boundaries, opened_at, blocks) = &mut states[client];
            let steps = steps.get(&place).cloned().unwrap_or_default();
            let (sql, step) =
                (Phrase::of(&line.sql, server), steps.first().map(|at| &script.steps[*at]));
            let mut condition =
                directive(line, "if").map(|at| Phrase::of(&line.directives[at], server).from(1));
            let (own_blocks, was_open) = (blocks.clone(), boundaries.is_open());
            match step {
                Some(step) => boundaries.pass(step),
                None if sql.starts("if") => {
                    condition = Some(sql.part(1..sql.len() - 1));
                    blocks.push((place, false));
                }
                None if sql.starts("else") => {
                    blocks.last_mut().into_iter().for_each(|it| it.1 = true)
                }
                None if sql.starts("end") => _ = blocks.pop(),
                None => {}
            }
            if !was_open {
                *opened_at = boundaries.is_open().then_some(place);
            }
            let captures = step.into_iter().flat_map(|step| {
                let names = &script.client(step.client).variables;
                step.captures.iter().map(|it| (names[it.variable.index()].to_lowercase(), it.part))
            });
            clients[client].push(place);
            lines.push(Written {
                statement: Clauses::of(&sql).and_then(|clauses| Statement::new(clauses, program)),
                captures: captures.collect(),
                blocks: own_blocks,
                transaction: *opened_at,
                place,
                line,
                sql,
                client,
                steps,
                step,
                condition,
            });
        }
        let mut subject = Subject { program, server, level, lines, clients, works: Vec::new() };
        subject.works = subject.clients.iter().flat_map(|own| subject.works_of(own)).collect();
        subject
    }

    /// Lone statements in a row are one piece of work, and so are those that a variable links.
    fn works_of(&self, places: &[usize]) -> Vec<Work> {
        let mut works = Vec::<Vec<&Written>>::new();
        let steps = places.iter().map(|at| &self.lines[*at]).filter(|line| line.step.is_some());
        let mut previous: Option<&Written> = None;
        for line in steps {
            let is_work = |line: &Written| line.transaction.is_some() || line.is_data();
            let goes_on = previous.replace(line).is_some_and(|previous| {
                is_work(previous) && previous.transaction == line.transaction
            });
            if !is_work(line) {
                continue;
            } else if !goes_on {
                works.push(Vec::new());
            }
            let setters =
                self.uses(line).filter_map(|name| self.setter(&name, line.place)).collect_vec();
            let is_linked = |earlier: &&Written| {
                earlier.is_recorded() && line.is_data() || setters.contains(&earlier.place)
            };
            let first = works.iter().position(|work| work.iter().any(is_linked));
            let mut work = works.split_off(first.unwrap_or(works.len() - 1)).concat();
            work.push(line);
            works.push(work);
        }
        let work = |steps: Vec<&Written>| {
            let (first, last) = (steps[0], steps[steps.len() - 1]);
            let start = first.blocks.first().map_or(first.place, |(head, _)| *head);
            let is_in_last_block = |at: &&usize| {
                let outermost = |line: &Written| line.blocks.first().map(|(head, _)| *head);
                outermost(last).is_some() && outermost(&self.lines[**at]) == outermost(last)
            };
            let end = *places.iter().rfind(is_in_last_block).unwrap_or(&last.place);
            Work {
                places: places.iter().copied().filter(|at| (start..=end).contains(at)).collect(),
                is_transaction: first.transaction.is_some()
                    && first.transaction == last.transaction,
            }
        };
        works.into_iter().map(work).collect()
    }

    pub fn lines_of(&self, work: &Work) -> impl DoubleEndedIterator<Item = &Written<'s>> + Clone {
        work.places.iter().map(|at| &self.lines[*at])
    }

    /// The lines of a piece of work that plainly read or write a table.
    pub fn statements(
        &self,
        work: &Work,
    ) -> impl DoubleEndedIterator<Item = (&Written<'s>, &Statement<'s>)> + Clone {
        self.lines_of(work).filter_map(|line| Some((line, line.statement.as_ref()?)))
    }

    /// Whether the piece of work writes the table.
    pub fn writes(&self, work: &Work, table: TableId) -> bool {
        self.statements(work).any(|(_, it)| it.id == table && it.verb != Verb::Select)
    }

    /// The other lines of the line's client, which follow it.
    pub fn after(&self, line: &Written) -> impl Iterator<Item = &Written<'s>> + Clone {
        let (own, place) = (&self.clients[line.client], line.place);
        own.iter().filter(move |at| **at > place).map(|at| &self.lines[*at])
    }

    /// The line whose value a variable has at `place`. `None` for a template's parameter.
    pub fn setter(&self, variable: &str, place: usize) -> Option<usize> {
        let earlier = self.clients[self.lines[place].client].iter().filter(|at| **at < place);
        earlier.copied().rfind(|at| self.lines[*at].sets(variable))
    }

    /// Whether the phrase, which stands at `place`, has a value from the line `setter`.
    pub fn draws_on(&self, (phrase, place): (&Phrase, usize), setter: &Written) -> bool {
        phrase.variables().any(|name| self.may_come_from(&name, place, setter))
    }

    /// A later line that sets the variable hides this one only if it is sure to run.
    fn may_come_from(&self, variable: &str, place: usize, setter: &Written) -> bool {
        let hides = |line: &Written| {
            line.sets(variable) && line.condition.is_none() && line.blocks.is_empty()
        };
        setter.sets(variable)
            && setter.place < place
            && !self.after(setter).take_while(|line| line.place < place).any(hides)
    }

    /// The variables of the line's SQL, its `if` and its blocks.
    fn uses<'a>(&'a self, line: &'a Written) -> impl Iterator<Item = String> {
        let blocks = line.blocks.iter().flat_map(|(head, _)| &self.lines[*head].condition);
        blocks.chain(line.phrases()).flat_map(Phrase::variables)
    }

    /// Whether an invariant reads one of the variables that the line sets.
    pub fn is_read_by_invariant(&self, line: &Written) -> bool {
        let script = &self.program.script;
        let mut set = line.steps.iter().map(|at| &script.steps[*at]).flat_map(|step| {
            step.captures.iter().map(|it| InvariantInput::Variable(step.client, it.variable))
        });
        set.any(|input| script.invariants.iter().any(|it| it.inputs.contains(&input)))
    }

    /// All that decides whether the line runs, as far as it is written after the line `since`.
    pub fn tests(&self, line: &Written, since: usize) -> Vec<Test> {
        let stated = |line: &Written, is_exit: bool| {
            let own = line.condition.as_ref().map(|_| (line.place, false));
            let stated = line.blocks.iter().copied().chain(own).filter(|(at, _)| *at > since);
            let test = |(place, is_else): (usize, bool)| {
                let (condition, is_negated) =
                    (self.lines[place].condition.clone()?, is_else != is_exit);
                let holds = if is_negated { condition.negated(self.server) } else { condition };
                Some(Test { place, holds, is_negated, is_exit })
            };
            stated.filter_map(test).collect_vec()
        };
        let is_exit = |exit: &&Written| {
            (since..line.place).contains(&exit.place)
                && exit.role().ends_transaction()
                && exit.transaction == line.transaction
        };
        let exits = self.clients[line.client].iter().map(|at| &self.lines[*at]).filter(is_exit);
        let all = stated(line, false).into_iter().chain(exits.flat_map(|exit| stated(exit, true)));
        all.unique_by(|test| test.place).collect()
    }

    /// An edit that is about these lines.
    pub fn edit(&self, remedy: Remedy, about: &[usize], patches: Vec<Patch>) -> Edit {
        let steps = about.iter().flat_map(|at| &self.lines[*at].steps).copied().collect();
        let next_line = patches.iter().find_map(|patch| match patch {
            Patch::Before(place, Layer::Lock | Layer::Session, _) => Some(*place),
            Patch::After(place, Layer::Lock, _) => {
                Some(self.after(&self.lines[*place]).next()?.place)
            }
            _ => None,
        });
        let next_step = next_line.and_then(|place| {
            let line = &self.lines[place];
            std::iter::once(line).chain(self.after(line)).find(|it| !it.steps.is_empty())
        });
        let locks_before = next_step.map(|line| line.steps.clone()).unwrap_or_default();
        Edit { remedy, steps, locks_before, lock: None, weakest: Strength::KeyShare, patches }
    }

    /// What makes one transaction of a piece of work, which may be nothing. `None` if it rolls back a part.
    pub fn in_transaction(&self, work: &Work) -> Option<Vec<Edit>> {
        if work.is_transaction {
            return Some(Vec::new());
        }
        let (first, last) = (work.places[0], work.places[work.places.len() - 1]);
        let bounds = self.lines_of(work).filter(|it| !it.is_data() && it.role() != Role::Other);
        let ends_early = |end: &Written| {
            self.after(end).any(|line| line.step.is_some() && line.transaction == end.transaction)
        };
        let can_go = |line: &Written| match line.role() {
            Role::Rollback { .. } | Role::Commit { chain: true } => false,
            Role::Commit { .. } => {
                !ends_early(line) && line.step.is_some_and(|it| it.fault.is_none())
            }
            _ => true,
        };
        let begin = bounds.clone().find(|line| line.role() == Role::Begin);
        let only_reads_before = |begin: &&Written| {
            begin.condition.is_none()
                && begin.blocks.is_empty()
                && self.lines[last].transaction == begin.transaction
                && self.lines_of(work).all(|it| it.place >= begin.place || it.role() == Role::Read)
        };
        let opening = begin.map_or(NewLine::new("BEGIN"), |begin| {
            NewLine::new(begin.sql.text()).with(begin.directives_but(&["if"]))
        });
        let mut patches = vec![Patch::Before(first, Layer::Transaction, opening)];
        if let Some(begin) = begin.filter(only_reads_before) {
            patches.push(Patch::Remove(begin.place));
        } else if bounds.clone().all(can_go) {
            patches.extend(bounds.map(|line| Patch::Remove(line.place)));
            patches.push(Patch::After(last, Layer::Transaction, NewLine::new("COMMIT")));
        } else {
            return None;
        }
        Some(vec![self.edit(Remedy::Wrap, &work.places, patches)])
    }

    /// Enough attempts for the client to lose once to every other.
    pub fn retry(&self, client: usize) -> Edit {
        let attempts = self.program.script.clients.len().clamp(3, 10) as u8;
        let own = &self.clients[client];
        // After `SET autocommit = 0` a transaction needs no BEGIN, but a retry does.
        let lacks_begin = |work: &&Work| {
            let first = &self.lines[work.places[0]];
            first.client == client && work.is_transaction && first.is_data()
        };
        let begin =
            |work: &Work| Patch::Before(work.places[0], Layer::Transaction, NewLine::new("BEGIN"));
        let begins = self.works.iter().filter(lacks_begin).map(begin);
        self.edit(
            Remedy::Retry(attempts),
            own,
            begins.chain([Patch::Retry(own[0], attempts)]).collect(),
        )
    }

    /// The patch that starts the line's transaction again if the condition holds after it.
    pub fn start_again(&self, line: &Written, condition: &str) -> Patch {
        let rollback = NewLine::new("ROLLBACK").with([format!("if {condition}"), "retry".into()]);
        Patch::After(line.place, Layer::Statement, rollback)
    }

    /// The patch that puts a line first in a piece of work, after what opens its transaction.
    pub fn at_start(&self, work: &Work, new: NewLine) -> Patch {
        let mut lines = self.lines_of(work);
        let begin =
            lines.clone().find(|it| it.role() == Role::Begin).filter(|_| work.is_transaction);
        let is_opening = |line: &Written| {
            begin.is_some_and(|begin| line.place <= begin.place || line.sql.starts("set"))
        };
        let first = lines.find(|line| !is_opening(line)).map_or(work.places[0], |line| line.place);
        let condition = begin.and_then(|begin| begin.condition.as_ref());
        Patch::Before(first, Layer::Lock, new.with(condition.map(|it| format!("if {}", it.text()))))
    }

    /// A name for a new variable of the line, which its client does not use, and no other line is given.
    pub fn new_variable(&self, line: &Written, wanted: &str) -> String {
        let own = self.clients[line.client].iter().map(|at| &self.lines[*at]);
        let verb = |line: &Written| line.statement.as_ref().map(|statement| statement.verb);
        let earlier = own.clone().filter(|it| it.place < line.place && verb(it) == verb(line));
        let is_free = |name: &String| {
            !own.clone().any(|it| it.sets(name) || self.uses(it).any(|used| used == *name))
        };
        let numbered = |nth| if nth == 1 { wanted.to_owned() } else { format!("{wanted}{nth}") };
        (1..).map(numbered).filter(is_free).nth(earlier.count()).unwrap_or_default()
    }

    /// A name as the file writes it, so that it is quoted if it has to be.
    pub fn spelling(&self, name: &str) -> String {
        let is_plain = !self.server.is_postgres() || !name.contains(char::is_uppercase);
        let spelling = |phrase: &Phrase| {
            let mut words = phrase.words().iter();
            let word = words.find(|word| phrase::name(word).is_some_and(|own| own == name))?;
            Some(word.text.clone()).filter(|text| is_plain || text != name)
        };
        let definitions = self.program.script.setup.iter().filter(|sql| sql.text.contains(name));
        let mut definitions = definitions.map(|sql| Phrase::of(&sql.text, self.server));
        let found = self.lines.iter().find_map(|line| spelling(&line.sql));
        found.or_else(|| definitions.find_map(|sql| spelling(&sql))).unwrap_or_else(|| name.into())
    }

    pub fn table_spelling(&self, table: TableId) -> String {
        let parts = self.program.schema.table(table).name.split('.');
        parts.map(|part| self.spelling(part)).join(".")
    }

    /// For each client, the first that runs the same code, if perhaps with other values.
    pub fn twins(&self) -> Vec<usize> {
        let mut first = HashMap::new();
        let shape = |at: &usize| {
            let line = &self.lines[*at];
            (line.sql.shape(), line.condition.as_ref().map(Phrase::shape))
        };
        let twin = |(client, own): (usize, &Vec<usize>)| {
            *first.entry(own.iter().map(shape).collect_vec()).or_insert(client)
        };
        self.clients.iter().enumerate().map(twin).collect()
    }
}

impl Written<'_> {
    pub fn role(&self) -> Role {
        self.step.map_or(Role::Other, |step| step.role)
    }

    pub fn is_data(&self) -> bool {
        matches!(self.role(), Role::Read | Role::Write)
    }

    pub fn is_ddl(&self) -> bool {
        const VERBS: [&str; 8] =
            ["alter", "create", "drop", "truncate", "rename", "refresh", "reindex", "cluster"];
        self.step.is_some() && VERBS.iter().any(|verb| self.sql.starts(verb))
    }

    /// Its SQL and its condition.
    pub fn phrases(&self) -> impl Iterator<Item = &Phrase> {
        self.condition.iter().chain([&self.sql])
    }

    pub fn sets(&self, variable: &str) -> bool {
        self.captures.iter().any(|(name, _)| name == variable)
    }

    /// The variable that gets this part of its result.
    pub fn capture(&self, part: ResultPart) -> Option<String> {
        self.captures.iter().find(|(_, own)| *own == part).map(|(name, _)| name.clone())
    }

    /// Whether it says what it returned when the application ran it.
    pub fn is_recorded(&self) -> bool {
        self.step.is_some_and(|step| step.recorded.is_some())
    }

    pub fn directives_but(&self, names: &[&str]) -> Vec<String> {
        let is_kept =
            |at: &usize| !names.iter().any(|name| directive(self.line, name) == Some(*at));
        (0..self.line.directives.len())
            .filter(is_kept)
            .map(|at| self.line.directives[at].clone())
            .collect()
    }

    /// The patch that puts other text in place of a phrase of its SQL.
    pub fn replace(&self, old: &Phrase, new: impl Into<String>) -> Patch {
        Patch::Splice(self.place, old.range(), new.into())
    }

    /// The patch that adds words after a phrase of its SQL.
    pub fn append(&self, to: &Phrase, new: &str) -> Patch {
        Patch::Splice(self.place, to.range().end..to.range().end, format!(" {new}"))
    }
}

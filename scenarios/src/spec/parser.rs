//! The grammar of a spec, and the checks of isolationtester's `check_testspec`.

use std::collections::HashMap;
use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::id::{ClientId, StepId};
use simdb_models::profile::Server;
use simdb_models::script::{Client, Header, Role, Script, Sql, Step};

use super::scanner::{Word, scan};
use super::{Block, Marker, Session, Spec, SpecStep, Turn};
use crate::file::lexer::{Mode, lex};
use crate::file::limits::{MAX_CLIENTS, MAX_SETUP_STATEMENTS, MAX_STEPS, past_limit};
use crate::file::statement::{Source, role, split, trim};

const ORDER: &str = "a spec has `setup {…}` blocks, a `teardown {…}`, each `session NAME` with its \
                     `step NAME {…}` lines, and then `permutation` lines, in that order";

type Statements = Vec<(Sql, Role)>;

pub(super) fn parse(file: &Arc<SourceFile>) -> Result<Spec, Diagnostic> {
    let script = Script {
        file: file.clone(),
        header: Header::default(),
        choices: Vec::new(),
        setup: Vec::new(),
        clients: Vec::new(),
        steps: Vec::new(),
        invariants: Vec::new(),
    };
    Parser { words: scan(file)?, at: 0, script, steps: Vec::new(), step_names: HashMap::new() }
        .spec()
}

struct Parser {
    /// The last is `Word::End`, and is never taken.
    words: Vec<(Word, Span)>,
    at: usize,
    script: Script,
    steps: Vec<SpecStep>,
    step_names: HashMap<String, usize>,
}

impl Parser {
    fn spec(mut self) -> Result<Spec, Diagnostic> {
        let setup = self.setup()?;
        let mut teardown = self.block_after("teardown")?;
        teardown.retain(|(sql, _)| !sql.text.to_lowercase().starts_with("drop"));
        let mut sessions = Vec::new();
        self.expect("session")?;
        while sessions.is_empty() || self.accept("session") {
            sessions.push(self.session()?);
        }
        let mut permutations = Vec::new();
        while self.accept("permutation") {
            permutations.push(self.permutation()?);
        }
        if self.words[self.at].0 != Word::End {
            return Err(self.expected("`step`, `session` or `permutation`"));
        }
        self.add_client("tester".into());
        let (setup, teardown) = (self.add(setup)?, self.add(teardown)?);
        let begin = self.add_implicit("BEGIN", Role::Begin)?;
        let commit = self.add_implicit("COMMIT", Role::Commit { chain: false })?;
        let (statements, steps) = (self.script, self.steps);
        Ok(Spec { statements, begin, commit, setup, teardown, sessions, steps, permutations })
    }

    /// The tester prints the rows of a query that ends a block, so this returns it for a client to run.
    fn setup(&mut self) -> Result<Statements, Diagnostic> {
        let mut queries = Statements::new();
        while self.words[self.at].0 == Word::Fixed("setup") {
            let mut block = self.block_after("setup")?;
            if let Some((query, _)) = queries.first() {
                return Err(Diagnostic::unmodelled(
                    &query.span,
                    "a query at the end of a setup block other than the last",
                ));
            }
            queries.extend(block.pop_if(|(_, role)| *role == Role::Read));
            self.script.setup.extend(block.into_iter().map(|(sql, _)| sql));
        }
        match self.script.setup.get(MAX_SETUP_STATEMENTS) {
            Some(sql) => {
                Err(past_limit(&sql.span, MAX_SETUP_STATEMENTS, "statements in the setup"))
            }
            None => Ok(queries),
        }
    }

    fn session(&mut self) -> Result<Session, Diagnostic> {
        let (name, span) = self.name()?;
        if self.script.clients.len() == MAX_CLIENTS - 1 {
            return Err(past_limit(&span, MAX_CLIENTS - 1, "sessions"));
        }
        let session = self.add_client(name.clone());
        let setup = self.block_after("setup").and_then(|block| self.add(block))?;
        self.expect("step")?;
        self.step(session)?;
        while self.accept("step") {
            self.step(session)?;
        }
        let teardown = self.block_after("teardown").and_then(|block| self.add(block))?;
        Ok(Session { name, setup, teardown })
    }

    fn step(&mut self, session: ClientId) -> Result<(), Diagnostic> {
        let (name, span) = self.name()?;
        if self.steps.len() == MAX_STEPS {
            return Err(past_limit(&span, MAX_STEPS, "steps"));
        } else if self.step_names.insert(name.clone(), self.steps.len()).is_some() {
            return Err(Diagnostic::at(&span, format!("two steps are named `{name}`"))
                .with_help("names are shared by all sessions"));
        }
        let span = self.words[self.at].1.clone();
        let block = self.block().and_then(|block| self.add(block))?;
        self.steps.push(SpecStep { name, session, block, span });
        Ok(())
    }

    fn permutation(&mut self) -> Result<Vec<Turn>, Diagnostic> {
        let (mut turns, mut awaited) = (Vec::new(), Vec::new());
        while turns.is_empty() || matches!(self.words[self.at].0, Word::Name(_)) {
            let (step, span) = self.known_step()?;
            if turns.len() == MAX_STEPS {
                return Err(past_limit(&span, MAX_STEPS, "steps in a permutation"));
            }
            let mut markers = Vec::new();
            if self.accept("(") {
                while markers.is_empty() || self.accept(",") {
                    markers.push(self.marker(step, &mut awaited)?);
                }
                self.expect(")")?;
            }
            turns.push(Turn { step, markers });
        }
        match awaited.iter().find(|(other, _)| turns.iter().all(|turn| turn.step != *other)) {
            Some((_, span)) => {
                Err(Diagnostic::at(span, "this marker names a step that is not in its permutation"))
            }
            None => Ok(turns),
        }
    }

    fn marker(
        &mut self,
        step: usize,
        awaited: &mut Vec<(usize, Span)>,
    ) -> Result<Marker, Diagnostic> {
        if self.accept("*") {
            return Ok(Marker::Waiting);
        }
        let (other, span) = self.known_step()?;
        if self.steps[other].session == self.steps[step].session {
            return Err(Diagnostic::at(&span, "a step cannot wait for its own session"));
        }
        awaited.push((other, span));
        if !self.accept("notices") {
            return Ok(Marker::After(other));
        }
        let Word::Number(count) = self.words[self.at].0 else {
            return Err(self.expected("a number"));
        };
        self.at += 1;
        Ok(Marker::Notices(other, count))
    }

    fn known_step(&mut self) -> Result<(usize, Span), Diagnostic> {
        let (name, span) = self.name()?;
        match self.step_names.get(&name) {
            Some(step) => Ok((*step, span)),
            None => Err(Diagnostic::at(&span, format!("no step is named `{name}`"))
                .suggest(&name, self.steps.iter().map(|step| step.name.as_str()))),
        }
    }

    fn block_after(&mut self, keyword: &'static str) -> Result<Statements, Diagnostic> {
        if self.accept(keyword) { self.block() } else { Ok(Vec::new()) }
    }

    fn block(&mut self) -> Result<Statements, Diagnostic> {
        let (Word::Sql, span) = &self.words[self.at] else {
            return Err(self.expected("SQL in braces"));
        };
        self.at += 1;
        let source = Source { file: &span.file, server: Server::Postgres };
        let tokens = lex(source, span.range.clone(), Mode::Sql)?;
        split(&tokens)
            .filter_map(trim)
            .map(|code| Ok((source.plain_sql(code)?, role(code))))
            .collect()
    }

    fn name(&mut self) -> Result<(String, Span), Diagnostic> {
        let (Word::Name(name), span) = self.words[self.at].clone() else {
            return Err(self.expected("a name"));
        };
        self.at += 1;
        Ok((name, span))
    }

    fn accept(&mut self, word: &'static str) -> bool {
        let found = self.words[self.at].0 == Word::Fixed(word);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, word: &'static str) -> Result<(), Diagnostic> {
        if self.accept(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        Diagnostic::at(&self.words[self.at].1, format!("expected {what} here")).with_help(ORDER)
    }

    fn add_client(&mut self, name: String) -> ClientId {
        self.script.clients.push(Client { name, steps: Vec::new(), variables: Vec::new() });
        ClientId(self.script.clients.len() as u8 - 1)
    }

    /// Gives the statements to the newest client.
    fn add(&mut self, statements: Statements) -> Result<Block, Diagnostic> {
        let client = ClientId(self.script.clients.len() as u8 - 1);
        let steps = statements.into_iter().map(|(sql, role)| Step::new(client, sql, role));
        steps.map(|step| super::scenario::push(&mut self.script, step)).collect()
    }

    fn add_implicit(&mut self, text: &str, role: Role) -> Result<StepId, Diagnostic> {
        let span = self.words[self.at].1.clone();
        Ok(self.add(vec![(Sql { text: text.into(), span, variables: Vec::new() }, role)])?[0])
    }
}

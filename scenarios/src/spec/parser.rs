//! The grammar of a spec, and the checks of isolationtester's `check_testspec`.

use std::collections::HashMap;
use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::id::{ClientId, StepId};
use simdb_models::profile::Server;
use simdb_models::script::{Role, Sql};

use super::scanner::{Token, scan};
use super::{Marker, Session, Spec, SpecStep, Turn};
use crate::builder::{ScriptBuilder, statements};
use crate::limits::{MAX_CLIENTS, MAX_SETUP_STATEMENTS, MAX_STEPS, past_limit};

const ORDER: &str = "a spec has `setup {…}` blocks, a `teardown {…}`, each `session NAME` with its \
                     `step NAME {…}` lines, and then `permutation` lines, in that order";

type Statements = Vec<(Sql, Role)>;

pub(super) fn parse(file: &Arc<SourceFile>) -> Result<Spec, Diagnostic> {
    let script = ScriptBuilder::new(file);
    Parser { tokens: scan(file)?, at: 0, script, steps: Vec::new(), step_names: HashMap::new() }
        .spec()
}

struct Parser {
    /// The last is `Token::End`, and is never taken.
    tokens: Vec<(Token, Span)>,
    at: usize,
    script: ScriptBuilder,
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
        if self.tokens[self.at].0 != Token::End {
            return Err(self.expected("`step`, `session` or `permutation`"));
        }
        let tester = self.script.add_client("tester")?;
        let setup = self.script.add_statements(tester, setup)?;
        let teardown = self.script.add_statements(tester, teardown)?;
        let begin = self.add_implicit(tester, "BEGIN", Role::Begin)?;
        let commit = self.add_implicit(tester, "COMMIT", Role::Commit { chain: false })?;
        let (statements, steps) = (self.script.finish(), self.steps);
        Ok(Spec { statements, begin, commit, setup, teardown, sessions, steps, permutations })
    }

    /// Reads the setup blocks into the script's setup. A query that ends the last block is given
    /// back instead, because the tester prints its rows, and so a client has to run it.
    fn setup(&mut self) -> Result<Statements, Diagnostic> {
        let mut queries = Statements::new();
        while self.tokens[self.at].0 == Token::Fixed("setup") {
            let mut block = self.block_after("setup")?;
            if let Some((query, _)) = queries.first() {
                return Err(Diagnostic::unmodelled(
                    &query.span,
                    "a query at the end of a setup block other than the last",
                ));
            }
            queries.extend(block.pop_if(|(_, role)| *role == Role::Read));
            self.script.add_setup(block.into_iter().map(|(sql, _)| sql));
        }
        match self.script.script().setup.get(MAX_SETUP_STATEMENTS) {
            Some(sql) => {
                Err(past_limit(&sql.span, MAX_SETUP_STATEMENTS, "statements in the setup"))
            }
            None => Ok(queries),
        }
    }

    fn session(&mut self) -> Result<Session, Diagnostic> {
        let (name, span) = self.name()?;
        if self.script.script().clients.len() == MAX_CLIENTS - 1 {
            return Err(past_limit(&span, MAX_CLIENTS - 1, "sessions"));
        }
        let session = self.script.add_client(&name)?;
        let setup = self
            .block_after("setup")
            .and_then(|block| self.script.add_statements(session, block))?;
        self.expect("step")?;
        self.step(session)?;
        while self.accept("step") {
            self.step(session)?;
        }
        let teardown = self
            .block_after("teardown")
            .and_then(|block| self.script.add_statements(session, block))?;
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
        let span = self.tokens[self.at].1.clone();
        let block = self.block().and_then(|block| self.script.add_statements(session, block))?;
        self.steps.push(SpecStep { name, session, block, span });
        Ok(())
    }

    fn permutation(&mut self) -> Result<Vec<Turn>, Diagnostic> {
        let (mut turns, mut awaited) = (Vec::new(), Vec::new());
        while turns.is_empty() || matches!(self.tokens[self.at].0, Token::Name(_)) {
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
        let Token::Number(count) = self.tokens[self.at].0 else {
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
        let (Token::Sql, span) = &self.tokens[self.at] else {
            return Err(self.expected("SQL in braces"));
        };
        self.at += 1;
        statements(span, Server::Postgres)
    }

    fn name(&mut self) -> Result<(String, Span), Diagnostic> {
        let (Token::Name(name), span) = self.tokens[self.at].clone() else {
            return Err(self.expected("a name"));
        };
        self.at += 1;
        Ok((name, span))
    }

    fn accept(&mut self, token: &'static str) -> bool {
        let found = self.tokens[self.at].0 == Token::Fixed(token);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, token: &'static str) -> Result<(), Diagnostic> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        Diagnostic::at(&self.tokens[self.at].1, format!("expected {what} here")).with_help(ORDER)
    }

    /// Adds a statement that the spec does not spell out.
    fn add_implicit(
        &mut self,
        client: ClientId,
        text: &str,
        role: Role,
    ) -> Result<StepId, Diagnostic> {
        let span = self.tokens[self.at].1.clone();
        let sql = Sql { text: text.into(), span, variables: Vec::new() };
        Ok(self.script.add_statements(client, vec![(sql, role)])?[0])
    }
}

//! Checks a whole scenario before any of it is sent.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use simdb_checker::trace::Variables;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::StepId;
use simdb_models::script::{Fault, Script, Sql};

use crate::guard::{Confined, Guard, TableNames, words};
use crate::padding::Padding;
use crate::server::{Extensions, ServerInfo};
use crate::variable::{Literal, substitute};

/// A scenario that the guard lets through.
pub struct Admitted<'s> {
    pub script: &'s Script,
    pub setup: Vec<(String, &'s Span)>,
    /// Its sessions cannot be used for another run.
    pub taints: bool,
    /// What its header sets, and the server does not have already.
    pub variables: Variables,
    /// If it reads the clock, how many statements of `setup` come before the first that writes rows.
    pub clock_starts_at: Option<usize>,
    /// Its setup may leave delete-marked records in InnoDB's indexes.
    pub leaves_marks: bool,
    /// Whether InnoDB's purge is held back while it runs.
    pub holds_purge: bool,
    pub padding: Padding,
    /// The extensions that it may create in the scratch schema.
    pub extensions: Vec<&'static str>,
    /// What stands in for catalogues and extensions.
    stand_ins: Vec<String>,
    /// If it has an EXECUTE, the texts that those have been seen to build, each with its confined form.
    built: Option<RefCell<Vec<(String, String)>>>,
    table_names: RefCell<TableNames>,
    guard: Guard,
}

impl<'s> Admitted<'s> {
    pub fn new(
        script: &'s Script,
        (server, extensions): (&ServerInfo, &Extensions),
        mut guard: Guard,
    ) -> Result<Admitted<'s>, Diagnostic> {
        let variables = server.variables_for(script)?;
        guard.sql_mode = server.variables.get("sql_mode").cloned().unwrap_or_default();
        let setup = confine_setup(script, &mut guard)?;
        if let Some(step) = script.steps.iter().find(|step| step.fault == Some(Fault::Crash)) {
            return Err(Diagnostic::at(
                &step.sql.span,
                "`fault crash` is for the models only: simdb never kills a real server",
            )
            .with_help("`simdb run` and `simdb explore` carry it out"));
        }
        let all = || script.setup.iter().chain(after_the_setup(script));
        guard.check_truncation(all())?;
        let mut table_names = TableNames::default();
        for sql in all() {
            guard.note_tables(&sql.text, &mut table_names).map_err(|it| it.at(&sql.span))?;
        }
        let taints = !variables.is_empty()
            || all().any(|sql| guard.taints_session(&sql.text))
            || after_the_setup(script).any(|sql| guard.may_lose_name_cycle(&sql.text));
        let clock_starts_at = all()
            .any(|sql| guard.reads_clock(&sql.text))
            .then(|| setup.iter().take_while(|(sql, _)| !guard.is_write(sql)).count());
        let leaves_marks = guard.leaves_marks(setup.iter().map(|(sql, _)| sql.as_str()));
        let mut is_dynamic = setup.iter().any(|(sql, _)| Guard::is_dynamic(sql));
        guard.quotes_vary = script.steps.iter().any(|step| guard.changes_quotes(&step.sql.text));
        guard.routines.extend(Vec::from_iter(all().filter_map(|sql| guard.routine(&sql.text))));
        let steps = script.steps.iter().map(|step| &step.sql);
        for sql in steps.chain(script.invariants.iter().map(|invariant| &invariant.sql)) {
            // A stand-in as long as the variable keeps a refusal pointing at the right place.
            let mut lengths = sql.variables.iter().map(|usage| usage.range.len());
            let text =
                sql.substitute(|_| format!("{:1$}", " 0", lengths.next().unwrap_or_default()));
            let confined = guard.step(&text).map_err(|refusal| refusal.at(&sql.span))?;
            is_dynamic |= Guard::is_dynamic(&confined.sql);
        }
        let (mut stand_ins, mut created) = (Vec::new(), Vec::new());
        if server.engine.is_postgres() {
            let words: BTreeSet<_> = all().flat_map(|sql| words(&sql.text)).collect();
            stand_ins.extend(words.iter().filter_map(|word| guard.catalog_view(word)));
            stand_ins.extend(extensions.stand_ins(&words, &guard.routines));
            created = extensions.to_create(&words);
        }
        Ok(Admitted {
            script,
            setup,
            taints,
            variables,
            clock_starts_at,
            leaves_marks,
            holds_purge: true,
            padding: Padding::default(),
            extensions: created,
            stand_ins,
            built: is_dynamic.then(RefCell::default),
            table_names: table_names.into(),
            guard,
        })
    }

    /// What the recorder defines in the scratch schema before the setup runs.
    pub fn prelude(&self) -> Option<String> {
        let lookup = self.built.as_ref().map(|built| self.guard.lookup_function(&built.borrow()));
        let all: Vec<_> = self.stand_ins.iter().cloned().chain(lookup).collect();
        (!all.is_empty()).then(|| all.join("; "))
    }

    /// Lets EXECUTE run this text in later runs, if the guard takes it. `span` is the statement that led to it.
    pub fn admit_built(&self, text: &str, span: &Span) -> Result<(), Diagnostic> {
        let noted = self.guard.note_tables(text, &mut self.table_names.borrow_mut());
        let confined = noted.and_then(|()| self.guard.step(text)).map_err(|refusal| {
            Diagnostic::at(span, refusal.at(span).message)
                .with_help(format!("an EXECUTE that this statement leads to builds: {text}"))
        })?;
        if let Some(built) = &self.built {
            built.borrow_mut().push((text.to_owned(), confined.sql));
        }
        Ok(())
    }

    /// The name that a trace has for this table of the scratch schema.
    pub fn table_name(&self, table: &str) -> String {
        self.table_names.borrow().of(table)
    }

    /// What to send for a step or an invariant. The values pass the guard together with the SQL.
    pub fn statement(&self, sql: &Sql, variables: &[Literal]) -> Result<Confined, Diagnostic> {
        let text = substitute(sql, variables, self.guard.server);
        self.guard.step(&text).map_err(|refusal| refusal.at(&sql.span))
    }

    /// The same, with what the client's earlier steps tell of it.
    pub fn step(&self, id: StepId, variables: &[Literal]) -> Result<Confined, Diagnostic> {
        let (script, step) = (self.script, self.script.step(id));
        let mut confined = self.statement(&step.sql, variables)?;
        let earlier = script.client(step.client).steps.iter().take_while(|own| **own != id);
        let earlier = earlier.map(|own| script.step(*own).sql.text.as_str());
        confined.counts_rows |= self.guard.executes_write(&confined.sql, earlier);
        Ok(confined)
    }

    /// What to send for an invariant, which sees no padding.
    pub fn invariant(&self, sql: &Sql, inputs: &[Literal]) -> Result<String, Diagnostic> {
        Ok(self.padding.hidden_from(&self.statement(sql, inputs)?.sql, &self.guard.scratch))
    }

    pub fn condition(&self, sql: &Sql, variables: &[Literal]) -> Result<Confined, Diagnostic> {
        let text = substitute(sql, variables, self.guard.server);
        let query = format!("SELECT CASE WHEN ({text}) THEN 1 ELSE 0 END");
        self.guard.step(&query).map_err(|refusal| refusal.at(&sql.span))
    }

    /// Whether the scenario defines a function or procedure of this name.
    pub fn has_routine(&self, name: &str) -> bool {
        self.guard.routines.contains(name)
    }
}

/// A dump often has a routine that cannot be checked. If nothing can call it, it is left out, and so
/// are the others that nothing can call, since they may mention it.
fn confine_setup<'s>(
    script: &'s Script,
    guard: &mut Guard,
) -> Result<Vec<(String, &'s Span)>, Diagnostic> {
    let (mut setup, mut unchecked) = (Vec::new(), Vec::new());
    let mut roots: Vec<&str> = after_the_setup(script).map(|sql| &*sql.text).collect();
    let mut routines: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for sql in &script.setup {
        let routine = guard.routine(&sql.text);
        match (guard.setup(&sql.text), &routine) {
            (Ok(None), _) => continue,
            (Ok(Some(confined)), _) => setup.push((confined, &sql.span, routine.clone())),
            (Err(refusal), Some(name)) => unchecked.push((name.clone(), refusal.at(&sql.span))),
            (Err(refusal), None) => return Err(refusal.at(&sql.span)),
        }
        match routine {
            Some(name) => routines.entry(name).or_default().push(&sql.text),
            None => roots.push(&sql.text),
        }
    }
    if !unchecked.is_empty() {
        while let Some(text) = roots.pop() {
            let text = text.to_lowercase();
            let mentioned = routines.extract_if(.., |name, _| mentions(&text, name));
            roots.extend(mentioned.flat_map(|(_, definitions)| definitions));
        }
        if let Some((_, why)) = unchecked.into_iter().find(|(it, _)| !routines.contains_key(it)) {
            return Err(why);
        }
        setup.retain(|(.., name)| name.as_ref().is_none_or(|name| !routines.contains_key(name)));
    }
    Ok(setup.into_iter().map(|(sql, span, _)| (sql, span)).collect())
}

fn mentions(text: &str, name: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(in_word) && !text[at + name.len()..].starts_with(in_word)
    })
}

fn after_the_setup(script: &Script) -> impl Iterator<Item = &Sql> + Clone {
    let steps = script.steps.iter().flat_map(|step| step.condition.iter().chain([&step.sql]));
    steps.chain(script.invariants.iter().map(|invariant| &invariant.sql))
}

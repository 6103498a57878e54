//! Puts a [`Script`] together from its parts, with or without a scenario file.
//!
//! A script's clients and steps refer to one another by position. The builder hands out those ids,
//! keeps both sides in agreement, and refuses a script that would outgrow them.
//!
//! ```
//! use std::sync::Arc;
//!
//! use simdb_models::diagnostic::{SourceFile, Span};
//! use simdb_models::profile::Server;
//! use simdb_scenarios::builder::{ScriptBuilder, statements};
//!
//! // Messages point into this text, which need not be on any disk.
//! let text = "BEGIN; UPDATE seats SET taken = true; COMMIT".to_owned();
//! let log = Arc::new(SourceFile { name: "query log".to_owned(), text });
//!
//! let mut builder = ScriptBuilder::new(&log);
//! for name in ["ana", "ben"] {
//!     let client = builder.add_client(name)?;
//!     builder.add_statements(client, statements(&Span::whole(&log), Server::Postgres)?)?;
//! }
//! let printed = simdb_scenarios::file::print(&builder.finish());
//! assert!(printed.ends_with("ben: UPDATE seats SET taken = true;\nben: COMMIT;\n"));
//! # Ok::<(), simdb_models::diagnostic::Diagnostic>(())
//! ```

use std::sync::Arc;

use simdb_models::diagnostic::{Diagnostic, SourceFile, Span};
use simdb_models::id::{ClientId, StepId, VariableId};
use simdb_models::profile::Server;
use simdb_models::script::{Client, Header, Invariant, Role, Script, Sql, Step};

use crate::limits::{MAX_CLIENTS, MAX_STEPS, MAX_VARIABLES, past_limit};
use crate::text::{Source, TextKind, lex, role, split, trim};

/// Cuts plain SQL into statements, and says of each what it is to a client. A colon in it is SQL's
/// own, and starts no variable.
///
/// # Errors
///
/// If the text cannot be cut, as when a quote never ends.
pub fn statements(sql: &Span, server: Server) -> Result<Vec<(Sql, Role)>, Diagnostic> {
    let source = Source { file: &sql.file, server };
    let tokens = lex(source, sql.range.clone(), TextKind::Sql)?;
    split(&tokens).filter_map(trim).map(|code| Ok((source.plain_sql(code)?, role(code)))).collect()
}

/// A script that is being put together. A method fails if the script would pass one of its limits,
/// and panics if it is given an id that this builder did not hand out.
#[derive(Debug)]
pub struct ScriptBuilder {
    script: Script,
}

impl ScriptBuilder {
    /// Starts an empty script, which goes by the name of this file.
    pub fn new(file: &Arc<SourceFile>) -> ScriptBuilder {
        let script = Script {
            dynamic_sql: Default::default(),
            file: file.clone(),
            header: Header::default(),
            choices: Vec::new(),
            setup: Vec::new(),
            clients: Vec::new(),
            steps: Vec::new(),
            invariants: Vec::new(),
        };
        ScriptBuilder { script }
    }

    /// The script so far.
    pub fn script(&self) -> &Script {
        &self.script
    }

    /// Says what the script is for, and on which engines and levels it is to run.
    pub fn set_header(&mut self, header: Header) {
        self.script.header = header;
    }

    /// Notes a value that tells this script from others of the same source, as `t1.amount = 10`.
    pub fn add_choice(&mut self, choice: String) {
        self.script.choices.push(choice);
    }

    /// Appends statements to those that run before any client starts.
    pub fn add_setup(&mut self, statements: impl IntoIterator<Item = Sql>) {
        self.script.setup.extend(statements);
    }

    /// Adds a client with no steps yet. For the script to print as a file, the name must be one
    /// word, and differ from the others by more than letter case.
    pub fn add_client(&mut self, name: &str) -> Result<ClientId, Diagnostic> {
        let clients = &mut self.script.clients;
        if clients.len() == MAX_CLIENTS {
            return Err(past_limit(&Span::whole(&self.script.file), MAX_CLIENTS, "clients"));
        }
        clients.push(Client { name: name.to_owned(), steps: Vec::new(), variables: Vec::new() });
        Ok(ClientId(clients.len() as u8 - 1))
    }

    /// The client's variable of this name, in any letter case. It is added if it is new, and an
    /// error then points at `place`.
    pub fn variable(
        &mut self,
        client: ClientId,
        name: &str,
        place: &Span,
    ) -> Result<VariableId, Diagnostic> {
        let client = &mut self.script.clients[client.index()];
        if let Some(known) = find_variable(client, name) {
            return Ok(known);
        } else if client.variables.len() == MAX_VARIABLES {
            return Err(past_limit(place, MAX_VARIABLES, "variables in a client"));
        }
        client.variables.push(name.to_owned());
        Ok(VariableId(client.variables.len() as u16 - 1))
    }

    /// Appends a step, both to the script and to the step's client.
    pub fn add_step(&mut self, step: Step) -> Result<StepId, Diagnostic> {
        self.check_room_for_step(&step.sql.span, "steps")?;
        let id = StepId(self.script.steps.len() as u16);
        self.script.clients[step.client.index()].steps.push(id);
        self.script.steps.push(step);
        Ok(id)
    }

    /// Appends a step with no directives for each of these [`statements`].
    pub fn add_statements(
        &mut self,
        client: ClientId,
        statements: Vec<(Sql, Role)>,
    ) -> Result<Vec<StepId>, Diagnostic> {
        let add = |(sql, role): (Sql, Role)| {
            self.check_room_for_step(&sql.span, "statements in the sessions")?;
            self.add_step(Step::new(client, sql, role))
        };
        statements.into_iter().map(add).collect()
    }

    /// `noun` is what the message calls the steps.
    pub(crate) fn check_room_for_step(&self, place: &Span, noun: &str) -> Result<(), Diagnostic> {
        if self.script.steps.len() == MAX_STEPS {
            return Err(past_limit(place, MAX_STEPS, noun));
        }
        Ok(())
    }

    /// Adds a query that must give true when all clients are done.
    pub fn add_invariant(&mut self, invariant: Invariant) {
        self.script.invariants.push(invariant);
    }

    /// Gives the script, with its steps in the order in which they were added.
    pub fn finish(self) -> Script {
        self.script
    }
}

pub(crate) fn find_variable(client: &Client, name: &str) -> Option<VariableId> {
    client
        .variables
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name))
        .map(|at| VariableId(at as u16))
}

//! Binds a whole script: the setup, then the steps with their variables' types, then the invariants.
//!
//! ```text
//! Script ── apply the DDL ── bind the rest ── find the tables in reach ── bind again ── Program
//! ```
//! Only bound statements tell which tables a scenario can touch. Leaving the others out renumbers
//! those that stay, so the statements are then bound a second time, against the smaller schema.

mod invariant;
mod locale;
mod reach;
mod routines;
mod settings;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::id::StatementId;
use simdb_models::profile::{Locale, Profile, Server, Settings};
use simdb_models::program::{BoundStatement, BoundStep, Program};
use simdb_models::schema::Schema;
use simdb_models::script::{Capture, Invariant, InvariantInput, ResultPart, Script, Sql, Step};
use simdb_models::sql::{Control, Statement};
use simdb_models::value::Type;

use crate::bind::{BindError, Context, NamedObjects, Session, bind_condition, bind_statement};
use crate::catalog::Catalog;
use crate::ddl::{Applied, Definitions, for_the_setup_only};
use crate::routine::Library;

/// Resolves all of a script's SQL for one server.
///
/// A step that the server itself would reject still binds, and gives the server's error when it runs.
///
/// # Errors
///
/// The diagnostic's [kind](simdb_models::diagnostic::DiagnosticKind) tells SQL that is wrong from
/// SQL that a server would run and simdb does not model.
pub fn bind(script: &Script, profile: Profile) -> Result<Program, Diagnostic> {
    let mut setup = Setup::read(script, settings::with_header(profile, script)?)?;
    let (mut whole, mut named) = setup.bind(setup.catalog.schema.clone())?;
    // A user variable may be read before the statement that gives it a type is bound.
    if !named.user_variables.is_empty() {
        setup.user_variables = named.user_variables;
        (whole, named) = setup.bind(setup.catalog.schema.clone())?;
    }
    let reach = reach::Reach::of(&whole, named);
    reach.check(&setup.catalog)?;
    let mut program = match reach.prune(&whole.schema) {
        Some((schema, idle_tables)) => Program { idle_tables, ..setup.bind(schema)?.0 },
        None => whole,
    };
    if program.server().is_postgres() {
        let known = program.profile.settings().locale;
        program.depends_on_locale = known.is_none() && locale::matters(&program);
        locale::apply(known.unwrap_or(Locale::C), &mut program);
    }
    Ok(program)
}

/// By `VariableId`: each type that the steps so far may have left in a client's variable.
type VariableTypes = Vec<Vec<Type>>;

/// A script whose DDL has been applied. The rest of its setup runs afterwards, on the final schema.
struct Setup<'a> {
    script: &'a Script,
    catalog: Catalog,
    /// The setup's statements on rows, each with the settings that it runs under.
    data: Vec<(&'a Sql, Settings)>,
    /// Where the setup sets NO_AUTO_VALUE_ON_ZERO and does not put it back.
    zero_left_in_force: Option<Span>,
    /// The types that an earlier pass found for them.
    user_variables: BTreeMap<String, Type>,
}

impl<'a> Setup<'a> {
    fn read(script: &'a Script, profile: Profile) -> Result<Setup<'a>, Diagnostic> {
        let (mut definitions, mut data) = (Definitions::new(profile), Vec::new());
        for sql in &script.setup {
            if let Applied::LeftToRun(settings) = definitions.apply(sql)? {
                data.push((sql, settings));
            }
        }
        let zero_left_in_force = definitions.finish()?;
        Ok(Setup {
            script,
            catalog: definitions.catalog(),
            data,
            zero_left_in_force,
            user_variables: BTreeMap::new(),
        })
    }

    /// Binds everything but the DDL against `schema`, which is the catalog's or a part of it.
    fn bind(&self, schema: Schema) -> Result<(Program, NamedObjects), Diagnostic> {
        let fresh = Session::new(self.catalog.profile);
        let Script { steps, invariants, dynamic_sql, .. } = self.script;
        let conditions = steps.iter().filter(|step| step.condition.is_some()).count();
        let own_statements = self.data.len() + steps.len() + conditions + invariants.len();
        let mut list = Statements {
            library: Library::new(own_statements, dynamic_sql.clone()),
            setup: self,
            schema: &schema,
            bound: Vec::new(),
            named: RefCell::new(NamedObjects {
                user_variables: self.user_variables.clone(),
                ..NamedObjects::default()
            }),
            session: Cell::new(fresh),
        };
        let setup = self.data.iter().map(|&(sql, settings)| {
            list.session.set(Session { settings, ..fresh });
            list.setup_statement(sql)
        });
        let setup = setup.collect::<Result<_, _>>()?;
        let clients = self.script.clients.iter();
        let mut types: Vec<VariableTypes> =
            clients.map(|client| vec![Vec::new(); client.variables.len()]).collect();
        let mut sessions = vec![(fresh, Boundaries::default()); types.len()];
        let steps = self.script.steps.iter().map(|step| {
            let (session, boundaries) = &mut sessions[step.client.index()];
            list.session.set(*session);
            let bound = list.step(step, &mut types[step.client.index()])?;
            let may_be_skipped = step.condition.is_some() || boundaries.is_open();
            if std::mem::replace(session, list.session.get()) != *session && may_be_skipped {
                let construct = "this SET inside a transaction or under a condition";
                return Err(Diagnostic::unmodelled(&step.sql.span, construct)
                    .with_help("make it one of the client's first steps"));
            }
            boundaries.pass(step);
            Ok(bound)
        });
        let steps = steps.collect::<Result<_, _>>()?;
        list.session.set(fresh);
        let invariants = self.script.invariants.iter();
        let invariants = invariants.map(|invariant| list.invariant(invariant, &types));
        let invariants = invariants.collect::<Result<_, _>>()?;
        let Statements { bound: statements, named, session, mut library, .. } = list;
        let catalog = &self.catalog;
        let mut program = Program {
            script: self.script.clone(),
            profile: catalog.profile,
            depends_on_locale: false,
            schema: schema.clone(),
            idle_tables: Vec::new(),
            statements,
            routines: Default::default(),
            setup,
            steps,
            invariants,
            later_catalogs: Vec::new(),
            first_catalog: Default::default(),
            unchecked_setup: Vec::new(),
            named_by_rejected: Default::default(),
        };
        let (schema, session) = (&schema, &session);
        let context =
            Context { catalog, schema, variables: &[], named: &named, session, locals: None };
        routines::add_routines(&mut program, &mut library, context)?;
        Ok((program, named.into_inner()))
    }
}

/// The program's statements, as they are bound one by one.
struct Statements<'a> {
    setup: &'a Setup<'a>,
    schema: &'a Schema,
    bound: Vec<BoundStatement>,
    library: Library,
    named: RefCell<NamedObjects>,
    /// That of the statement which is bound next.
    session: Cell<Session>,
}

impl Statements<'_> {
    fn add(
        &mut self,
        bind: fn(&Sql, Context) -> Result<Statement, Diagnostic>,
        sql: &Sql,
        variables: &[Vec<Type>],
    ) -> Result<(StatementId, &Statement), Diagnostic> {
        let (catalog, named, session) = (&self.setup.catalog, &self.named, &self.session);
        let context =
            Context { catalog, schema: self.schema, variables, named, session, locals: None };
        let statement = match self.library.bind_block(sql, context)? {
            Some(block) => block,
            None => bind(sql, context)?,
        };
        let settings = session.get().settings;
        let id = StatementId(self.bound.len() as u32);
        self.bound.push(BoundStatement {
            statement,
            span: sql.span.clone(),
            settings,
            within: None,
        });
        Ok((id, &self.bound[id.index()].statement))
    }

    fn setup_statement(&mut self, sql: &Sql) -> Result<StatementId, Diagnostic> {
        match self.add(bind_statement, sql, &[])? {
            (_, Statement::Rejected(error)) => {
                Err(BindError::Rejected(error.clone()).into_diagnostic(&sql.span))
            }
            (id, _) => Ok(id),
        }
    }

    fn step(&mut self, step: &Step, types: &mut VariableTypes) -> Result<BoundStep, Diagnostic> {
        let condition = match &step.condition {
            Some(sql) => Some(self.add(bind_condition, sql, types)?.0),
            None => None,
        };
        let (setup, schema) = (self.setup, self.schema);
        let (server, mode) = (setup.catalog.profile.server(), self.session.get().settings.sql_mode);
        let (id, _) = self.add(bind_statement, &step.sql, types)?;
        let statement = &self.bound[id.index()].statement;
        if let Some(set) = &setup.zero_left_in_force
            && !mode.keeps_zero
            && settings::may_insert_zero_key(statement, schema)
        {
            return Err(for_the_setup_only(set, "sql_mode", &setup.catalog.profile));
        }
        for capture in &step.captures {
            let known = &mut types[capture.variable.index()];
            let results = match capture.part {
                ResultPart::ErrorCode => vec![Vec::new()],
                _ => results(statement, &self.library, server),
            };
            for columns in results {
                let ty = captured_type(*capture, &columns, &step.sql, server)?;
                known.extend(Some(ty).filter(|ty| !known.contains(ty)));
            }
        }
        Ok(BoundStep { statement: id, condition })
    }

    fn invariant(
        &mut self,
        invariant: &Invariant,
        types: &[VariableTypes],
    ) -> Result<StatementId, Diagnostic> {
        let inputs = invariant.inputs.iter().map(|input| match *input {
            InvariantInput::Variable(client, variable) => {
                types[client.index()][variable.index()].clone()
            }
            InvariantInput::Committed(_) => vec![Type::Bool],
        });
        let (id, statement) =
            self.add(bind_statement, &invariant.sql, &inputs.collect::<Vec<_>>())?;
        invariant::check(invariant, statement).map(|()| id)
    }
}

/// The types of the columns of each result that the statement can give. One that the server rejects has no
/// result, and one that gives no rows has no columns.
fn results(statement: &Statement, library: &Library, server: Server) -> Vec<Vec<Type>> {
    match statement {
        Statement::Rejected(_) => Vec::new(),
        Statement::Control(Control::Show(_) | Control::ShowConstant { .. }) => {
            vec![vec![Type::text(server)]]
        }
        Statement::Control(_) | Statement::SchemaChange(_) => vec![Vec::new()],
        Statement::Block(routine) => match library.results_of(*routine) {
            results if results.is_empty() => vec![Vec::new()],
            results => results,
        },
        Statement::Data(data) => {
            let outputs = data.body.outputs().unwrap_or_default();
            vec![outputs.iter().map(|output| output.expr.ty.clone()).collect()]
        }
    }
}

fn captured_type(
    capture: Capture,
    columns: &[Type],
    sql: &Sql,
    server: Server,
) -> Result<Type, Diagnostic> {
    let column = |position: usize| {
        columns.get(position).cloned().ok_or_else(|| {
            let (wanted, given) = (position + 1, columns.len());
            Diagnostic::at(
                &sql.span,
                format!("`into` asks for column {wanted}, and this statement gives {given}"),
            )
            .with_help("name one variable for each column; `affected n` takes a write's row count")
        })
    };
    Ok(match capture.part {
        ResultPart::First(position) => column(position)?,
        ResultPart::All(position) => Type::Array(Arc::new(column(position)?)),
        ResultPart::Affected => Type::INT,
        ResultPart::ErrorCode => Type::text(server),
    })
}

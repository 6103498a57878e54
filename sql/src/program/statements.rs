//! Binds each statement of a script for one catalog.
//!
//! One that does not bind stops nothing here. It is noted, and its place is taken by a query that refuses
//! the run: it may fit another catalog, and if it fits none, the user hears of all such at once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use simdb_models::boundaries::Boundaries;
use simdb_models::diagnostic::{Diagnostic, DiagnosticKind, Span};
use simdb_models::error::SqlError;
use simdb_models::id::{CatalogId, StatementId};
use simdb_models::profile::Server;
use simdb_models::program::{BoundStatement, BoundStep, Program};
use simdb_models::schema::{Schema, TableKind};
use simdb_models::script::{Capture, Invariant, InvariantInput, ResultPart, Sql, Step};
use simdb_models::sql::{Control, Operation, SchemaChange, Statement};
use simdb_models::value::Type;

use super::catalogs::{Catalogs, Follower};
use super::reach::Reach;
use super::{invariant, routines, settings};
use crate::bind::{
    BindError, Context, NamedObjects, Session, bind_condition, bind_statement, bind_tokens,
    bind_values,
};
use crate::catalog::Catalog;
use crate::ddl::{Applied, Work, for_the_setup_only};
use crate::routine::Library;
use crate::syntax::{Kept, Parsed, Text};
use crate::typing;

/// A script as it is bound for one catalog.
pub struct Bound {
    pub program: Program,
    pub named: NamedObjects,
    /// Why each statement of the script did not bind.
    pub failures: Vec<(StatementId, Diagnostic)>,
    /// Those that did not bind either, but use the result of one that failed.
    pub spoiled: BTreeSet<StatementId>,
    /// DDL for which no catalogs have been looked for.
    pub unresolved: BTreeMap<StatementId, Kept>,
}

impl Bound {
    pub fn is_ddl(&self, id: StatementId) -> bool {
        matches!(self.program.statement(id), Statement::SchemaChange(_))
    }
}

/// By `VariableId`: each type that the steps so far may have left in a client's variable.
type VariableTypes = Vec<Vec<Type>>;

/// `schema` is that of the catalog `at`, or the part of it that is within `reach`.
pub fn bind_in(catalogs: &Catalogs, at: usize, schema: &Schema, reach: Option<&Reach>) -> Bound {
    let (setup, catalog) = (catalogs.setup, &catalogs.built[at]);
    let (script, fresh) = (setup.script, Session::new(catalog.profile));
    let mut named = NamedObjects::default();
    named.user_variables.clone_from(&catalogs.learned.borrow().user_variables);
    let own_statements = catalogs.first_follower() + catalogs.followers.len();
    let (named, session) = (RefCell::new(named), Cell::new(fresh));
    let context =
        Context { catalog, schema, variables: &[], named: &named, session: &session, locals: None };
    let mut list = Statements {
        place: Place { catalogs, at, reach, context },
        library: Library::new(own_statements, script.dynamic_sql.clone()),
        bound: Vec::new(),
        failures: Vec::new(),
        spoiled: BTreeSet::new(),
        unresolved: BTreeMap::new(),
    };
    let own_setup = list.setup();
    let clients = script.clients.iter();
    let mut types = Vec::from_iter(clients.map(|client| vec![Vec::new(); client.variables.len()]));
    let mut sessions = vec![(fresh, Boundaries::default()); types.len()];
    let mut steps = Vec::new();
    for (position, step) in script.steps.iter().enumerate() {
        let (own, boundaries) = &mut sessions[step.client.index()];
        session.set(*own);
        let bound = list.step((position, step), &mut types[step.client.index()]);
        let may_be_skipped = step.condition.is_some() || boundaries.is_open();
        if std::mem::replace(own, session.get()) != *own && may_be_skipped {
            let construct =
                "this SET, PREPARE or DEALLOCATE inside a transaction or under a condition";
            let refusal = Diagnostic::unmodelled(&step.sql.span, construct);
            list.fail(
                bound.statement,
                refusal.with_help("make it one of the client's first steps"),
            );
        }
        boundaries.pass(step);
        steps.push(bound);
    }
    session.set(fresh);
    let invariants =
        script.invariants.iter().map(|invariant| list.invariant(invariant, &types)).collect();
    catalogs.followers.iter().for_each(|follower| list.follower(*follower));
    let Statements { place, bound: statements, mut library, mut failures, spoiled, mut unresolved } =
        list;
    let mut program = Program {
        script: script.clone(),
        profile: catalog.profile,
        depends_on_locale: false,
        schema: schema.clone(),
        idle_tables: Vec::new(),
        statements,
        routines: BTreeMap::new(),
        setup: own_setup,
        steps,
        invariants,
        later_catalogs: Vec::new(),
        first_catalog: CatalogId(catalogs.after_changes(0) as u16),
        unchecked_setup: setup.unchecked(),
        named_by_rejected: BTreeMap::new(),
    };
    let mut resolve = |id, bound: &mut BoundStatement| {
        let statement = std::mem::replace(&mut bound.statement, Statement::Control(Control::Inert));
        let resolved = place.resolve(statement, |statement| _ = unresolved.insert(id, statement));
        bound.statement = resolved.unwrap_or_else(|error| place.refusing(&error, &bound.span));
    };
    let several = catalogs.built.len() > 1;
    failures.extend(routines::add_routines(
        &mut program,
        &mut library,
        (context, several),
        &mut resolve,
    ));
    let named = named.take();
    catalogs.learned.borrow_mut().user_variables.clone_from(&named.user_variables);
    Bound { program, named, failures, spoiled, unresolved }
}

/// The catalog that is being bound for, among the others.
#[derive(Clone, Copy)]
struct Place<'a> {
    catalogs: &'a Catalogs<'a>,
    at: usize,
    reach: Option<&'a Reach>,
    /// Its session is that of the statement which is bound next.
    context: Context<'a>,
}

impl Place<'_> {
    /// Says what DDL does here, and rejects a write to a materialized view.
    fn resolve(&self, statement: Statement, note_unknown: impl FnOnce(Kept)) -> Parsed<Statement> {
        let Context { catalog, schema, .. } = self.context;
        if let Statement::SchemaChange(change) = &statement {
            let written = catalog.asked_changes.borrow()[change.leads_to.index()].clone();
            let Some(operation) = self.catalogs.migrations.find(&written) else {
                let refusal = written.cursor().unmodelled("this DDL outside a step");
                note_unknown(written);
                return Err(refusal);
            };
            return self
                .catalogs
                .change(self.at, operation)
                .map(|change| self.statement_of(change));
        }
        let written = statement.as_data().into_iter().flat_map(|data| data.writes());
        let view =
            written.map(|write| schema.table(write.table)).find(|it| it.kind != TableKind::Table);
        Ok(view.map_or(statement, |view| {
            let message = format!("cannot change materialized view \"{}\"", view.name);
            Statement::Rejected(SqlError::new("42809", message))
        }))
    }

    fn statement_of(&self, mut change: SchemaChange) -> Statement {
        self.reach.into_iter().for_each(|reach| reach.renumber(&mut change));
        Statement::SchemaChange(Box::new(change))
    }

    fn bind_kept(&self, statement: &Kept) -> Parsed<Statement> {
        let cursor = statement.cursor();
        bind_tokens(cursor, self.context).map_err(|error| error.into_diagnostic(&cursor.span()))
    }

    /// A query that refuses the run for this cause.
    fn refusing(&self, cause: &Diagnostic, span: &Span) -> Statement {
        let construct = match cause.message.strip_prefix("simdb does not model ") {
            Some(construct) if cause.kind == DiagnosticKind::Unmodelled => construct.to_owned(),
            _ => format!("this statement on the schema as it is by then ({})", cause.message),
        };
        let profile = self.context.catalog.profile;
        let text = Text { statement: span, length: 0, profile, server: profile.server() };
        let values = vec![typing::unmodelled(&construct, Type::Bool)];
        bind_values(text, self.context, values).ok().expect("one value is within every limit")
    }
}

/// The program's statements, as they are bound one by one.
struct Statements<'a> {
    place: Place<'a>,
    bound: Vec<BoundStatement>,
    library: Library,
    failures: Vec<(StatementId, Diagnostic)>,
    spoiled: BTreeSet<StatementId>,
    unresolved: BTreeMap<StatementId, Kept>,
}

impl Statements<'_> {
    fn catalog(&self) -> &Catalog {
        self.place.context.catalog
    }

    fn add(&mut self, statement: Parsed<Statement>, span: &Span) -> StatementId {
        let id = StatementId(self.bound.len() as u32);
        let settings = self.place.context.session.get().settings;
        let (statement, failure) = match statement {
            Ok(statement) => (statement, None),
            Err(error) => (Statement::Control(Control::Inert), Some(error)),
        };
        let prepared = self.place.context.named.borrow_mut().prepared_use.take();
        self.bound.push(BoundStatement {
            statement,
            span: span.clone(),
            settings,
            within: None,
            prepared,
        });
        failure.into_iter().for_each(|error| self.fail(id, error));
        id
    }

    fn fail(&mut self, id: StatementId, error: Diagnostic) {
        let bound = &mut self.bound[id.index()];
        bound.statement = self.place.refusing(&error, &bound.span);
        self.failures.push((id, error));
    }

    fn add_written(
        &mut self,
        bind: fn(&Sql, Context) -> Parsed<Statement>,
        sql: &Sql,
        variables: &[Vec<Type>],
    ) -> StatementId {
        let (place, id) = (self.place, StatementId(self.bound.len() as u32));
        let context = Context { variables, ..place.context };
        let block = self.library.bind_block(sql, context).transpose();
        let statement = block.unwrap_or_else(|| bind(sql, context));
        let note_unknown = |statement| _ = self.unresolved.insert(id, statement);
        let statement = statement.and_then(|statement| place.resolve(statement, note_unknown));
        let lacks_type =
            sql.variables.iter().any(|used| variables[used.variable.index()].is_empty());
        let is_spoiled = statement.is_err() && lacks_type && !self.failures.is_empty();
        self.add(statement, &sql.span);
        if is_spoiled {
            self.spoiled.extend(self.failures.pop().map(|(id, _)| id));
        }
        id
    }

    /// Each statement of the setup is bound only for the catalog that it runs in.
    fn setup(&mut self) -> Vec<StatementId> {
        let Place { catalogs, at, context, .. } = self.place;
        let (mut changes, fresh) = (0, context.session.get());
        let mut ids = Vec::new();
        for (sql, applied) in &catalogs.setup.statements {
            context.session.set(Session { settings: applied.settings, ..fresh });
            ids.push(if catalogs.after_changes(changes) == at {
                self.setup_statement(sql, applied)
            } else {
                let refusal =
                    Diagnostic::unmodelled(&applied.span, "DDL that a routine runs in the setup");
                self.add(Ok(self.place.refusing(&refusal, &applied.span)), &applied.span)
            });
            changes += usize::from(matches!(applied.work, Work::Change(_)));
        }
        ids
    }

    fn setup_statement(&mut self, sql: &Sql, Applied { work, span, .. }: &Applied) -> StatementId {
        let place = self.place;
        let statement = match work {
            Work::AsWritten => None,
            Work::Refresh(view, _) if !place.catalogs.learned.borrow().views.contains(view) => {
                Some(Ok(Statement::Control(Control::Inert)))
            }
            Work::Part(statement) | Work::Refresh(_, statement) => Some(place.bind_kept(statement)),
            Work::Orphans(key, query) => {
                Some(place.bind_kept(query).map(|it| refusing_rows(it, key)))
            }
            Work::Change(change) => Some(
                place
                    .catalogs
                    .setup_change(place.at, &change.1, span)
                    .map(|it| place.statement_of(it)),
            ),
        };
        let id = match statement {
            Some(statement) => self.add(statement, span),
            None => self.add_written(bind_statement, sql, &[]),
        };
        if let Statement::Rejected(error) = &self.bound[id.index()].statement {
            self.fail(id, BindError::Rejected(error.clone()).into_diagnostic(span));
        }
        id
    }

    /// In a catalog that the setup only passes through, what takes the place of a client's SQL. Binding that would
    /// bring in its routines once for each of a long series of migrations.
    fn stand_in(&mut self, sql: &Sql) -> Option<StatementId> {
        (self.place.at >= self.place.catalogs.live()).then(|| {
            let refusal = Diagnostic::unmodelled(&sql.span, "a step before the setup has ended");
            self.add(Ok(self.place.refusing(&refusal, &sql.span)), &sql.span)
        })
    }

    fn step(&mut self, (position, step): (usize, &Step), types: &mut VariableTypes) -> BoundStep {
        let condition = step.condition.as_ref().and_then(|sql| self.stand_in(sql));
        if let Some(statement) = self.stand_in(&step.sql) {
            return BoundStep { statement, condition };
        }
        let condition =
            step.condition.as_ref().map(|sql| self.add_written(bind_condition, sql, types));
        let Place { catalogs, context, .. } = self.place;
        let (profile, mode) = (self.catalog().profile, context.session.get().settings.sql_mode);
        let failures = self.failures.len() + self.spoiled.len();
        let id = if catalogs.setup.applied_steps.contains(&position) {
            self.add(Ok(Statement::Control(Control::Inert)), &step.sql.span)
        } else {
            self.add_written(bind_statement, &step.sql, types)
        };
        let has_failed = self.failures.len() + self.spoiled.len() > failures;
        if let Some(set) = &catalogs.setup.zero_left_in_force
            && !mode.keeps_zero
            && settings::may_insert_zero_key(&self.bound[id.index()].statement, context.schema)
        {
            self.fail(id, for_the_setup_only(set, "sql_mode", &profile));
        }
        for (at, capture) in step.captures.iter().enumerate() {
            let results = match capture.part {
                ResultPart::ErrorCode => vec![Vec::new()],
                _ if has_failed => Vec::new(),
                _ => results(&self.bound[id.index()].statement, &self.library, profile.server()),
            };
            let own = results
                .iter()
                .map(|columns| captured_type(*capture, columns, &step.sql, profile.server()));
            let own = own.collect::<Parsed<Vec<_>>>().unwrap_or_else(|error| {
                self.fail(id, error);
                Vec::new()
            });
            // The variable keeps its value when the catalog changes.
            let mut learned = catalogs.learned.borrow_mut();
            let anywhere = learned.captured.entry((position, at)).or_default();
            if !context.catalog.is_changing {
                anywhere.clear();
            }
            add_new(anywhere, &own);
            add_new(&mut types[capture.variable.index()], anywhere);
        }
        BoundStep { statement: id, condition }
    }

    fn invariant(&mut self, invariant: &Invariant, types: &[VariableTypes]) -> StatementId {
        if let Some(id) = self.stand_in(&invariant.sql) {
            return id;
        }
        let inputs = invariant.inputs.iter().map(|input| match *input {
            InvariantInput::Variable(client, variable) => {
                types[client.index()][variable.index()].clone()
            }
            InvariantInput::Committed(_) => vec![Type::Bool],
        });
        let id = self.add_written(bind_statement, &invariant.sql, &inputs.collect::<Vec<_>>());
        if let Err(error) = invariant::check(invariant, &self.bound[id.index()].statement) {
            self.fail(id, error);
        }
        id
    }

    fn follower(&mut self, follower: Follower) {
        let (place, Place { catalogs, at, .. }) = (self.place, self.place);
        let (Follower::Stage(operation) | Follower::Fill(operation, _)) = follower;
        let span = catalogs.migrations.operations[operation].statement.cursor().span();
        let statement = match follower {
            Follower::Stage(_) => catalogs.change(at, operation).map(|it| place.statement_of(it)),
            Follower::Fill(_, position) => {
                let fill = catalogs.fill(at, operation, position);
                place.bind_kept(fill.expect("a follower is listed only if it is written somewhere"))
            }
        };
        self.add(statement, &span);
    }
}

fn add_new(known: &mut Vec<Type>, types: &[Type]) {
    types.iter().for_each(|ty| known.extend((!known.contains(ty)).then(|| ty.clone())));
}

/// Makes a query for the rows that break a foreign key refuse the run if it finds one.
fn refusing_rows(mut query: Statement, key: &str) -> Statement {
    if let Statement::Data(data) = &mut query
        && let Operation::Query(select) = &mut data.body
    {
        let construct = format!(
            "a setup that fails: the foreign key `{key}` is added to a row that has no parent"
        );
        select.outputs[0].expr = typing::unmodelled(&construct, Type::Bool);
    }
    query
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

//! A routine while its body is read: its variables, its labels, and the statements bound so far.

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind, Span};
use simdb_models::id::{RoutineId, StatementId, VariableId};
use simdb_models::profile::Server;
use simdb_models::program::BoundStatement;
use simdb_models::routine::{Condition, Instruction, Label, Routine, Target, Variable};
use simdb_models::routine::{Within, WrittenAs};
use simdb_models::sql::{Expr, ExprKind, Output, Statement};
use simdb_models::value::{Field, RecordType, Type};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Library;
use crate::bind::{BindError, Context, Locals, Precedence, bind_tokens, bind_values};
use crate::syntax::{Cursor, Kept, MAX_NESTING, Parsed, Text};

const MAX_VARIABLES: usize = 2_000;

pub type Instructions = Vec<Instruction>;

/// Turns one body into instructions. Its methods are spread over this folder.
pub struct Lowering<'l> {
    pub library: &'l mut Library,
    pub context: Context<'l>,
    pub server: Server,
    id: RoutineId,
    /// Of the declaration, for statements that are written nowhere.
    pub text: Text<'l>,
    pub routine: Routine,
    /// The blocks and loops round the statement that is being read, the innermost last.
    scopes: Vec<Scope>,
    labels: u16,
    pub precedence: Precedence,
    /// What `$1` and the like stand for.
    pub parameters: Vec<Expr>,
    pub transition_tables: Vec<Output>,
    /// The variable that a result is put in before it is returned, unless there is no result.
    pub result: Option<VariableId>,
    /// The OUT parameters, which make up the result.
    pub outputs: Vec<VariableId>,
    pub is_procedure: bool,
}

struct Scope {
    name: Option<String>,
    label: Label,
    is_loop: bool,
    names: Vec<(String, Meaning)>,
}

/// What a declared name stands for.
#[derive(Clone)]
pub enum Meaning {
    Variable(VariableId),
    /// A PL/pgSQL `record`, with a variable for each shape that it has been given, the latest last.
    Record(Vec<VariableId>),
    /// Such as `TG_OP`.
    Constant(Expr),
    /// With its query, unless OPEN gives that. The statement is that of the latest OPEN.
    Cursor(VariableId, Option<Kept>, Option<StatementId>),
    /// MySQL's DECLARE CONDITION.
    Condition(Condition),
}

impl<'l> Lowering<'l> {
    pub fn new(
        library: &'l mut Library,
        context: Context<'l>,
        id: RoutineId,
        text: Text<'l>,
    ) -> Self {
        let outermost = Scope { name: None, label: Label(0), is_loop: false, names: Vec::new() };
        let server = text.server;
        Lowering {
            library,
            context,
            server,
            id,
            text,
            routine: Routine::default(),
            scopes: vec![outermost],
            labels: 0,
            precedence: if server.is_postgres() {
                Precedence::Neither
            } else {
                Precedence::Variable
            },
            parameters: Vec::new(),
            transition_tables: Vec::new(),
            result: None,
            outputs: Vec::new(),
            is_procedure: false,
        }
    }

    /// PostgreSQL lets the routine's name qualify its parameters.
    pub fn name_outermost_scope(&mut self, name: &str) {
        self.scopes[0].name = name.rsplit('.').next().map(str::to_owned);
    }

    /// Reads a block, a loop or a branch, whose declarations end with it.
    pub fn scoped<T>(
        &mut self,
        (name, is_loop): (Option<String>, bool),
        read: impl FnOnce(&mut Self, Label) -> Parsed<T>,
    ) -> Parsed<T> {
        self.check_size()?;
        self.labels = self.labels.wrapping_add(1);
        self.scopes.push(Scope { name, label: Label(self.labels), is_loop, names: Vec::new() });
        let read = read(self, Label(self.labels));
        self.scopes.pop();
        self.check_size().and(read)
    }

    fn check_size(&self) -> Parsed {
        if self.scopes.len() > MAX_NESTING || self.routine.variables.len() > MAX_VARIABLES {
            let how = format!(
                "is nested more than {MAX_NESTING} deep, or has more than {MAX_VARIABLES} variables"
            );
            return Err(self.text.too_big(how));
        }
        Ok(())
    }

    /// The block or loop of this name, or else the innermost loop.
    pub fn label(&self, name: Option<&str>) -> Option<Label> {
        let is_it = |scope: &&Scope| match (name, &scope.name) {
            (Some(name), Some(known)) => self.text.same(name, known),
            (Some(_), None) => false,
            (None, _) => scope.is_loop,
        };
        self.scopes.iter().rfind(is_it).map(|scope| scope.label)
    }

    /// A variable that no name leads to.
    pub fn temporary(&mut self, name: &str, ty: Type) -> VariableId {
        let variable = Variable { name: name.to_owned(), ty, not_null: false, shape_of: None };
        self.routine.variables.push(variable);
        VariableId((self.routine.variables.len() - 1) as u16)
    }

    pub fn declare(&mut self, name: &str, meaning: Meaning) {
        let scope = self.scopes.last_mut().expect("the outermost scope is never left");
        scope.names.push((name.to_owned(), meaning));
    }

    pub fn declare_variable(&mut self, name: &str, ty: Type) -> VariableId {
        let id = self.temporary(name, ty);
        self.declare(name, Meaning::Variable(id));
        id
    }

    /// A variable, and a token for it that no user can have written.
    pub fn hidden_variable(&mut self, ty: Type) -> (VariableId, [TokenWithSpan; 1]) {
        let name = format!("\0{}", self.routine.variables.len());
        let quote = if self.server.is_postgres() { '"' } else { '`' };
        (
            self.declare_variable(&name, ty),
            [TokenWithSpan::wrap(Token::make_word(&name, Some(quote)))],
        )
    }

    pub fn meaning(&mut self, name: &str) -> Option<&mut Meaning> {
        let (text, names) = (self.text, self.scopes.iter_mut().flat_map(|scope| &mut scope.names));
        names.filter(|(known, _)| text.same(known, name)).last().map(|(_, meaning)| meaning)
    }

    pub fn type_of(&self, variable: VariableId) -> &Type {
        &self.routine.variables[variable.index()].ty
    }

    pub fn value_of(&self, variable: VariableId) -> Expr {
        Expr { kind: ExprKind::Variable(variable), ty: self.type_of(variable).clone() }
    }

    /// Reads `name`, `record.field` or `label.name`. A `record` takes the shape of `assigned`.
    pub fn target(&mut self, cursor: &mut Cursor, assigned: &Type) -> Parsed<Target> {
        let start = *cursor;
        let mut parts = cursor.separated(".", Cursor::name)?;
        let mut meaning = self.meaning(&parts[0]).cloned();
        if let (None, [label, name, ..]) = (&meaning, &parts[..])
            && let Some(label) = self.label(Some(label))
        {
            let block = self.scopes.iter().filter(|scope| scope.label == label);
            let mut names = block.flat_map(|scope| &scope.names);
            meaning = names.rfind(|(known, _)| self.text.same(known, name)).map(|it| it.1.clone());
            parts.remove(0);
        }
        let unknown = || start.up_to(cursor).error(format!("`{}` is no variable", parts.join(".")));
        if cursor.sees(&["["]) {
            return Err(cursor.unmodelled("assigning to an element of an array"));
        }
        let variable = match (meaning, parts.len()) {
            (Some(Meaning::Variable(variable)), _) => variable,
            (Some(Meaning::Record(shapes)), 1) => self.reshape(&parts[0], shapes, assigned),
            (Some(Meaning::Record(shapes)), _) => *shapes.last().ok_or_else(unknown)?,
            _ => return Err(unknown()),
        };
        let field = match &parts[1..] {
            [] => None,
            [field] => {
                let mut fields = self.type_of(variable).fields().iter();
                Some(
                    fields
                        .position(|known| self.text.same(&known.name, field))
                        .ok_or_else(unknown)?,
                )
            }
            _ => return Err(unknown()),
        };
        Ok(Target { variable, field })
    }

    fn reshape(&mut self, name: &str, mut shapes: Vec<VariableId>, assigned: &Type) -> VariableId {
        let is_null = assigned.fields().is_empty();
        let known = shapes.iter().rposition(|shape| is_null || self.type_of(*shape) == assigned);
        let first = shapes.iter().min().copied();
        let shape = match known {
            Some(position) => shapes.remove(position),
            None => {
                let shape = self.temporary(name, assigned.clone());
                self.routine.variables[shape.index()].shape_of = first.or(Some(shape));
                shape
            }
        };
        shapes.push(shape);
        if let Some(meaning) = self.meaning(name) {
            *meaning = Meaning::Record(shapes);
        }
        shape
    }

    /// The names that a statement can use here.
    pub fn locals(&self) -> Locals {
        self.locals_before(None)
    }

    /// The same or, for the query in a cursor's declaration, those that were in scope there.
    pub fn locals_before(&self, cursor: Option<VariableId>) -> Locals {
        let mut locals = Locals::default();
        (locals.precedence, locals.parameters) = (self.precedence, self.parameters.clone());
        locals.tables = self.transition_tables.clone();
        for scope in &self.scopes {
            for (name, meaning) in &scope.names {
                let value = match meaning {
                    Meaning::Variable(variable) => Some(self.value_of(*variable)),
                    Meaning::Record(shapes) => shapes.last().map(|shape| self.value_of(*shape)),
                    Meaning::Constant(value) => Some(value.clone()),
                    Meaning::Cursor(this, ..) if Some(*this) == cursor => return locals,
                    Meaning::Cursor(..) | Meaning::Condition(_) => None,
                };
                if let Some(value) = value {
                    locals.declare(scope.name.as_deref(), name, value);
                }
            }
        }
        locals
    }

    /// Binds a statement that is written at `span`, with these names.
    pub fn bind_with(
        &mut self,
        locals: &Locals,
        (cursor, span): (Cursor, Span),
        written_as: WrittenAs,
    ) -> Parsed<StatementId> {
        let bound = bind_tokens(cursor, Context { locals: Some(locals), ..self.context });
        self.add_statement(bound, span, written_as)
    }

    /// Binds a template with a piece of the body in place of each `?`.
    pub fn bind(
        &mut self,
        template: &str,
        parts: &[Cursor],
        written_as: WrittenAs,
    ) -> Parsed<StatementId> {
        let written =
            parts.iter().find(|part| part.span() != *part.text.statement).unwrap_or(&parts[0]);
        let tokens: Vec<_> = parts.iter().map(|part| part.tokens).collect();
        let spliced = Kept::spliced(written.text, template, &tokens);
        self.bind_with(&self.locals(), (spliced.cursor(), written.span()), written_as)
    }

    /// A query of one row with these values.
    pub fn bind_values(&mut self, values: Vec<Expr>, span: Span) -> Parsed<StatementId> {
        let bound = bind_values(self.text, self.context, values);
        self.add_statement(bound, span, WrittenAs::Expression)
    }

    fn add_statement(
        &mut self,
        bound: Result<Statement, BindError>,
        span: Span,
        written_as: WrittenAs,
    ) -> Parsed<StatementId> {
        let statement = match bound {
            Ok(statement) => statement,
            Err(BindError::Rejected(error)) => Statement::Rejected(error),
            Err(error) => return Err(error.into_diagnostic(&span)),
        };
        let within = Some(Within { routine: self.id, written_as });
        let settings = self.context.session.get().settings;
        let library = &mut *self.library;
        library.statements.push(BoundStatement {
            statement,
            span,
            settings,
            within,
            prepared: None,
        });
        Ok(StatementId((library.first_statement + library.statements.len() - 1) as u32))
    }

    /// The columns of a statement's result. One that the server rejects has none.
    pub fn columns(&self, statement: StatementId) -> Vec<Field> {
        let outputs =
            self.library.statement(statement).as_data().and_then(|data| data.body.outputs());
        let field =
            |output: &Output| Field { name: output.name.clone(), ty: output.expr.ty.clone() };
        outputs.unwrap_or_default().iter().map(field).collect()
    }

    pub fn row_type(&self, statement: StatementId) -> Type {
        Type::Record(
            RecordType { name: "record".to_owned(), fields: self.columns(statement) }.into(),
        )
    }

    /// The type of an expression's value.
    pub fn value_type(&self, statement: StatementId) -> Type {
        self.columns(statement).into_iter().next().map_or(Type::Unknown, |column| column.ty)
    }

    /// What was read, or else an instruction that refuses the run if it gets here.
    pub fn or_refusal(&self, read: Parsed<Instructions>) -> Instructions {
        read.unwrap_or_else(|error| vec![self.refusal(&error)])
    }

    pub fn refusal(&self, error: &Diagnostic) -> Instruction {
        let line = error.span.as_ref().map(|span| format!(" on line {}", span.line_and_column().0));
        let place = format!("{}{}", self.routine.title, line.unwrap_or_default());
        let construct = error.message.strip_prefix("simdb does not model ");
        Instruction::Refuse(match construct.filter(|_| error.kind == DiagnosticKind::Unmodelled) {
            Some(construct) => format!("{construct}, in {place}").into(),
            None => format!("a statement in {place}: {}", error.message).into(),
        })
    }
}

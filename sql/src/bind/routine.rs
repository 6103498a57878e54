//! Calls of the functions and procedures that the setup defines: which one is meant, and with what.

use std::sync::Arc;

use simdb_models::id::RoutineId;
use simdb_models::sql::{CastKind, Effect, Expr, ExprKind};
use simdb_models::value::{Field, RecordType, Type};
use sqlparser::ast;

use super::binder::{Binder, Bound, Context, has_effect, refuse, reject};
use super::local::Locals;
use super::predicate::is_null;
use crate::catalog::{Body, Instance, Parameter, RoutineDefinition};
use crate::syntax::{Cursor, Kept, object_name};
use crate::typing;

/// Functions that are written into their callers, inside one another.
const MAX_INLINED: usize = 8;

/// A call whose routine has been found.
pub struct RoutineCall {
    pub routine: RoutineId,
    pub definition: Arc<RoutineDefinition>,
    /// One for each parameter that it [takes](RoutineDefinition::takes).
    pub arguments: Vec<Expr>,
    /// The type of each parameter.
    pub parameters: Vec<Type>,
    /// The type of its result, or of each one if it returns a set.
    pub returns: Type,
}

/// An argument as it is written: its name if it has one, and its value.
pub type Argument = (Option<String>, Expr);

/// A routine that fits a call, with the type of each parameter and the argument for it.
struct Candidate<'d> {
    definition: &'d Arc<RoutineDefinition>,
    parameters: Vec<(Type, Option<Expr>)>,
    /// What `anyelement` stands for.
    element: Type,
    /// How many arguments have just the type of their parameter.
    exact: usize,
}

impl RoutineCall {
    /// One that returns a set gives an array.
    pub fn into_expr(self) -> Expr {
        let effect = Effect::Call { routine: self.routine, volatility: self.definition.volatility };
        let ty = if self.definition.returns_set {
            Type::Array(self.returns.into())
        } else {
            self.returns
        };
        Expr { kind: ExprKind::Effect(effect, self.arguments), ty }
    }
}

/// An argument's name if it has one, and its text. One without text is passed as NULL.
type WrittenArgument<'t> = (Option<String>, Option<Cursor<'t>>);

/// Binds the arguments of a CALL, and finds its procedure.
pub fn bind_procedure_call(
    name: &str,
    (arguments, at): (Vec<WrittenArgument>, Cursor),
    context: Context,
) -> Bound<RoutineCall> {
    let mut bound = Vec::new();
    for (name, written) in arguments {
        let value = written.map(|written| bind_expression(written, context)).transpose()?;
        bound.push((name, value.unwrap_or_else(typing::null)));
    }
    Binder::new(at.text, context, &Default::default()).resolve_routine(name, true, bound)
}

/// Binds an expression that has no subquery.
fn bind_expression(written: Cursor, context: Context) -> Bound<Expr> {
    let (tree, extra) = written.parse_expr()?;
    let mut binder = Binder::new(written.text, context, &extra);
    binder.allows_subqueries = false;
    binder.within(Default::default(), |binder| binder.expr(&tree))
}

impl Binder<'_> {
    /// The call, if the setup defines a function of this name. One of the server's own that has the name
    /// too comes first, unless the call names a schema.
    pub fn routine_call(
        &mut self,
        written: &ast::ObjectName,
        arguments: &[ast::FunctionArg],
    ) -> Bound<Option<RoutineCall>> {
        let parts = written.0.iter().filter_map(ast::ObjectNamePart::as_ident);
        let name = object_name(parts.map(|part| self.text.name(part)).collect(), self.server);
        let name = if self.server.is_postgres() { name } else { name.to_lowercase() };
        let is_built_in = || {
            written.0.len() == 1 && typing::function_names(self.server).any(|known| known == name)
        };
        if self.catalog.routines.named(&name, false).next().is_none() {
            return Ok(None);
        }
        if is_built_in() {
            return refuse(format!(
                "a call of `{name}`, which both the server and the setup define"
            ));
        }
        let arguments = arguments.iter().map(|argument| self.routine_argument(argument));
        let arguments = arguments.collect::<Bound<_>>()?;
        self.resolve_routine(&name, false, arguments).map(Some)
    }

    /// A call of one of the setup's functions in an expression.
    pub fn defined_function(&mut self, function: &ast::Function) -> Bound<Option<Expr>> {
        let ast::FunctionArguments::List(list) = &function.args else { return Ok(None) };
        let Some(call) = self.routine_call(&function.name, &list.args)? else { return Ok(None) };
        if call.definition.returns_set {
            return self.expanded(call.into_expr()).map(Some);
        }
        Ok(Some(self.inlined(&call).unwrap_or_else(|| call.into_expr())))
    }

    fn routine_argument(&mut self, argument: &ast::FunctionArg) -> Bound<Argument> {
        use ast::FunctionArg::{ExprNamed, Named, Unnamed};
        use ast::FunctionArgExpr::Expr;
        let (name, value) = match argument {
            Named { name, arg: Expr(value), .. }
            | ExprNamed { name: ast::Expr::Identifier(name), arg: Expr(value), .. } => {
                (Some(name), value)
            }
            // sqlparser reads the older `name := value` as an operator.
            Unnamed(Expr(ast::Expr::BinaryOp {
                left,
                op: ast::BinaryOperator::Assignment,
                right,
            })) if let ast::Expr::Identifier(name) = &**left => (Some(name), &**right),
            Unnamed(Expr(value)) => (None, value),
            other => return refuse(format!("the argument `{other}`")),
        };
        Ok((name.map(|name| self.text.name(name)), self.expr(value)?))
    }

    /// Source: PostgreSQL, `func_select_candidate`, as far as its count of exact matches.
    fn resolve_routine(
        &mut self,
        name: &str,
        is_procedure: bool,
        arguments: Vec<Argument>,
    ) -> Bound<RoutineCall> {
        let (catalog, mut candidates) = (self.catalog, Vec::new());
        for definition in catalog.routines.named(name, is_procedure) {
            match (self.candidate(definition, &arguments), &definition.body) {
                (Ok(None), Body::Unmodelled(why)) => return Err(why.clone().into()),
                (candidate, _) => candidates.extend(candidate?),
            }
        }
        let best = candidates.iter().map(|candidate| candidate.exact).max();
        candidates.retain(|candidate| Some(candidate.exact) == best);
        if candidates.len() > 1 {
            return refuse(format!("the choice between the routines named `{name}`"));
        }
        let Some(Candidate { definition, parameters, element, .. }) = candidates.pop() else {
            let parameters =
                catalog.routines.named(name, is_procedure).flat_map(|it| &it.parameters);
            let mut types = parameters.map(|it| self.parameter_type(&it.ty, &Type::INT));
            return if let Some(Ok(ty)) = types.find(|ty| matches!(ty, Ok(Type::Unmodelled(_)))) {
                refuse(format!("the parameter of type {ty} that `{name}` has"))
            } else if self.server.is_postgres() {
                reject("42883", format!("{name} does not exist for these argument types"))
            } else {
                reject("1318", format!("Incorrect number of arguments for {name}"))
            };
        };
        if let Body::Unmodelled(why) = &definition.body {
            return Err(why.clone().into());
        }
        let (mut arguments, mut outputs, mut types) = (Vec::new(), Vec::new(), Vec::new());
        for (parameter, (ty, given)) in definition.parameters.iter().zip(parameters) {
            if definition.takes(parameter) {
                arguments.push(self.passed(parameter, given, &ty)?);
            }
            if parameter.is_output {
                outputs.push(Field { name: parameter.name.clone(), ty: ty.clone() });
            }
            types.push(ty);
        }
        let returns = match (&outputs[..], &definition.returns) {
            ([], None) => Type::Void,
            ([], Some(written)) => self.parameter_type(written, &element)?,
            ([only], _) => only.ty.clone(),
            _ => Type::Record(RecordType { name: "record".to_owned(), fields: outputs }.into()),
        };
        let definition = definition.clone();
        let instance = Instance::Call {
            definition: definition.clone(),
            parameters: types.clone(),
            returns: returns.clone(),
        };
        Ok(RoutineCall {
            routine: catalog.instances.id_of(instance),
            definition,
            arguments,
            parameters: types,
            returns,
        })
    }

    /// `None` if the arguments do not fit.
    fn candidate<'d>(
        &self,
        definition: &'d Arc<RoutineDefinition>,
        arguments: &[Argument],
    ) -> Bound<Option<Candidate<'d>>> {
        let parameters = &definition.parameters;
        let taken = || (0..parameters.len()).filter(|at| definition.takes(&parameters[*at]));
        let mut given: Vec<Option<&Expr>> = vec![None; parameters.len()];
        for (nth, (name, value)) in arguments.iter().enumerate() {
            let position = match name {
                Some(name) => taken().find(|at| parameters[*at].name == *name),
                None => taken().nth(nth),
            };
            if position.is_none_or(|at| given[at].replace(value).is_some()) {
                return Ok(None);
            }
        }
        if taken().any(|at| given[at].is_none() && parameters[at].default.is_none()) {
            return Ok(None);
        }
        let element = parameters.iter().zip(&given).find_map(|(parameter, given)| {
            match (polymorphism(&parameter.ty)?, &(*given)?.ty) {
                (_, Type::Unknown) => None,
                (Polymorphic::Array, Type::Array(element)) => Some(element.unlimited()),
                (_, ty) => Some(ty.unlimited()),
            }
        });
        let element = element.unwrap_or(Type::Unknown);
        let mut candidate = Candidate { definition, parameters: Vec::new(), element, exact: 0 };
        for (parameter, given) in parameters.iter().zip(given) {
            let ty = match given.map(|given| &given.ty) {
                // The routine is compiled for each type of row that it is given.
                Some(row @ Type::Record(_)) if parameter.ty.cursor().sees(&["record"]) => {
                    row.clone()
                }
                _ => self.parameter_type(&parameter.ty, &candidate.element)?,
            };
            if let Some(given) = given.filter(|_| self.server.is_postgres()) {
                // A client's variable reaches a real server as a literal, which has no type yet.
                let is_literal =
                    self.locals.is_none() && matches!(given.kind, ExprKind::Variable(_));
                if !is_literal && !typing::converts_implicitly(&given.ty, &ty) {
                    return Ok(None);
                }
                let is_preferred = given.ty == Type::Unknown && ty.is_text();
                candidate.exact += usize::from(given.ty.unlimited() == ty || is_preferred);
            }
            candidate.parameters.push((ty, given.cloned()));
        }
        Ok(Some(candidate))
    }

    /// PostgreSQL drops the length and the precision of a parameter or a result.
    fn parameter_type(&self, written: &Kept, element: &Type) -> Bound<Type> {
        Ok(match polymorphism(written) {
            Some(_) if *element == Type::Unknown => {
                return reject("42804", "could not determine polymorphic type");
            }
            Some(Polymorphic::Element) => element.clone(),
            Some(Polymorphic::Array) => Type::Array(element.clone().into()),
            None if self.server.is_postgres() => {
                self.catalog.declared_type(written.cursor())?.unlimited()
            }
            None => self.catalog.declared_type(written.cursor())?,
        })
    }

    /// On MySQL and MariaDB it is converted as it is assigned to the parameter.
    fn passed(&self, parameter: &Parameter, given: Option<Expr>, ty: &Type) -> Bound<Expr> {
        let value = match (given, &parameter.default) {
            (Some(given), _) => given,
            (None, Some(default)) => bind_expression(default.cursor(), self.context(None))?,
            (None, None) => typing::null(),
        };
        if !self.server.is_postgres() || value.ty == *ty {
            return Ok(value);
        }
        Ok(typing::cast(value, ty.clone(), CastKind::Implicit, self.server)?)
    }

    /// The body of an SQL function that is one expression, with the arguments written into it. It can
    /// then stand in an index or a CHECK. Source: PostgreSQL, `inline_function`.
    fn inlined(&mut self, call: &RoutineCall) -> Option<Expr> {
        let Body::Sql(body) = &call.definition.body else { return None };
        let depth = self.locals.map_or(0, |locals| locals.inlined);
        let mut rest = body.cursor();
        let expression = rest.eat("select").then(|| rest.until(&[";", "as"]))?;
        let is_alone = rest.tokens.len() <= if rest.sees(&["as"]) { 3 } else { 1 };
        let repeats_work = |argument: &Expr| {
            has_effect(argument) || argument.contains(|kind| matches!(kind, ExprKind::Subquery(..)))
        };
        if !is_alone || depth == MAX_INLINED || call.arguments.iter().any(repeats_work) {
            return None;
        }
        let mut locals = Locals::default();
        (locals.inlined, locals.parameters) = (depth + 1, call.arguments.clone());
        let inputs = call.definition.parameters.iter().filter(|parameter| parameter.is_input);
        for (parameter, argument) in inputs.zip(&call.arguments) {
            locals.declare(
                call.definition.name.rsplit('.').next(),
                &parameter.name,
                argument.clone(),
            );
        }
        let value = bind_expression(expression, self.context(Some(&locals))).ok()?;
        let value =
            typing::cast(value, call.returns.clone(), CastKind::Implicit, self.server).ok()?;
        let value = if has_effect(&value) { value } else { self.copy(&value).ok()? };
        if !call.definition.is_strict || call.arguments.is_empty() {
            return Some(value);
        }
        let any_null = ExprKind::Or(call.arguments.iter().cloned().map(is_null).collect());
        self.choice(vec![(Expr::condition(any_null), typing::null())], value).ok()
    }
}

/// PostgreSQL's types that stand for whatever a call gives.
#[derive(Clone, Copy)]
enum Polymorphic {
    Element,
    Array,
}

fn polymorphism(written: &Kept) -> Option<Polymorphic> {
    written.cursor().choose(&[
        ("anyelement", Polymorphic::Element),
        ("anynonarray", Polymorphic::Element),
        ("anyenum", Polymorphic::Element),
        ("anyarray", Polymorphic::Array),
    ])
}

//! The functions that read or change the session or the server.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::SequenceId;
use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Effect, Expr, ExprKind};
use simdb_models::value::{Type, Value};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, reject};
use super::call::Call;
use crate::typing;

impl Binder<'_> {
    /// `None` if this server has no such function of that kind.
    pub fn effect(&mut self, name: &str, arguments: &[&ast::Expr]) -> Bound<Option<Expr>> {
        let unsigned = Type::Int { bits: 64, unsigned: true };
        let postgres = self.server == Server::Postgres;
        let (effect, arguments, ty) = match (name, arguments) {
            ("last_insert_id", [] | [_]) if !postgres => {
                (Effect::LastInsertId, arguments, unsigned)
            }
            ("uuid", []) if !postgres => (Effect::RandomUuid, arguments, Type::text(self.server)),
            ("sleep", [seconds]) if !postgres => {
                let seconds = self.expr(seconds)?;
                return self.sleep(seconds, Type::BIGINT).map(Some);
            }
            _ if !postgres => return self.session_function(name, arguments),
            ("pg_sleep", [seconds]) => {
                let seconds = self.expr(seconds)?;
                if !seconds.ty.is_number() && seconds.ty != Type::Unknown {
                    return reject("42883", "function pg_sleep does not exist for this type");
                }
                return self.sleep(seconds, Type::Void).map(Some);
            }
            ("pg_sleep_for", [length]) => {
                let length = self.expr(length)?;
                let length = self.argument(name, length, &Type::Interval)?;
                let epoch = typing::string("epoch", self.server);
                let seconds = typing::call("extract", vec![epoch, length], self.server)?;
                return self.sleep(seconds, Type::Void).map(Some);
            }
            ("uuidv4" | "uuidv7", []) if self.text.profile.is_before(Server::Postgres, 18) => {
                return reject("42883", format!("function {name}() does not exist"));
            }
            ("gen_random_uuid" | "uuidv4" | "uuid_generate_v4", []) => {
                (Effect::RandomUuid, arguments, Type::Uuid)
            }
            ("nextval", [name]) => (Effect::NextValue(self.sequence(name)?), &[][..], Type::BIGINT),
            ("currval", [name]) => {
                (Effect::CurrentValue(self.sequence(name)?), &[][..], Type::BIGINT)
            }
            ("setval", [name, rest @ ..]) if matches!(rest.len(), 1 | 2) => {
                (Effect::SetValue(self.sequence(name)?), rest, Type::BIGINT)
            }
            ("lastval", []) => (Effect::LastValue, arguments, Type::BIGINT),
            ("current_setting", [name, rest @ ..]) if rest.len() < 2 => {
                return self.current_setting(name, rest.first().copied()).map(Some);
            }
            ("set_config", [setting, value, local]) if is_custom(setting) => {
                let text = Type::text(self.server);
                let arguments = vec![
                    self.text_argument(name, setting)?,
                    self.text_argument(name, value)?,
                    self.truth_argument(name, local)?,
                ];
                return Ok(Some(Expr {
                    kind: ExprKind::Effect(Effect::SetCustomSetting, arguments),
                    ty: text,
                }));
            }
            ("pg_notify", [channel, payload]) => {
                let arguments =
                    vec![self.text_argument(name, channel)?, self.text_argument(name, payload)?];
                return Ok(Some(Expr {
                    kind: ExprKind::Effect(Effect::Notify, arguments),
                    ty: Type::Void,
                }));
            }
            ("random", []) => (Effect::RandomNumber, arguments, Type::DOUBLE),
            ("current_query", []) => (Effect::CurrentQuery, arguments, Type::text(self.server)),
            ("pg_backend_pid", []) => (Effect::BackendPid, arguments, Type::INT),
            ("pg_trigger_depth", []) => (Effect::TriggerDepth, arguments, Type::INT),
            ("uuidv7", []) => {
                let time = vec![typing::call("clock_timestamp", Vec::new(), self.server)?];
                return Ok(Some(Expr {
                    kind: ExprKind::Effect(Effect::TimeOrderedUuid, time),
                    ty: Type::Uuid,
                }));
            }
            ("pg_advisory_unlock_all", []) => (Effect::AdvisoryUnlockAll, arguments, Type::Void),
            (_, [_] | [_, _]) => match advisory(name) {
                Some((effect, ty)) => (effect, arguments, ty),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let types: &[Type] = match (effect, arguments.len()) {
            (Effect::SetValue(_), _) => &[Type::BIGINT, Type::Bool],
            (_, 2) => &[Type::INT, Type::INT],
            _ => &[Type::BIGINT],
        };
        let mut bound = Vec::new();
        for (argument, ty) in arguments.iter().zip(types) {
            let argument = self.expr(argument)?;
            bound.push(self.argument(name, argument, ty)?);
        }
        Ok(Some(Expr { kind: ExprKind::Effect(effect, bound), ty }))
    }

    fn current_setting(
        &mut self,
        name: &ast::Expr,
        may_be_missing: Option<&ast::Expr>,
    ) -> Bound<Expr> {
        if !is_custom(name) {
            return self.read_setting(&constant_text(name)?);
        }
        let may_be_missing = match may_be_missing {
            Some(given) => self.truth_argument("current_setting", given)?,
            None => Expr::literal(Value::Bool(false), Type::Bool),
        };
        let arguments = vec![self.text_argument("current_setting", name)?, may_be_missing];
        Ok(Expr {
            kind: ExprKind::Effect(Effect::CustomSetting, arguments),
            ty: Type::text(self.server),
        })
    }

    /// `xmax = 0` and its opposites, by which an upsert tells whether it has inserted. No other use of a
    /// transaction id could be foretold.
    pub fn xmax_test(&self, expr: &ast::Expr) -> Option<Expr> {
        use ast::BinaryOperator::{Eq, Gt, NotEq};
        let ast::Expr::BinaryOp { left, op: op @ (Eq | NotEq | Gt), right } = expr else {
            return None;
        };
        let is_xmax = match uncast(left) {
            ast::Expr::Identifier(name) => name.value.eq_ignore_ascii_case("xmax"),
            ast::Expr::CompoundIdentifier(parts) => {
                parts.last()?.value.eq_ignore_ascii_case("xmax")
            }
            _ => false,
        };
        let is_zero = |value: &ast::Expr| matches!(value, ast::Expr::Value(zero) if matches!(&*zero.to_string(), "0" | "'0'"));
        if !(self.server.is_postgres() && is_xmax && is_zero(uncast(right))) {
            return None;
        }
        let has_xmax = Expr::condition(ExprKind::Effect(Effect::HasXmax, Vec::new()));
        Some(if *op == Eq { Expr::condition(ExprKind::Not(has_xmax.into())) } else { has_xmax })
    }

    fn text_argument(&mut self, function: &str, argument: &ast::Expr) -> Bound<Expr> {
        let argument = self.expr(argument)?;
        match argument.ty.is_text() {
            true => Ok(argument),
            false => self.argument(function, argument, &Type::text(self.server)),
        }
    }

    fn truth_argument(&mut self, function: &str, argument: &ast::Expr) -> Bound<Expr> {
        let argument = self.expr(argument)?;
        self.argument(function, argument, &Type::Bool)
    }

    fn sleep(&self, seconds: Expr, ty: Type) -> Bound<Expr> {
        let seconds = typing::cast(seconds, Type::DOUBLE, CastKind::Implicit, self.server)?;
        Ok(Expr { kind: ExprKind::Effect(Effect::Sleep, vec![seconds]), ty })
    }

    /// PostgreSQL widens an integer to fit a parameter, and converts nothing else unasked.
    pub fn argument(&self, function: &str, argument: Expr, wanted: &Type) -> Bound<Expr> {
        let fits = match (&argument.ty, wanted) {
            (Type::Int { bits: given, .. }, Type::Int { bits, .. }) => given <= bits,
            (given, _) => given == wanted || *given == Type::Unknown,
        };
        // A variable reaches a real server as a literal, which is as narrow as its value.
        let narrows =
            matches!((&argument.kind, &argument.ty), (ExprKind::Variable(_), Type::Int { .. }));
        if self.server.is_postgres() && !fits && !narrows {
            return reject(
                "42883",
                format!("function {function} does not exist for these argument types"),
            );
        }
        Ok(typing::cast(argument, wanted.clone(), CastKind::Implicit, self.server)?)
    }

    fn sequence(&self, argument: &ast::Expr) -> Bound<SequenceId> {
        let argument = uncast(argument);
        // A subquery round the name only spares the server looking it up for each row.
        if let ast::Expr::Subquery(query) = argument
            && let ast::SetExpr::Select(select) = &*query.body
            && let [ast::SelectItem::UnnamedExpr(name)] = &select.projection[..]
            && query.to_string() == format!("SELECT {name}")
        {
            return self.sequence(name);
        }
        if let ast::Expr::Function(function) = argument
            && self.function_name(&function.name)? == "pg_get_serial_sequence"
            && let [table, column] = Call::of(function)?.plain()?[..]
        {
            let table =
                self.schema.table(self.table_named(&relation_name(&constant_text(table)?))?);
            let column =
                self.table_column(table, &ast::Ident::with_quote('"', constant_text(column)?))?;
            let mut found = None;
            table.column(column).default.iter().for_each(|default| {
                default.walk(&mut |expr| {
                    if let ExprKind::Effect(Effect::NextValue(sequence), _) = expr.kind {
                        found = Some(sequence);
                    }
                })
            });
            return found
                .map_or_else(|| refuse("pg_get_serial_sequence of a column without one"), Ok);
        }
        let name = constant_text(argument)?;
        let found = self.catalog.sequence(&name);
        let own_name = found.and_then(Result::ok).map(|id| &*self.catalog.schema.sequence(id).name);
        let known = self.schema.sequences.iter().map(|sequence| sequence.name.as_str());
        let Some(position) = known.clone().position(|known| Some(known) == own_name) else {
            let unknown = self.error_at_node(argument, format!("there is no sequence `{name}`"));
            let unknown = unknown.with_help("create it in the setup").suggest(&name, known);
            // The setup may have created it, with an option that is not modelled.
            let kind = found.and_then(Result::err).map_or(unknown.kind, |refusal| refusal.kind);
            return Err(Diagnostic { kind, ..unknown }.into());
        };
        self.named.borrow_mut().sequences.insert(SequenceId(position as u16));
        Ok(SequenceId(position as u16))
    }
}

/// Reads `pg_[try_]advisory_[xact_]lock[_shared]` and `pg_advisory_unlock[_shared]`.
fn advisory(name: &str) -> Option<(Effect, Type)> {
    let (name, shared) = name.strip_suffix("_shared").map_or((name, false), |name| (name, true));
    let (until_commit, wait) = match name {
        "pg_advisory_lock" => (false, true),
        "pg_advisory_xact_lock" => (true, true),
        "pg_try_advisory_lock" => (false, false),
        "pg_try_advisory_xact_lock" => (true, false),
        "pg_advisory_unlock" => return Some((Effect::AdvisoryUnlock { shared }, Type::Bool)),
        _ => return None,
    };
    Some((
        Effect::AdvisoryLock { shared, until_commit, wait },
        if wait { Type::Void } else { Type::Bool },
    ))
}

/// Whether it names one of an application's own settings, which have a dot.
fn is_custom(name: &ast::Expr) -> bool {
    constant_text(name).is_ok_and(|name| name.contains('.'))
}

fn uncast(expr: &ast::Expr) -> &ast::Expr {
    match expr {
        ast::Expr::Cast { expr, .. } | ast::Expr::Nested(expr) => uncast(expr),
        _ => expr,
    }
}

/// A quoted string, under any casts such as `::regclass`.
fn constant_text(expr: &ast::Expr) -> Bound<String> {
    match uncast(expr) {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(text),
            span: _,
        }) => Ok(text.clone()),
        _ => refuse("a sequence or a setting whose name is computed"),
    }
}

/// A name that is written inside a string, as in `'public."Order"'`.
fn relation_name(text: &str) -> Vec<ast::Ident> {
    let parts = text.split('.').map(|part| match part.strip_prefix('"') {
        Some(quoted) => ast::Ident::with_quote('"', quoted.trim_end_matches('"')),
        None => ast::Ident::new(part),
    });
    parts.collect()
}

//! MySQL's and MariaDB's `@name`, and the statements that only compute: `SET @name = …` and DO.
//!
//! A server gives `@name` the type of whatever it holds when a statement is prepared. The binder goes by
//! the assignments that it has seen, and the engine refuses a value of another kind.

use simdb_models::profile::Server;
use simdb_models::sql::{CastKind, Effect, Expr, ExprKind, Operation, Statement, VariableKind};
use simdb_models::value::Type;
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Bound, Context, refuse};
use super::predicate::is_null;
use crate::syntax::{Cursor, Kept};
use crate::typing;

/// The operators that `:=` ranks below on the servers, and above in sqlparser.
const LOOSE_OPERATORS: [&str; 19] = [
    "and", "or", "xor", "not", "is", "in", "like", "regexp", "rlike", "between", "=", "<", ">",
    "<=", ">=", "<>", "<=>", "&&", "||",
];
/// What ends the expression after `:=`.
const ENDINGS: [&str; 17] = [
    ",", ")", "as", "from", "where", "group", "having", "order", "limit", "union", "for", "on",
    "when", "then", "else", "end", "into",
];

/// The name of the user variable that comes next, if one does.
fn name_at(cursor: Cursor) -> Option<String> {
    match cursor.peek()? {
        Token::Word(word) if word.quote_style.is_none() => name_of(&word.value),
        _ => None,
    }
}

fn name_of(word: &str) -> Option<String> {
    word.strip_prefix('@')
        .filter(|name| !name.is_empty() && !name.starts_with('@'))
        .map(str::to_lowercase)
}

/// Binds SET of user variables, and DO, as a query with no outputs. `None` for any other statement.
pub fn evaluation(mut cursor: Cursor, context: Context) -> Bound<Option<Statement>> {
    if cursor.server().is_postgres() {
        return Ok(None);
    }
    let (mut names, mut values) = (Vec::new(), Vec::new());
    if cursor.eat("do") {
        values = cursor.items();
    } else if cursor.eat("set") && cursor.items().into_iter().any(|item| name_at(item).is_some()) {
        for mut item in cursor.items() {
            let Some(name) = name_at(item) else {
                return refuse("a SET of both user variables and settings");
            };
            item.advance();
            item.eat_any(&["=", ":="]).ok_or_else(|| item.expected("`=`"))?;
            names.push(name);
            values.push(item);
        }
    } else {
        return check_assignments(cursor).map(|()| None);
    }
    values.iter().try_for_each(|value| check_assignments(*value))?;
    let parts: Vec<_> = values.iter().map(|value| value.tokens).collect();
    let list =
        Kept::spliced(cursor.text, &format!("({}, 0)", vec!["?"; parts.len()].join(", ")), &parts);
    let (tree, extra) = list.cursor().parse_expr()?;
    let ast::Expr::Tuple(written) = &*tree else { return refuse("this list of values") };
    let mut binder = Binder::new(cursor.text, context, &extra);
    let mut select = binder.new_select()?;
    let values = binder.exprs(&written[..parts.len()])?;
    select.filter.push(Expr::condition(match names.is_empty() {
        true => ExprKind::Effect(Effect::Discard, values),
        // SET computes all its values before it assigns any.
        false => is_null(binder.set_user_variables(names.into_iter().zip(values))?).kind,
    }));
    Ok(Some(binder.finish(Operation::Query(Box::new(select)))))
}

/// Refuses `@a := x = y`, which sqlparser would read as `(@a := x) = y`.
fn check_assignments(mut cursor: Cursor) -> Bound<()> {
    while let Some(token) = cursor.advance() {
        let (mut value, mut open_cases) = (cursor, 0);
        while *token == Token::Assignment && !value.is_empty() {
            match open_cases {
                _ if value.sees(&["case"]) => open_cases += 1,
                0 if value.sees(&ENDINGS) => break,
                0 if value.sees(&LOOSE_OPERATORS) => {
                    return refuse("a condition after `:=`, without brackets");
                }
                _ if value.sees(&["end"]) => open_cases -= 1,
                _ => {}
            }
            value.skip();
        }
    }
    Ok(())
}

fn kind_of(ty: &Type) -> VariableKind {
    match ty {
        Type::Unknown => VariableKind::Unset,
        Type::Int { .. } => VariableKind::Integer,
        Type::Decimal { .. } => VariableKind::Decimal,
        Type::Float { .. } => VariableKind::Float,
        Type::Bytes { .. } => VariableKind::Bytes,
        _ => VariableKind::Text,
    }
}

impl Binder<'_> {
    /// Reads `@name`.
    pub fn user_variable(&self, parts: &[ast::Ident]) -> Bound<Expr> {
        let name = self.user_variable_name(parts)?;
        let ty = self.named.borrow().user_variables.get(&name).cloned().unwrap_or(Type::Unknown);
        let effect = Effect::UserVariable(kind_of(&ty));
        let ty = if ty == Type::Unknown { Type::BIGINT } else { ty };
        Ok(Expr { kind: ExprKind::Effect(effect, vec![typing::string(&name, self.server)]), ty })
    }

    /// `@name := value`.
    pub fn assign_user_variable(&mut self, target: &ast::Expr, value: &ast::Expr) -> Bound<Expr> {
        let ast::Expr::Identifier(name) = target else {
            return refuse("`:=` inside an operation, without brackets");
        };
        let name = self.user_variable_name(std::slice::from_ref(name))?;
        let value = self.expr(value)?;
        self.set_user_variables([(name, value)])
    }

    fn user_variable_name(&self, parts: &[ast::Ident]) -> Bound<String> {
        match parts {
            [only] if !self.server.is_postgres() && only.quote_style.is_none() => {
                name_of(&only.value)
            }
            _ => None,
        }
        .map_or_else(|| refuse("a user variable with this name"), Ok)
    }

    /// The result is the last of the values.
    fn set_user_variables(&self, all: impl IntoIterator<Item = (String, Expr)>) -> Bound<Expr> {
        let (mut arguments, mut ty) = (Vec::new(), Type::Unknown);
        for (name, value) in all {
            let value = self.as_held(value)?;
            self.note_assignment(&name, &value.ty);
            ty = value.ty.clone();
            arguments.extend([typing::string(&name, self.server), value]);
        }
        Ok(Expr { kind: ExprKind::Effect(Effect::SetUserVariable, arguments), ty })
    }

    /// A variable holds a number or a string. Source: `Item_func_set_user_var::check`.
    fn as_held(&self, value: Expr) -> Bound<Expr> {
        let held = match &value.ty {
            Type::Unknown | Type::Int { .. } | Type::Decimal { .. } => return Ok(value),
            Type::Text { .. } | Type::Bytes { .. } => return Ok(value),
            Type::Bool => Type::BIGINT,
            Type::Bit { .. } => Type::UNSIGNED,
            Type::Float { .. } => Type::DOUBLE,
            _ => Type::text(self.server),
        };
        Ok(typing::cast(value, held, CastKind::Explicit, self.server)?)
    }

    fn note_assignment(&self, name: &str, assigned: &Type) {
        let variables = &mut self.named.borrow_mut().user_variables;
        let known = variables.entry(name.to_owned()).or_insert(Type::Unknown);
        let most_digits = if self.server == Server::Mariadb { 38 } else { 30 };
        *known = match (assigned, &*known) {
            // A sum that starts at 0 has the type of what is added to it.
            (Type::Unknown, _) | (Type::Int { .. }, Type::Decimal { .. } | Type::Float { .. }) => {
                return;
            }
            (Type::Int { bits: 64, unsigned: true }, _) => Type::UNSIGNED,
            (Type::Int { .. }, _) => Type::BIGINT,
            (Type::Decimal { .. }, _) => {
                Type::Decimal { precision: Some(65), scale: Some(most_digits) }
            }
            (Type::Text { collation, .. }, _) => Type::collated(*collation),
            (Type::Bytes { .. }, _) => Type::Bytes { limit: None, padded: false },
            (other, _) => other.clone(),
        };
    }
}

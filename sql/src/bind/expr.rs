//! Scalar expressions. Their types and conversions are decided by [`typing`].

mod access;
mod forms;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind};
use simdb_models::id::VariableId;
use simdb_models::profile::Server;
use simdb_models::sql::Function::{Divide, IntegerDivide, Modulo, NullIf, Round};
use simdb_models::sql::{CastKind, Comparison, Expr, ExprKind};
use simdb_models::value::{Type, Value};
use sqlparser::ast::{self, BinaryOperator, Spanned, UnaryOperator};

use super::binder::{BindError, Binder, Bound, refuse, refuse_present, reject};
use super::predicate::{is_folded_to_null, is_row, not};
use crate::syntax::POSTGRES;
use crate::typing;

impl Binder<'_> {
    pub fn expr(&mut self, expr: &ast::Expr) -> Bound<Expr> {
        if let Some(test) = self.xmax_test(expr) {
            return Ok(test);
        }
        self.nested(|binder| binder.node(expr)).map_err(|error| match error {
            BindError::Unmodelled(what) => {
                Diagnostic::unmodelled(&self.text.span(expr.span()), what).into()
            }
            other => other,
        })
    }

    pub fn exprs<'e>(&mut self, list: impl IntoIterator<Item = &'e ast::Expr>) -> Bound<Vec<Expr>> {
        list.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Bound<Expr> {
        Ok(typing::condition(self.expr(expr)?, self.server)?)
    }

    /// The parts of a WHERE or an ON that are ANDed together.
    pub fn conjuncts(&mut self, expr: Option<&ast::Expr>) -> Bound<Vec<Expr>> {
        let Some(expr) = expr else { return Ok(Vec::new()) };
        let mut condition = self.condition(expr)?;
        if !self.server.is_postgres() {
            self.find_zero_dates(&mut condition)?;
        }
        Ok(condition.conjuncts())
    }

    /// An operator or a function that [`typing`] knows by this name.
    pub fn apply_named(&mut self, name: &str, arguments: &[&ast::Expr]) -> Bound<Expr> {
        let arguments = self.exprs(arguments.iter().copied())?;
        self.apply(name, arguments)
    }

    pub fn apply(&self, name: &str, mut arguments: Vec<Expr>) -> Bound<Expr> {
        if let ("pg_typeof", [value], Server::Postgres) = (name, &arguments[..], self.server) {
            return self.type_name(value);
        }
        self.check_function_release(name)?;
        if let ("age", 1, Server::Postgres) = (name, arguments.len(), self.server) {
            arguments.insert(0, typing::call("current_date", Vec::new(), self.server)?);
        }
        if let ("to_tsvector", 2) = (name, arguments.len()) {
            arguments.push(typing::boolean(!self.text.profile.is_before(Server::Postgres, 18)));
        }
        let mut call = typing::call(name, arguments, self.server)?;
        if ["+", "-", "*", "/", "%"].contains(&name) && is_folded_to_null(&call, self.server) {
            return Ok(Expr::literal(Value::Null, call.ty));
        }
        // Without ERROR_FOR_DIVISION_BY_ZERO, a write divides by zero as it does by NULL.
        if let ExprKind::Call(Divide | IntegerDivide | Modulo, operands) = &mut call.kind
            && !self.session.get().settings.sql_mode.division_fails
            && let Some(divisor) = operands.pop()
        {
            let (ty, zero) = (divisor.ty.clone(), typing::number("0", self.server)?);
            operands.push(Expr { kind: ExprKind::Call(NullIf, vec![divisor, zero]), ty });
        }
        // MySQL 9.6 drops the digits of a quotient that it does not show. The others compute on with them.
        if let (ExprKind::Call(Divide, _), Type::Decimal { .. }) = (&call.kind, &call.ty)
            && self.server == Server::Mysql
            && !self.text.profile.is_before(Server::Mysql, 9)
        {
            let (ty, digits) = (call.ty.clone(), Value::Int(call.ty.scale().into()));
            let operands = vec![call, Expr::literal(digits, Type::BIGINT)];
            return Ok(Expr { kind: ExprKind::Call(Round, operands), ty });
        }
        Ok(call)
    }

    /// Rejects a function that this release of the server lacks.
    fn check_function_release(&self, name: &str) -> Bound<()> {
        let is_new =
            matches!(name, "regexp_like" | "regexp_substr" | "regexp_instr" | "regexp_count");
        if name == "md5"
            && self.server == Server::Mysql
            && !self.text.profile.is_before(Server::Mysql, 9)
        {
            return reject("1305", "FUNCTION MD5 does not exist");
        }
        if is_new && self.text.profile.is_before(Server::Postgres, 15) {
            return reject("42883", format!("function {name} does not exist"));
        }
        Ok(())
    }

    fn node(&mut self, expr: &ast::Expr) -> Bound<Expr> {
        use ast::Expr as E;
        self.check_grouping(expr)?;
        if let Some(test) = self.xmax_test(expr) {
            return Ok(test);
        }
        match expr {
            E::Nested(inner) => self.node(inner),
            E::Identifier(ident) => self.reference(std::slice::from_ref(ident)),
            E::CompoundIdentifier(parts) => self.reference(parts),
            E::QualifiedWildcard(table, _) => self.whole_row(self.last_part(table)?),
            E::Value(value) => self.literal(&value.value),
            E::BinaryOp { left, op: ast::BinaryOperator::Assignment, right } => {
                self.assign_user_variable(left, right)
            }
            _ if self.is_run(expr) => self.run(expr),
            E::UnaryOp { op: UnaryOperator::Not, expr } => Ok(not(self.condition(expr)?)),
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            _ if is_row(expr) => self.row_value(expr),
            E::Function(function) => match self.call_with_names(function)? {
                Some(call) => Ok(call),
                None => self.function(function),
            },
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            E::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            E::Cast { kind, expr, data_type, format: None } => self.cast(kind, expr, data_type),
            E::Subquery(query) => self.scalar_subquery(query),
            _ => match self.predicate(expr)? {
                Some(predicate) => Ok(predicate),
                None => self.special_form(expr),
            },
        }
    }

    fn reference(&mut self, parts: &[ast::Ident]) -> Bound<Expr> {
        let is_at =
            |ident: &ast::Ident| ident.quote_style.is_none() && ident.value.starts_with('@');
        match parts {
            [scope, name] if ["@@session", "@@local"].contains(&&*scope.value.to_lowercase()) => {
                self.setting(&name.value)
            }
            [first, ..] if is_at(first) => match first.value.strip_prefix("@@") {
                Some(name) => self.setting(name),
                None => self.user_variable(parts),
            },
            [column] => self.column(None, column),
            [table, column] => self.column(Some(table), column),
            [.., schema, table, column] => self.qualified_column([schema, table, column]),
            [] => refuse("an empty name"),
        }
    }

    pub fn setting(&self, name: &str) -> Bound<Expr> {
        self.read_setting(name)
    }

    pub fn literal(&mut self, value: &ast::Value) -> Bound<Expr> {
        use ast::Value as V;
        let server = self.server;
        Ok(match value {
            V::Null => typing::null(),
            V::Boolean(truth) => typing::boolean(*truth),
            V::Number(digits, _)
                if digits.contains('_') && self.text.profile.is_before(Server::Postgres, 16) =>
            {
                return Err(self.text.server_lacks("`_` in numbers before release 16").into());
            }
            V::Number(digits, false) => typing::number(digits, server)?,
            V::SingleQuotedString(text)
            | V::DoubleQuotedString(text)
            | V::NationalStringLiteral(text) => self.string(text)?,
            V::EscapedStringLiteral(text)
            | V::UnicodeStringLiteral(text)
            | V::DollarQuotedString(ast::DollarQuotedString { value: text, tag: _ }) => {
                self.only_on(POSTGRES, "strings in this form")?;
                typing::string(text, server)
            }
            V::SingleQuotedByteStringLiteral(bits) => typing::bit_string(bits, server)?,
            V::HexStringLiteral(digits) => typing::hex_string(digits, server)?,
            V::Placeholder(name) => match self.numbered_parameter(name) {
                Some(parameter) => parameter,
                None => self.variable(name)?,
            },
            other => return refuse(format!("the literal {other}")),
        })
    }

    /// On MySQL a string has the collation of the connection. A zero date is a date from the start,
    /// since only here is it known whether the session allows one.
    fn string(&self, text: &str) -> Bound<Expr> {
        let mut literal = typing::string(text, self.server);
        if !literal.ty.is_text() {
            return Ok(literal);
        }
        literal.ty = Type::collated(self.session.get().collation);
        match typing::zero_date(text) {
            Some(date) if self.session.get().settings.sql_mode.zero_dates => Ok(date),
            Some(_) if self.server == Server::Mariadb => refuse("a zero date under NO_ZERO_DATE"),
            _ => Ok(literal),
        }
    }

    /// A step that is skipped or fails leaves an earlier value, so a variable that was given
    /// several types is read as one that holds them all.
    fn variable(&mut self, placeholder: &str) -> Bound<Expr> {
        let id =
            placeholder.strip_prefix(':').and_then(|number| number.parse().ok()).map(VariableId);
        let Some((id, types)) = id.and_then(|id| Some((id, self.variables.get(id.index())?)))
        else {
            let unbound =
                Diagnostic::at(self.text.statement, format!("`{placeholder}` has no value"));
            return Err(unbound
                .with_help("write the value, or a `:name` that an earlier step sets")
                .into());
        };
        // A real server is sent the value as a literal, which has lost its column's collation, and on
        // MySQL that it was JSON.
        let typed = |ty: &Type| {
            let mut ty = ty.clone();
            if let (Type::Text { collation, .. }, false) = (&mut ty, self.server.is_postgres()) {
                *collation = self.session.get().collation;
            }
            let is_json = matches!(ty, Type::Json { .. }) && !self.server.is_postgres();
            let variable = Expr { kind: ExprKind::Variable(id), ty };
            match is_json {
                true => Expr {
                    kind: ExprKind::Cast(variable.into(), CastKind::Implicit),
                    ty: Type::collated(self.session.get().collation),
                },
                false => variable,
            }
        };
        if let [] | [_] = types.as_slice() {
            return Ok(types.first().map_or_else(typing::null, typed));
        }
        let mut each: Vec<Expr> = types.iter().map(typed).collect();
        let Ok(ty) = typing::unify(&mut each.iter_mut().collect::<Vec<_>>(), self.server) else {
            let clash = "a variable here has been given values of types that do not match";
            let refusal =
                Diagnostic::at(self.text.statement, clash).with_help("use one variable for each");
            // A real server is sent the variable's value at that moment, and so would run the step.
            return Err(Diagnostic { kind: DiagnosticKind::Unmodelled, ..refusal }.into());
        };
        let narrower = types.iter().find(|other| **other != ty).unwrap_or(&ty);
        Ok(Expr { kind: ExprKind::Cast(Box::new(typed(narrower)), CastKind::Implicit), ty })
    }

    /// A comparison, or an operator on conditions.
    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Bound<Expr> {
        match (self.comparison(op)?, op) {
            (Some(comparison), _) => self.compare(left, comparison, right),
            (None, BinaryOperator::And | BinaryOperator::Or) => self.junction(left, op, right),
            (None, BinaryOperator::Overlaps) => self.overlaps([left, right]),
            _ => refuse(format!("the operator {op}")),
        }
    }

    /// A run of ANDs or of ORs. Its tree is as deep as the run is long, so a loop walks it.
    fn junction(
        &mut self,
        mut first: &ast::Expr,
        op: &BinaryOperator,
        last: &ast::Expr,
    ) -> Bound<Expr> {
        let mut operands = vec![last];
        while let ast::Expr::BinaryOp { left, op: inner, right } = first
            && inner == op
        {
            operands.push(right);
            first = left;
        }
        operands.push(first);
        let all = operands
            .into_iter()
            .rev()
            .map(|operand| self.condition(operand))
            .collect::<Bound<_>>()?;
        Ok(Expr::condition(if *op == BinaryOperator::And {
            ExprKind::And(all)
        } else {
            ExprKind::Or(all)
        }))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        whens: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Bound<Expr> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        let mut branches = Vec::new();
        for ast::CaseWhen { condition, result } in whens {
            let test = match &operand {
                Some(operand) => {
                    let (operand, value) = (self.copy(operand)?, self.expr(condition)?);
                    self.compare_values(operand, Comparison::Equal, value)?
                }
                None => self.condition(condition)?,
            };
            branches.push((test, self.expr(result)?));
        }
        let otherwise = otherwise.map_or_else(|| Ok(typing::null()), |expr| self.expr(expr))?;
        self.choice(branches, otherwise)
    }

    pub fn choice(&self, mut branches: Vec<(Expr, Expr)>, mut otherwise: Expr) -> Bound<Expr> {
        // PostgreSQL lets the ELSE lead in choosing the type. Source: `transformCaseExpr`.
        let results = branches.iter_mut().map(|(_, result)| result);
        let ty = typing::unify_branches(
            &mut [&mut otherwise].into_iter().chain(results).collect::<Vec<_>>(),
            self.server,
        )?;
        Ok(Expr { kind: ExprKind::Case { branches, otherwise: Box::new(otherwise) }, ty })
    }

    pub fn coalesce(&self, mut arguments: Vec<Expr>) -> Bound<Expr> {
        let ty = typing::unify(&mut arguments.iter_mut().collect::<Vec<_>>(), self.server)?;
        refuse_present(&[(matches!(ty, Type::Bit { .. }), "COALESCE of BIT values")])?;
        Ok(Expr { kind: ExprKind::Coalesce(arguments), ty })
    }

    fn cast(
        &mut self,
        kind: &ast::CastKind,
        operand: &ast::Expr,
        ty: &ast::DataType,
    ) -> Bound<Expr> {
        match kind {
            ast::CastKind::Cast => {}
            ast::CastKind::DoubleColon => self.only_on(POSTGRES, "`::`; write CAST(… AS …)")?,
            ast::CastKind::TryCast | ast::CastKind::SafeCast => return refuse("TRY_CAST"),
        }
        // sqlparser lets the operator BINARY swallow a comparison after it.
        if matches!(ty, ast::DataType::Binary(None))
            && matches!(
                operand,
                ast::Expr::BinaryOp { .. }
                    | ast::Expr::In { .. }
                    | ast::Expr::Like { .. }
                    | ast::Expr::Between { .. }
            )
        {
            return refuse("BINARY before an operator; write CAST(… AS BINARY)");
        }
        let operand = self.expr(operand)?;
        self.convert(operand, ty, CastKind::Explicit)
    }

    fn convert(&self, mut operand: Expr, ty: &ast::DataType, kind: CastKind) -> Bound<Expr> {
        let is_array = matches!(ty, ast::DataType::Array(_));
        let mut ty = self.catalog.types.of_cast(&self.text, ty)?;
        // Dumps write the name of a text search configuration with this cast.
        if matches!(&ty, Type::Unmodelled(name) if &**name == "regconfig")
            && operand.ty == Type::Unknown
        {
            return Ok(operand);
        }
        // Each table is also the type of its rows.
        if let (Type::Unmodelled(name), Server::Postgres) = (&ty, self.server)
            && let Some(table) = self.catalog.table(name)
        {
            let row = self.catalog.schema.table(table).row_type();
            ty = if is_array { row.array() } else { row };
        }
        // From release 18 on, JSON's null converts to NULL. Before it, that was an error.
        if operand.ty == Type::JSONB
            && (ty.is_number() || ty == Type::Bool)
            && self.server.is_postgres()
            && !self.text.profile.is_before(Server::Postgres, 18)
        {
            operand = self.apply("nullif", vec![operand, typing::string("null", self.server)])?;
        }
        Ok(typing::cast(operand, ty, kind, self.server)?)
    }
}

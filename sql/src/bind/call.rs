//! Function calls: which kind of function a name is, and the few that are bound to something else.

use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Server;
use simdb_models::sql::Expr;
use sqlparser::ast;

use super::binder::{BindError, Binder, Bound, refuse, refuse_present};
use super::predicate::is_null;
use crate::syntax::{INNODB, POSTGRES, SET_ELEMENT, WHOLE_ROW};
use crate::typing;

/// The parts of a call that some modelled function takes.
pub struct Call<'a> {
    pub arguments: Vec<&'a ast::Expr>,
    /// As in `count(*)`.
    pub star: bool,
    pub distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    pub order_by: &'a [ast::OrderByExpr],
    pub separator: Option<&'a ast::Value>,
    pub within_group: &'a [ast::OrderByExpr],
}

impl<'a> Call<'a> {
    pub fn of(function: &'a ast::Function) -> Bound<Call<'a>> {
        refuse_present(&[(function.over.is_some(), "OVER after this function")])?;
        Call::before_over(function)
    }

    fn before_over(function: &'a ast::Function) -> Bound<Call<'a>> {
        let ast::Function {
            name: _,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        refuse_present(&[
            (null_treatment.is_some(), "IGNORE NULLS"),
            (*uses_odbc_syntax, "ODBC escapes"),
            (!matches!(parameters, ast::FunctionArguments::None), "a second list of arguments"),
        ])?;
        let filter = filter.as_deref();
        let mut call = Call {
            arguments: Vec::new(),
            star: false,
            distinct: false,
            filter,
            order_by: &[],
            separator: None,
            within_group,
        };
        match args {
            ast::FunctionArguments::None => {}
            ast::FunctionArguments::Subquery(_) => return refuse("a bare subquery as an argument"),
            ast::FunctionArguments::List(list) => call.read_list(list)?,
        }
        Ok(call)
    }

    fn read_list(&mut self, list: &'a ast::FunctionArgumentList) -> Bound<()> {
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = list;
        self.distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        match args.as_slice() {
            [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard)] => self.star = true,
            _ => self.arguments = positional(args)?,
        }
        for clause in clauses {
            match clause {
                ast::FunctionArgumentClause::OrderBy(keys) => self.order_by = keys,
                ast::FunctionArgumentClause::Separator(value) => {
                    self.separator = Some(&value.value)
                }
                other => return refuse(format!("`{other}` in a function's arguments")),
            }
        }
        Ok(())
    }

    /// The arguments of a function that is no aggregate.
    pub fn plain(self) -> Bound<Vec<&'a ast::Expr>> {
        let Call { arguments, star, distinct, filter, order_by, separator, within_group } = self;
        if star
            || distinct
            || filter.is_some()
            || order_by.len() + within_group.len() > 0
            || separator.is_some()
        {
            return refuse("this function as an aggregate");
        }
        Ok(arguments)
    }
}

pub fn positional(arguments: &[ast::FunctionArg]) -> Bound<Vec<&ast::Expr>> {
    let each = arguments.iter().map(|argument| match argument {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => refuse(format!("the argument `{other}`")),
    });
    each.collect()
}

impl Binder<'_> {
    pub fn function_name(&self, name: &ast::ObjectName) -> Bound<String> {
        let name = self.text.name(self.last_part(name)?);
        Ok(if self.server.is_postgres() { name } else { name.to_lowercase() })
    }

    pub fn function(&mut self, function: &ast::Function) -> Bound<Expr> {
        let name = self.function_name(&function.name)?;
        if let ("array", ast::FunctionArguments::Subquery(query)) = (name.as_str(), &function.args)
        {
            self.only_on(POSTGRES, "arrays")?;
            return self.array_of(query);
        }
        if name == WHOLE_ROW
            && let [ast::Expr::Identifier(table)] = Call::of(function)?.plain()?[..]
        {
            return self.whole_row(table);
        }
        if let Some(over) = &function.over {
            return self.window_call(&name, Call::before_over(function)?, over);
        }
        if let Some(call) = self.defined_function(function)? {
            return Ok(call);
        }
        let call = Call::of(function)?;
        if typing::aggregate(&name, Vec::new(), self.server).is_some() {
            return self.aggregate(&name, call);
        }
        let arguments = call.plain().or_else(|_| refuse(format!("the aggregate `{name}`")))?;
        self.plain_function(&function.name, &arguments)
    }

    /// One of the server's own functions that is no aggregate.
    pub fn plain_function(
        &mut self,
        written: &ast::ObjectName,
        arguments: &[&ast::Expr],
    ) -> Bound<Expr> {
        let name = self.function_name(written)?;
        if let Some(bound) = self.conditional(&name, arguments)? {
            return Ok(bound);
        }
        if let Some(bound) = self.about_server(&name, arguments)? {
            return Ok(bound);
        }
        if let Some(bound) = self.effect(&name, arguments)? {
            return Ok(bound);
        }
        match (name.as_str(), arguments, self.server) {
            ("values", [column], Server::Mysql | Server::Mariadb)
            | ("value", [column], Server::Mariadb) => self.proposed_value(column),
            ("generate_series" | "unnest", _, Server::Postgres) => {
                self.set_function(&name, arguments)
            }
            (_, _, Server::Postgres) if typing::returns_set(&name) => {
                self.set_function(&name, arguments)
            }
            // Its second argument is a keyword, which would be taken for a column.
            ("normalize", _, Server::Postgres) => refuse("the function `normalize`"),
            ("merge_action", [], Server::Postgres) => self.merge_action(),
            (SET_ELEMENT, [ast::Expr::Identifier(column), rest @ ..], Server::Postgres) => {
                let target = ast::Ident::with_quote('"', &self.writing.name);
                let mut bound = vec![self.column(Some(&target), column)?];
                bound.extend(self.exprs(rest.iter().copied())?);
                self.apply("[]=", bound)
            }
            ("timestampdiff" | "timestampadd", [ast::Expr::Identifier(unit), rest @ ..], _) => {
                let mut bound = vec![typing::string(&unit.value.to_lowercase(), self.server)];
                bound.extend(self.exprs(rest.iter().copied())?);
                Ok(typing::call(&name, bound, self.server)?)
            }
            _ => self
                .apply_named(&name, arguments)
                .map_err(|error| self.suggest_function(error, written, &name)),
        }
    }

    /// The functions that compute only the arguments that they need.
    fn conditional(&mut self, name: &str, arguments: &[&ast::Expr]) -> Bound<Option<Expr>> {
        if matches!(name, "ifnull" | "if" | "isnull") {
            self.only_on(INNODB, &format!("function `{name}`"))?;
        }
        Ok(Some(match (name, arguments) {
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
                let arguments = self.exprs(arguments.iter().copied())?;
                self.coalesce(arguments)?
            }
            ("if", [test, then, otherwise]) => {
                let branch = (self.condition(test)?, self.expr(then)?);
                let otherwise = self.expr(otherwise)?;
                self.choice(vec![branch], otherwise)?
            }
            ("isnull", [value]) => is_null(self.expr(value)?),
            _ => return Ok(None),
        }))
    }

    fn suggest_function(
        &self,
        error: BindError,
        written: &ast::ObjectName,
        name: &str,
    ) -> BindError {
        let known = || typing::function_names(self.server);
        match error {
            BindError::Unmodelled(what) if !known().any(|known| known == name) => {
                let span = self.text.span(ast::Spanned::span(written));
                let others = ["coalesce", "nextval"];
                Diagnostic::unmodelled(&span, what).suggest(name, known().chain(others)).into()
            }
            other => other,
        }
    }
}

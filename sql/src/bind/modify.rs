//! UPDATE and DELETE, and what all writes share: SET lists and RETURNING.

use std::collections::BTreeMap;

use simdb_models::id::{ColumnId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::Column;
use simdb_models::sql::{
    Assignment, Expr, ExprKind, FromItem, Output, Relation, Select, Write, WriteAction,
};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present, reject};
use super::cte::is_repeatable;
use super::join::FromClause;
use super::ordering::QueryTail;
use super::predicate::row_parts;
use super::query::resolved;
use super::scope::{Namespace, NamespaceItem};
use crate::syntax::{INNODB, POSTGRES};
use crate::typing;

/// The table that a write changes.
#[derive(Clone)]
pub struct Target {
    pub table: TableId,
    pub source: SourceId,
    /// Its alias, or else its name.
    pub name: String,
}

impl Binder<'_> {
    pub fn update(&mut self, update: &ast::Update) -> Bound<Write> {
        let ast::Update {
            update_token: _,
            optimizer_hints: _,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        refuse_present(&[
            (on_cluster.is_some() || settings.is_some(), "ON CLUSTER or SETTINGS"),
            (output.is_some(), "OUTPUT"),
            (or.is_some(), "UPDATE OR …"),
        ])?;
        if !table.joins.is_empty() {
            self.only_on(INNODB, "UPDATE … JOIN; write UPDATE … FROM")?;
        }
        let mut rows = self.written_tables(&table.relation, &table.joins)?;
        let targets = self.updated_tables(&rows, assignments)?;
        match from {
            None => {}
            Some(ast::UpdateTableFromKind::AfterSet(list)) => {
                self.only_on(POSTGRES, "UPDATE … FROM; write UPDATE … JOIN")?;
                rows = self.join_list(list, rows)?;
            }
            Some(ast::UpdateTableFromKind::BeforeSet(_)) => return refuse("FROM before SET"),
        }
        if returning.is_some() {
            self.only_on(POSTGRES, "UPDATE … RETURNING")?;
        }
        let names = rows.names.clone();
        let rows = self.rows_to_change(rows, selection.as_ref(), order_by, limit.as_ref())?;
        let mut parts = Vec::new();
        for (target, own) in targets {
            let set = self.within(names.clone(), |binder| binder.assignments(&target, own))?;
            parts.push((target, WriteAction::Update { rows: rows.clone(), set }));
        }
        self.write_all(parts, names, returning.as_deref())
    }

    pub fn delete(&mut self, delete: &ast::Delete) -> Bound<Write> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints: _,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        refuse_present(&[
            (on_cluster.is_some() || settings.is_some(), "ON CLUSTER or SETTINGS"),
            (output.is_some(), "OUTPUT"),
        ])?;
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = from;
        let (rows, targets) = match (tables.as_slice(), from.as_slice(), using) {
            (names @ [_, ..], list, None) => {
                self.only_on(INNODB, "DELETE t FROM …; write DELETE FROM t USING …")?;
                self.some_of_joined(names.iter().collect(), list)?
            }
            // Unlike PostgreSQL's, MySQL's USING lists the targets again.
            ([], named, Some(list)) if !self.server.is_postgres() => {
                let names = named.iter().map(|each| match &each.relation {
                    ast::TableFactor::Table { name, alias: None, .. } if each.joins.is_empty() => {
                        Ok(name)
                    }
                    other => refuse(format!("`{other}` before USING")),
                });
                self.some_of_joined(names.collect::<Bound<_>>()?, list)?
            }
            ([], [only], _) if only.joins.is_empty() => {
                self.check_lone_target(&only.relation)?;
                let rows = self.written_tables(&only.relation, &[])?;
                let target = self.target(&rows, 0)?;
                (self.join_list(using.as_deref().unwrap_or_default(), rows)?, vec![target])
            }
            _ => return refuse("this list of tables in a DELETE"),
        };
        if returning.is_some() {
            let single =
                if rows.from.len() == 1 { &[Server::Postgres, Server::Mariadb] } else { POSTGRES };
            self.only_on(single, "RETURNING on this DELETE")?;
        }
        let names = rows.names.clone();
        let rows = self.rows_to_change(rows, selection.as_ref(), order_by, limit.as_ref())?;
        let part = |target| (target, WriteAction::Delete { rows: rows.clone() });
        self.write_all(targets.into_iter().map(part).collect(), names, returning.as_deref())
    }

    /// Completes a write to one table or to several.
    fn write_all(
        &mut self,
        parts: Vec<(Target, WriteAction)>,
        names: Namespace,
        returning: Option<&[ast::SelectItem]>,
    ) -> Bound<Write> {
        let mut writes: Vec<Write> = Vec::new();
        for (target, action) in parts {
            let is_again = writes.iter().any(|earlier| earlier.table == target.table);
            refuse_present(&[(is_again, "a write to one table under two names")])?;
            writes.push(self.write(target, action, names.clone(), returning)?);
        }
        let reads_change_of = |reader: &Write, changed: &Write| match &changed.action {
            WriteAction::Update { set, .. } if reader.target != changed.target => {
                let mut columns =
                    set.iter().map(|given| ExprKind::Column(changed.target, given.column));
                columns.any(|column| {
                    reader.expressions().iter().any(|value| value.contains(|kind| *kind == column))
                })
            }
            _ => false,
        };
        // Whether it gets the old value or the new depends on the order of the join.
        if writes.iter().any(|reader| writes.iter().any(|changed| reads_change_of(reader, changed)))
        {
            return refuse(
                "an UPDATE that sets one table from a column that it changes in another",
            );
        }
        let first = writes.remove(0);
        Ok(Write { others: writes, ..first })
    }

    /// What may follow the name in `DELETE FROM name` depends on the release.
    fn check_lone_target(&self, target: &ast::TableFactor) -> Bound<()> {
        let ast::TableFactor::Table { alias, index_directives: hints, .. } = target else {
            return Ok(());
        };
        let is_old = self.text.profile.is_before(Server::Mariadb, 11);
        if alias.is_some() && is_old
            || !hints.is_empty() && (is_old || self.server == Server::Mysql)
        {
            return reject("1064", format!("this release cannot DELETE FROM `{target}`"));
        }
        Ok(())
    }

    /// On PostgreSQL the target of a write is a table even if a WITH query has its name.
    pub fn written_tables(
        &mut self,
        first: &ast::TableFactor,
        joins: &[ast::Join],
    ) -> Bound<FromClause> {
        let hidden = if self.server.is_postgres() {
            std::mem::take(&mut self.visible_ctes)
        } else {
            Vec::new()
        };
        let rows = self.join_chain(first, joins, &Namespace::default())?;
        self.visible_ctes.extend(hidden);
        Ok(rows)
    }

    /// The targets come in the order of FROM.
    fn some_of_joined(
        &mut self,
        names: Vec<&ast::ObjectName>,
        list: &[ast::TableWithJoins],
    ) -> Bound<(FromClause, Vec<Target>)> {
        let rows = self.join_list(list, FromClause::default())?;
        let mut targets = BTreeMap::new();
        for name in names {
            let position = self.item_position(&rows.names, self.last_part(name)?)?;
            if let Some(again) = targets.insert(position, self.target(&rows, position)?) {
                return reject("1066", format!("Not unique table/alias: '{}'", again.name));
            }
        }
        Ok((rows, targets.into_values().collect()))
    }

    fn item_position(&mut self, names: &Namespace, ident: &ast::Ident) -> Bound<usize> {
        let name = self.within(names.clone(), |binder| Ok(binder.item(ident)?.name.clone()))?;
        Ok(names.items.iter().position(|item| item.name == name).unwrap_or_default())
    }

    /// The named item at this position, as the target.
    pub fn target(&self, rows: &FromClause, position: usize) -> Bound<Target> {
        let named = &rows.names.items[position];
        let item = rows
            .from
            .iter()
            .find(|item| named.lockable == [item.source] && item.name == named.name);
        match item.and_then(|item| Some((item, item.table()?))) {
            Some((item, table)) => {
                Ok(Target { table, source: item.source, name: named.name.clone() })
            }
            None => refuse(format!("a write to `{}`, which is not a table", named.name)),
        }
    }

    /// MySQL's UPDATE changes whichever of its tables the assigned columns belong to. They come in the
    /// order of FROM, each with its own assignments.
    fn updated_tables<'w>(
        &mut self,
        rows: &FromClause,
        assignments: &'w [ast::Assignment],
    ) -> Bound<Vec<(Target, Vec<&'w ast::Assignment>)>> {
        let mut by_owner = BTreeMap::<usize, Vec<_>>::new();
        for assignment in assignments {
            by_owner.entry(self.owner_of(rows, assignment)?).or_default().push(assignment);
        }
        by_owner.into_iter().map(|(owner, own)| Ok((self.target(rows, owner)?, own))).collect()
    }

    /// The position of the item whose column is assigned.
    fn owner_of(&mut self, rows: &FromClause, assignment: &ast::Assignment) -> Bound<usize> {
        let name = match &assignment.target {
            ast::AssignmentTarget::ColumnName(name) if rows.names.items.len() > 1 => name,
            _ => return Ok(0),
        };
        let parts: Vec<_> = name.0.iter().filter_map(ast::ObjectNamePart::as_ident).collect();
        if let [.., table, _] = parts[..] {
            return self.item_position(&rows.names, table);
        }
        // A routine's variable hides a column only where it is read.
        let name = self.text.name(self.last_part(name)?);
        let owns =
            |item: &&NamespaceItem| item.columns.iter().any(|own| self.text.same(&own.name, &name));
        let mut owners = (0..).zip(&rows.names.items).filter(|(_, item)| owns(item));
        match (owners.next(), owners.next()) {
            (_, Some(_)) => reject("1052", format!("Column '{name}' in field list is ambiguous")),
            (first, None) => Ok(first.map_or(0, |(position, _)| position)),
        }
    }

    fn rows_to_change(
        &mut self,
        rows: FromClause,
        selection: Option<&ast::Expr>,
        order_by: &[ast::OrderByExpr],
        limit: Option<&ast::Expr>,
    ) -> Bound<Select> {
        let tail = QueryTail { order_by, limit, ..QueryTail::default() };
        if !tail.is_empty() {
            self.only_on(INNODB, "ORDER BY or LIMIT on UPDATE and DELETE")?;
            refuse_present(&[(rows.from.len() > 1, "ORDER BY or LIMIT on a write with a join")])?;
        }
        let FromClause { from, filter, names } = rows;
        let mut select = Select { from, filter, ..self.new_select()? };
        self.within(names, |binder| {
            binder.restrict(&mut select, selection)?;
            binder.order_and_limit(&mut select, &tail)
        })?;
        Ok(select)
    }

    pub fn assignments<'w>(
        &mut self,
        target: &Target,
        written: impl IntoIterator<Item = &'w ast::Assignment>,
    ) -> Bound<Vec<Assignment>> {
        let mut set: Vec<Assignment> = Vec::new();
        for ast::Assignment { target: columns, value } in written {
            match columns {
                ast::AssignmentTarget::ColumnName(name) => {
                    set.push(self.assign(target, name, value)?)
                }
                ast::AssignmentTarget::Tuple(names) => {
                    set.extend(self.assign_row(target, names, value)?)
                }
            }
        }
        for (position, Assignment { column, value }) in set.iter().enumerate() {
            let Column { name, always_generated, generated, .. } =
                self.schema.table(target.table).column(*column);
            if generated.is_some() && value.is_some() && !self.server.is_postgres() {
                let code = if self.server == Server::Mysql { "3105" } else { "1906" };
                return reject(
                    code,
                    format!("The value specified for generated column '{name}' is not allowed"),
                );
            }
            if (*always_generated || generated.is_some()) && value.is_some() {
                return reject(
                    "428C9",
                    format!("column \"{name}\" can only be updated to DEFAULT"),
                );
            }
            if self.server.is_postgres()
                && set[..position].iter().any(|earlier| earlier.column == *column)
            {
                return reject("42601", format!("multiple assignments to same column \"{name}\""));
            }
        }
        Ok(set)
    }

    fn assign(
        &mut self,
        target: &Target,
        name: &ast::ObjectName,
        value: &ast::Expr,
    ) -> Bound<Assignment> {
        let column = self.target_column(target, name)?;
        Ok(Assignment { column, value: self.stored_value(target.table, column, value)? })
    }

    /// `SET (a, b) = (1, 2)` or `= (SELECT …)`. All of a statement's reads see one snapshot, so
    /// each column can run the subquery for itself.
    fn assign_row(
        &mut self,
        target: &Target,
        names: &[ast::ObjectName],
        row: &ast::Expr,
    ) -> Bound<Vec<Assignment>> {
        self.only_on(POSTGRES, "SET (a, b) = (…)")?;
        let mismatch = || reject("42601", "number of columns does not match number of values");
        let ast::Expr::Subquery(query) = row else {
            let Some(values) = row_parts(row).filter(|values| values.len() == names.len()) else {
                return mismatch();
            };
            return names
                .iter()
                .zip(values)
                .map(|(name, value)| self.assign(target, name, value))
                .collect();
        };
        let mut set = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let mut select = self.subquery(query)?;
            if select.outputs.len() != names.len() {
                return mismatch();
            }
            refuse_present(&[(
                !is_repeatable(&select),
                "SET (…) = a subquery that locks or has side effects",
            )])?;
            select.outputs = vec![select.outputs.swap_remove(position)];
            let column = self.target_column(target, name)?;
            let value = typing::assignable(
                self.scalar(select)?,
                self.schema.table(target.table).column(column),
                self.server,
            )?;
            set.push(Assignment { column, value: Some(value) });
        }
        Ok(set)
    }

    pub fn target_column(&self, target: &Target, name: &ast::ObjectName) -> Bound<ColumnId> {
        if let [ast::ObjectNamePart::Identifier(column)] = name.0.as_slice() {
            self.check_unreserved(column)?;
        }
        if let [.., ast::ObjectNamePart::Identifier(table), _] = name.0.as_slice() {
            let columns = &self.schema.table(target.table).columns;
            let record = columns.iter().find(|column| column.name == self.text.name(table));
            if record.is_some_and(|column| !column.ty.fields().is_empty()) {
                return refuse("a write to one field of a composite column; write the whole value");
            }
            self.only_on(INNODB, "table name before a column that is written")?;
            if table.value != target.name {
                let other =
                    self.error_at(table, format!("this statement does not write to `{table}`"));
                return Err(other.with_help(format!("did you mean `{}`?", target.name)).into());
            }
        }
        self.table_column(self.schema.table(target.table), self.last_part(name)?)
    }

    /// `None` is the keyword DEFAULT.
    pub fn stored_value(
        &mut self,
        table: TableId,
        column: ColumnId,
        value: &ast::Expr,
    ) -> Bound<Option<Expr>> {
        if matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
        {
            return Ok(None);
        }
        Ok(Some(typing::assignable(
            self.expr(value)?,
            self.schema.table(table).column(column),
            self.server,
        )?))
    }

    /// Completes a write. `names` is what its RETURNING sees.
    pub fn write(
        &mut self,
        target: Target,
        action: WriteAction,
        names: Namespace,
        returning: Option<&[ast::SelectItem]>,
    ) -> Bound<Write> {
        let outputs = |binder: &mut Self, items| -> Bound<Vec<Output>> {
            Ok(resolved(binder.outputs(items)?))
        };
        let returning = returning
            .map(|items| self.within(names, |binder| outputs(binder, items)))
            .transpose()?;
        let write = Write {
            table: target.table,
            target: target.source,
            action,
            view_checks: Vec::new(),
            versions: None,
            ignore: self.extra.ignore,
            returning,
            others: Vec::new(),
        };
        // MySQL, but not MariaDB, forbids a write to read its own table in a subquery. It allows that
        // in a subquery in FROM and, in an INSERT, in the SELECT or under an alias.
        let inserts = matches!(write.action, WriteAction::Insert { .. });
        let is_target = |item: &FromItem| {
            item.table() == Some(write.table) && (!inserts || item.name == target.name)
        };
        let rows = write.rows().filter(|_| !inserts).into_iter().flat_map(Select::expressions);
        let mut exprs = write.expressions().into_iter().chain(rows);
        if self.server == Server::Mysql && exprs.any(|expr| subquery_reads(expr, &is_target)) {
            return reject(
                "1093",
                format!(
                    "You can't specify target table '{}' for update in FROM clause",
                    target.name
                ),
            );
        }
        Ok(write)
    }
}

fn subquery_reads(expr: &Expr, is_target: &dyn Fn(&FromItem) -> bool) -> bool {
    matches!(&expr.kind, ExprKind::Subquery(_, select) if block_reads(select, is_target))
        || expr.operands().into_iter().any(|operand| subquery_reads(operand, is_target))
}

fn block_reads(select: &Select, is_target: &dyn Fn(&FromItem) -> bool) -> bool {
    let reads = |item: &FromItem| match &item.relation {
        Relation::SetOperation { left, right, .. } => {
            block_reads(left, is_target) || block_reads(right, is_target)
        }
        _ => is_target(item),
    };
    select.from.iter().any(reads)
        || select.expressions().into_iter().any(|expr| subquery_reads(expr, is_target))
}

//! INSERT and REPLACE: the columns, and the rows that go into them.

use simdb_models::id::ColumnId;
use simdb_models::profile::Server;
use simdb_models::sql::{Expr, IndexHint, InsertRows, OnConflict, Output, Write, WriteAction};
use sqlparser::ast;

use super::binder::{Binder, Bound, refuse, refuse_present};
use super::modify::Target;
use super::ordering::QueryTail;
use super::scope::Namespace;
use crate::syntax::{INNODB, POSTGRES};
use crate::typing;

impl Binder<'_> {
    pub fn insert(&mut self, insert: &ast::Insert) -> Bound<Write> {
        let ast::Insert {
            insert_token: _,
            optimizer_hints: _,
            or,
            ignore,
            into,
            table,
            table_alias,
            columns,
            by_name,
            overwrite,
            source,
            assignments,
            partitioned,
            after_columns,
            overriding,
            has_table_keyword,
            on,
            returning,
            output,
            replace_into,
            priority,
            insert_alias,
            settings,
            format_clause,
            multi_table_insert_type,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause,
        } = insert;
        let several = multi_table_into_clauses.len() + multi_table_when_clauses.len() > 0;
        refuse_present(&[
            (partitioned.is_some() || !after_columns.is_empty(), "partitions"),
            (*priority == Some(ast::MysqlInsertPriority::Delayed), "INSERT DELAYED"),
            (*overriding == Some(ast::InsertOverriding::User), "OVERRIDING USER VALUE"),
            (or.is_some(), "INSERT OR …"),
            (*by_name, "BY NAME"),
            (*overwrite || *has_table_keyword, "INSERT OVERWRITE or INSERT TABLE"),
            (output.is_some(), "OUTPUT"),
            (settings.is_some() || format_clause.is_some(), "SETTINGS or FORMAT"),
            (
                several || multi_table_insert_type.is_some() || multi_table_else_clause.is_some(),
                "an INSERT into several tables",
            ),
            (
                *replace_into && (*ignore || on.is_some()),
                "REPLACE with another way to handle duplicates",
            ),
        ])?;
        for (present, servers, construct) in [
            (*replace_into, INNODB, "REPLACE"),
            (!into, INNODB, "INSERT without INTO"),
            (overriding.is_some(), POSTGRES, "OVERRIDING"),
            (
                source.is_none() && assignments.is_empty(),
                POSTGRES,
                "DEFAULT VALUES; write VALUES ()",
            ),
            (returning.is_some(), &[Server::Postgres, Server::Mariadb], "RETURNING"),
            (
                insert_alias.is_some(),
                &[Server::Mysql],
                "alias for the inserted row; write VALUES(column)",
            ),
        ] {
            present.then(|| self.only_on(servers, construct)).transpose()?;
        }
        let (target, names) = self.insert_target(table, table_alias.as_ref())?;
        let (columns, mut rows) = match source {
            Some(query) => self.inserted_query(&target, &names, columns, query)?,
            None => {
                let set =
                    self.within(names.clone(), |binder| binder.assignments(&target, assignments))?;
                let (columns, row) =
                    set.into_iter().map(|assignment| (assignment.column, assignment.value)).unzip();
                (columns, InsertRows::Values(vec![row]))
            }
        };
        if let InsertRows::Values(rows) = &rows
            && !self.server.is_postgres()
        {
            let reads_row =
                rows.iter().flatten().flatten().any(|value| value.mentions(target.source));
            refuse_present(&[(
                reads_row,
                "a value that names a column of the row that is being inserted",
            )])?;
        }
        self.drop_generated_values(&target, &columns, &mut rows);
        self.check_insert_columns(&target, &columns, &rows, overriding.is_some())?;
        let on_conflict = match on {
            None if *replace_into => OnConflict::Replace,
            None => OnConflict::Fail,
            Some(ast::OnInsert::OnConflict(clause)) => self.on_conflict(&target, &names, clause)?,
            Some(ast::OnInsert::DuplicateKeyUpdate(set)) => self.on_duplicate_key(
                &target,
                &names,
                (&columns, &rows),
                insert_alias.as_ref(),
                set,
            )?,
            Some(other) => return refuse(format!("`{other}`")),
        };
        let write = self.write(
            target,
            WriteAction::Insert { columns, rows, on_conflict },
            names,
            returning.as_deref(),
        )?;
        Ok(Write { ignore: *ignore, ..write })
    }

    fn insert_target(
        &mut self,
        table: &ast::TableObject,
        alias: Option<&ast::TableAliasWithoutColumns>,
    ) -> Bound<(Target, Namespace)> {
        let ast::TableObject::TableName(name) = table else {
            return refuse(format!("an INSERT into `{table}`"));
        };
        self.writing.awaits_target = false;
        let mut rows = match self.view(name, true)? {
            Some(rows) => rows,
            None => self.table(self.find_table(name)?, IndexHint::default())?,
        };
        if let Some(ast::TableAliasWithoutColumns { explicit: _, alias }) = alias {
            rows = self.renamed(rows, alias);
        }
        Ok((self.target(&rows, 0)?, rows.names))
    }

    fn inserted_query(
        &mut self,
        target: &Target,
        own: &Namespace,
        named: &[ast::ObjectName],
        query: &ast::Query,
    ) -> Bound<(Vec<ColumnId>, InsertRows)> {
        // Only a bare VALUES list may hold DEFAULT, and gives each value its column's type.
        if let ast::SetExpr::Values(values) = &*query.body
            && query.with.is_none()
            && QueryTail::of(query)?.is_empty()
        {
            let visible =
                if self.server.is_postgres() { Namespace::default() } else { own.clone() };
            let (columns, rows) =
                self.within(visible, |binder| binder.inserted_values(target, named, values))?;
            return Ok((columns, InsertRows::Values(rows)));
        }
        let mut select = self.query(query)?;
        let columns = self.insert_columns(target, named, select.outputs.len())?;
        let table = self.schema.table(target.table);
        let outputs = std::mem::take(&mut select.outputs).into_iter().zip(&columns);
        for (Output { name, expr }, column) in outputs {
            select.outputs.push(Output {
                name,
                expr: typing::assignable(expr, table.column(*column), self.server)?,
            });
        }
        Ok((columns, InsertRows::Query(select.into())))
    }

    pub fn inserted_values(
        &mut self,
        target: &Target,
        named: &[ast::ObjectName],
        values: &ast::Values,
    ) -> Bound<(Vec<ColumnId>, Vec<ValuesRow>)> {
        let ast::Values { explicit_row, value_keyword: _, rows } = values;
        if *explicit_row {
            self.only_on(&[Server::Mysql], "VALUES ROW(…)")?;
        }
        let width = rows.first().map_or(0, |row| row.content.len());
        let columns = self.insert_columns(target, named, width)?;
        let mut bound = Vec::new();
        for (number, row) in (1..).zip(rows) {
            if row.content.len() != width {
                return self.reject_either(
                    ("42601", "VALUES lists must all be the same length"),
                    ("1136", &format!("Column count doesn't match value count at row {number}")),
                );
            }
            let values = columns.iter().zip(&row.content);
            bound.push(
                values
                    .map(|(column, value)| self.stored_value(target.table, *column, value))
                    .collect::<Bound<_>>()?,
            );
        }
        Ok((columns, bound))
    }

    /// Without a list, PostgreSQL fills as many columns as there are values, and MySQL all or none.
    fn insert_columns(
        &self,
        target: &Target,
        named: &[ast::ObjectName],
        width: usize,
    ) -> Bound<Vec<ColumnId>> {
        let count = if self.server.is_postgres() || width == 0 { width } else { usize::MAX };
        let columns: Vec<ColumnId> = match (named, &self.writing.view) {
            ([], None) => self.schema.table(target.table).shown_columns().take(count).collect(),
            ([], Some(view)) => {
                let shown = view.columns.iter().take(count);
                shown.map(|column| self.written_column(&column.expr)).collect::<Bound<_>>()?
            }
            _ => named.iter().map(|name| self.target_column(target, name)).collect::<Bound<_>>()?,
        };
        if columns.len() == width {
            return Ok(columns);
        }
        let more = if width > columns.len() {
            "expressions than target columns"
        } else {
            "target columns than expressions"
        };
        self.reject_either(
            ("42601", &format!("INSERT has more {more}")),
            ("1136", "Column count doesn't match value count at row 1"),
        )
    }

    /// MariaDB passes over a NULL for a generated column, and outside strict mode any value. Its dumps rely
    /// on that. Source: `fill_record`.
    fn drop_generated_values(&self, target: &Target, columns: &[ColumnId], rows: &mut InsertRows) {
        let (InsertRows::Values(rows), Server::Mariadb) = (rows, self.server) else { return };
        let is_strict = self.session.get().settings.sql_mode.strict;
        for (column, value) in rows.iter_mut().flat_map(|row| columns.iter().zip(row)) {
            if self.schema.table(target.table).column(*column).generated.is_some() {
                value.take_if(|value| !is_strict || value.kind == typing::null().kind);
            }
        }
    }

    pub fn check_insert_columns(
        &self,
        target: &Target,
        columns: &[ColumnId],
        rows: &InsertRows,
        overrides: bool,
    ) -> Bound<()> {
        for (position, id) in columns.iter().enumerate() {
            let column = self.schema.table(target.table).column(*id);
            if columns[..position].contains(id) {
                return self.reject_either(
                    ("42701", &format!("column \"{}\" specified more than once", column.name)),
                    ("1110", &format!("Column '{}' specified twice", column.name)),
                );
            }
            let defaulted = || matches!(rows, InsertRows::Values(rows) if rows.iter().all(|row| row[position].is_none()));
            if (column.generated.is_some() || column.always_generated && !overrides) && !defaulted()
            {
                let message =
                    format!("cannot insert a non-DEFAULT value into column \"{}\"", column.name);
                return self.reject_by_server(["428C9", "3105", "1906"], &message);
            }
        }
        Ok(())
    }
}

/// `None` is the keyword DEFAULT.
type ValuesRow = Vec<Option<Expr>>;

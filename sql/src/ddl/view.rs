//! Views, and the tables that a query makes: materialized views and CREATE TABLE … AS.

use simdb_models::diagnostic::Span;
use simdb_models::schema::{IndexState, TableKind};
use simdb_models::sql::TableAction;
use simdb_models::sql::TableLockMode::{AccessExclusive, Exclusive};
use simdb_models::sql::{Output, Statement};
use simdb_models::value::Type;
use sqlparser::tokenizer::Token;

use super::definition::{ColumnDefinition, EVERY_ACCESS, TableDefinition};
use super::expression::{Template, UnboundExpr};
use super::mistake::{NO_UNIQUE_INDEX, NOT_POPULATED, TABLE_IN_USE};
use super::{Definitions, Layout, ObjectKind};
use crate::bind::{BindError, Context, Session, bind_tokens};
use crate::catalog::{Catalog, CheckOption, TypeName, View};
use crate::syntax::{Cursor, Grammar, Kept, Parsed};
use crate::typing;

const CHECK_OPTIONS: [(&str, CheckOption); 3] = [
    ("with local check option", CheckOption::Local),
    ("with cascaded check option", CheckOption::Cascaded),
    ("with check option", CheckOption::Cascaded),
];

impl Definitions {
    pub(super) fn create_view(
        &mut self,
        mut cursor: Cursor,
        kind: ObjectKind,
        modifiers: Cursor,
    ) -> Parsed {
        cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        let refusal = start.up_to(&cursor).unmodelled(format!("the {} `{name}`", kind.noun()));
        let is_fenced = modifiers.contains(&["temptable"]);
        let mut view =
            View { columns: Vec::new(), query: None, check_option: None, is_fenced, refusal };
        if kind == ObjectKind::View && !modifiers.contains(&["recursive", "temp", "temporary"]) {
            read_view(&mut view, cursor)?;
        }
        let old = self.views.insert(name, view);
        self.notes.needs_rows_first |= old.is_some() && self.row_statements > 0;
        Ok(())
    }

    /// A view is bound anew wherever it is named, but on a server it keeps the tables and the columns that
    /// it had. So it is refused once one of those has changed. `column` is empty for a new one, and `None`
    /// for the whole table. Gives the names of those views.
    pub(super) fn outdate_views(
        &mut self,
        table: &str,
        column: Option<&str>,
        at: &Cursor,
    ) -> Vec<String> {
        let own_name = table.rsplit('.').next().unwrap_or(table);
        let namesakes = if self.is_step && column.is_none() {
            self.queries_without(table, own_name)
        } else {
            Vec::new()
        };
        let uses_it = |query: &Kept| {
            let words = UnboundExpr::of(query.cursor());
            words.mentions(own_name)
                && !namesakes.contains(&query.cursor().span())
                && column.is_none_or(|column| has_star(query) || words.mentions(column))
        };
        let refusal =
            |name: &str| at.unmodelled(format!("the view `{name}` after this change to `{table}`"));
        let mut names = Vec::new();
        for (name, view) in self.views.iter_mut().filter(|(name, _)| *name != table) {
            if view.query.take_if(|query| uses_it(query)).is_some() {
                view.refusal = refusal(name);
                names.push(name.clone());
            }
        }
        for view in self.tables.values_mut().filter(|view| view.name != table) {
            if view.query.take_if(|query| uses_it(query)).is_some() {
                view.refuse(EVERY_ACCESS, refusal(&view.name));
                names.push(view.name.clone());
            }
        }
        names
    }

    /// The views' queries that have the word, and yet need no table that has just lost this name. They
    /// have a column or an alias that is called so.
    fn queries_without(&self, table: &str, word: &str) -> Vec<Span> {
        let plain = self.views.values().map(|view| &view.query);
        let all = plain.chain(self.tables.values().map(|view| &view.query)).flatten();
        let queries = Vec::from_iter(all.filter(|it| UnboundExpr::of(it.cursor()).mentions(word)));
        if queries.is_empty() || self.tables.contains_key(table) {
            return Vec::new();
        }
        let catalog = self.catalog(&Layout::of(&[self]));
        let binding = queries.into_iter().filter(|query| outputs_of(query, &catalog).is_ok());
        binding.map(|query| query.cursor().span()).collect()
    }

    /// Deals with the views that need a table, or a column, which is dropped.
    pub(super) fn drop_views_of(
        &mut self,
        table: &str,
        column: Option<&str>,
        at: &Cursor,
    ) -> Parsed {
        let views = self.outdate_views(table, column, at);
        if views.is_empty() || !self.server.is_postgres() {
            return Ok(());
        }
        match (self.is_step, column) {
            (true, None) if !at.contains(&["cascade"]) => {
                self.notes.fail(at, &TABLE_IN_USE, &[table])
            }
            (true, _) => Err(at.unmodelled("dropping what a view uses, in a step")),
            // The view may only have a column of the same name, and CASCADE would not drop it then.
            (false, Some(_)) => Ok(()),
            (false, None) => views.iter().try_for_each(|view| self.drop_view(view, at)),
        }
    }

    pub(super) fn drop_view(&mut self, name: &str, at: &Cursor) -> Parsed {
        if self.tables.get(name).is_some_and(|table| table.kind != TableKind::Table) {
            return self.drop_table(name, at);
        }
        // A dump of MySQL's makes a stand-in for each view, and drops it when it makes the real one.
        if self.views.remove(name).is_some() && self.server.is_postgres() {
            self.notes.needs_rows_first |= self.row_statements > 0;
            self.routines.triggers.retain(|trigger| trigger.table != name);
            self.drop_views_of(name, None, at)?;
        }
        Ok(())
    }

    /// Gives a new table the columns of the query that follows AS, and these names for the first of them.
    pub(super) fn make_from_query(
        &mut self,
        name: &str,
        names: &[String],
        mut cursor: Cursor,
    ) -> Parsed {
        let query = cursor.until(&["with no data", "with data"]);
        let query = Kept::of(Cursor { grammar: Grammar::Statement, ..query });
        let has_data = !cursor.sees(&["with no data"]);
        let catalog = self.catalog(&Layout::of(&[self]));
        let outputs = outputs_of(&query, &catalog)
            .map_err(|it| it.into_diagnostic(&query.cursor().span()))?;
        let stand_in = TypeName::parse(&mut Kept::spliced(cursor.text, "text", &[]).cursor())?;
        let editor = self.editor(name, &cursor)?;
        for (at, output) in outputs.into_iter().enumerate() {
            let name = names.get(at).cloned().unwrap_or(output.name);
            let resolved = Some(typing::resolved(output.expr).ty);
            let column =
                ColumnDefinition { resolved, ..ColumnDefinition::new(name, stand_in.clone()) };
            editor.table.columns.push(column);
        }
        if has_data {
            editor.notes.fill = Some((name.to_owned(), vec![insert_all(editor.table, &query)]));
        }
        if let TableKind::MaterializedView { is_populated } = &mut editor.table.kind {
            *is_populated = has_data;
            editor.table.query = Some(query);
        }
        editor.finish(true);
        Ok(())
    }

    /// Reads what follows REFRESH MATERIALIZED VIEW.
    pub(super) fn refresh(&mut self, mut cursor: Cursor) -> Parsed {
        let is_concurrent = cursor.eat("concurrently") && self.is_step;
        let (start, name) = (cursor, cursor.object_name()?);
        self.notes.lock(&name, if is_concurrent { Exclusive } else { AccessExclusive });
        let (has_data, is_step) = (!cursor.sees(&["with no data"]), self.is_step);
        let editor = self.editor(&name, &start)?;
        let (table, notes) = (editor.table, editor.notes);
        let Some(query) = table.query.clone() else {
            return match table.refusals.first() {
                Some(_) if !is_step => Ok(()),
                Some(refusal) => Err(refusal.diagnostic.clone()),
                None => Err(start.error(format!("`{name}` is not a materialized view"))),
            };
        };
        let new_kind = TableKind::MaterializedView { is_populated: has_data };
        notes.keeps_catalog = std::mem::replace(&mut table.kind, new_kind) == new_kind;
        if !is_concurrent {
            notes.needs_rows_first |= table.has_rows;
            notes.actions.push((table.birth, TableAction::Truncate));
            notes.fill = has_data.then(|| (name, vec![insert_all(table, &query)]));
            return Ok(());
        }
        if !notes.keeps_catalog || !has_data {
            return notes.fail(&start, &NOT_POPULATED, &[]);
        }
        let usable = table.indexes.iter().filter(|index| {
            let is_plain =
                index.predicate.is_none() && index.keys.iter().all(|it| it.column().is_some());
            index.unique && is_plain && index.state == IndexState::Valid
        });
        let key =
            Vec::from_iter(usable.flat_map(|index| &index.keys).filter_map(|key| key.column()));
        if key.is_empty() {
            return notes.fail(&start, &NO_UNIQUE_INDEX, &[&name]);
        }
        notes.fill = Some((name, merge(table, &key, &query)));
        Ok(())
    }
}

fn read_view(view: &mut View, mut cursor: Cursor) -> Parsed {
    if cursor.sees(&["("]) {
        view.columns = cursor.names()?;
    }
    let options = if cursor.eat("with") { cursor.bracket()?.items() } else { Vec::new() };
    for mut option in options {
        match (option.name()?.as_str(), option.setting().unwrap_or_default().as_str()) {
            ("check_option", "local") => view.check_option = Some(CheckOption::Local),
            ("check_option", _) => view.check_option = Some(CheckOption::Cascaded),
            ("security_barrier", value) => view.is_fenced = !matches!(value, "false" | "off"),
            _ => {}
        }
    }
    cursor.expect("as")?;
    let query = cursor.until(&CHECK_OPTIONS.map(|(phrase, _)| phrase));
    view.query = Some(Kept::of(Cursor { grammar: Grammar::Statement, ..query }));
    view.check_option = cursor.choose(&CHECK_OPTIONS).or(view.check_option);
    Ok(())
}

/// Whether a select list has `*`, and not only `count(*)` or a product.
fn has_star(query: &Kept) -> bool {
    query.tokens.windows(2).any(|pair| {
        let after = Cursor { tokens: &pair[1..], ..query.cursor() };
        pair[0].token == Token::Mul && after.sees(&["from", ","])
    })
}

/// The columns of a query's result.
pub(super) fn outputs_of(query: &Kept, catalog: &Catalog) -> Result<Vec<Output>, BindError> {
    let (named, session) = (&Default::default(), &Session::new(catalog.profile).into());
    let context =
        Context { catalog, schema: &catalog.schema, variables: &[], named, session, locals: None };
    let statement = bind_tokens(query.cursor(), context)?;
    let outputs = Statement::as_data(&statement).and_then(|data| data.body.outputs());
    Ok(outputs.ok_or_else(|| query.cursor().expected("a query"))?.to_vec())
}

fn insert_all(table: &TableDefinition, query: &Kept) -> Kept {
    let mut text = Template::new(query.cursor().text);
    text.table("INSERT INTO", &table.name);
    text.put("SELECT * FROM (?) AS fresh", &[query.cursor()]);
    text.finish()
}

/// Deletes the rows that the query no longer gives, and then inserts those that are new. Rows are the same if
/// their unique keys are equal and all else is alike. Source: `refresh_by_match_merge`.
fn merge(table: &TableDefinition, key: &[&str], query: &Kept) -> Vec<Kept> {
    let fresh = |text: &mut Template| {
        text.put("FROM (?) AS fresh (", &[query.cursor()]);
        text.list(&table.columns, ",", |text, column| text.column("", &column.name));
        text.put(")", &[]);
    };
    let is_same = |text: &mut Template| {
        text.put("WHERE", &[]);
        text.list(&table.columns, "AND", |text, column| {
            let is_key = key.contains(&column.name.as_str());
            // The server compares bytes, so that 1.0 is not 1.00.
            let as_text = !is_key && !matches!(column.resolved, Some(Type::Unmodelled(_)));
            let cast = if as_text { "::text" } else { "" };
            text.column("fresh.", &column.name);
            let test = if is_key { "=" } else { "IS NOT DISTINCT FROM" };
            text.column(&format!("{cast} {test} kept."), &column.name);
            text.put(cast, &[]);
        });
        text.put(")", &[]);
    };
    let [mut delete, mut insert] = [(); 2].map(|()| Template::new(query.cursor().text));
    delete.table("DELETE FROM", &table.name);
    delete.put("AS kept WHERE NOT EXISTS (SELECT 1", &[]);
    fresh(&mut delete);
    is_same(&mut delete);
    insert.table("INSERT INTO", &table.name);
    insert.put("SELECT *", &[]);
    fresh(&mut insert);
    insert.table("WHERE NOT EXISTS (SELECT 1 FROM", &table.name);
    insert.put("AS kept", &[]);
    is_same(&mut insert);
    vec![delete.finish(), insert.finish()]
}

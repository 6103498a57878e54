//! WITH queries.
//!
//! One that is named once, and neither writes, locks nor has another effect, is put where it is
//! named, as a subquery. Any other runs at most once, and all that name it share its rows.
//! Source: PostgreSQL, `SS_process_ctes`.

use std::ops::Range;

use simdb_models::id::{CteId, SourceId};
use simdb_models::profile::Server;
use simdb_models::sql::{Operation, Output, Relation, Select};
use sqlparser::ast;
use sqlparser::tokenizer::Location;

use super::binder::{Binder, Bound, has_effect, refuse, refuse_present, reject};
use super::from::typed_names;
use super::grouping::columns_in;
use super::join::FromClause;
use super::query::resolve_outputs;
use super::statement::written_by;
use crate::syntax::{MAX_NESTING, POSTGRES};

/// How often each WITH query is named, by where it is defined.
#[derive(Clone, Default)]
pub struct CteUses(Vec<(Location, usize)>);

impl CteUses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn get(&self, defined_at: Location) -> Option<usize> {
        self.0.iter().find(|(at, _)| *at == defined_at).map(|(_, uses)| *uses)
    }

    fn set(&mut self, defined_at: Location, uses: usize) {
        self.0.retain(|(at, _)| *at != defined_at);
        self.0.push((defined_at, uses));
    }
}

/// A WITH query that is in scope.
pub struct VisibleCte {
    name: String,
    defined_at: Location,
    /// The positions of the sources that its definition has.
    sources: Range<usize>,
    pub rows: Rows,
}

#[derive(Clone)]
pub enum Rows {
    /// The first part of its own definition is being bound.
    Recursive,
    /// The second part is, where its name means the rows of the round before.
    Working {
        previous: SourceId,
        columns: Vec<Output>,
        uses: usize,
    },
    /// It comes further on in a WITH RECURSIVE, where that does not keep it out of scope.
    Later,
    Inline(Box<Select>),
    /// The columns are `None` for a write without RETURNING.
    Shared(CteId, Option<Vec<Output>>),
}

impl Binder<'_> {
    /// Binds `body` with the queries of a WITH in scope.
    pub fn with<T>(
        &mut self,
        with: Option<&ast::With>,
        outermost: bool,
        body: impl FnOnce(&mut Self) -> Bound<T>,
    ) -> Bound<T> {
        let outside = self.visible_ctes.len();
        if let Some(with) = with {
            self.define_all(with, outermost)?;
        }
        let bound = body(self)?;
        self.visible_ctes.truncate(outside);
        Ok(bound)
    }

    /// Brings each query of a WITH into scope in turn, so that the next can name it.
    fn define_all(&mut self, with: &ast::With, outermost: bool) -> Bound<()> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        for cte in cte_tables.iter().filter(|_| *recursive && self.server != Server::Mysql) {
            let (name, defined_at) = (self.text.name(&cte.alias.name), cte.alias.name.span.start);
            self.visible_ctes.push(VisibleCte {
                name,
                defined_at,
                sources: 0..0,
                rows: Rows::Later,
            });
        }
        let outside = self.visible_ctes.len();
        for cte in cte_tables {
            let (name, defined_at) = (self.text.name(&cte.alias.name), cte.alias.name.span.start);
            if self.visible_ctes[outside..].iter().any(|earlier| earlier.name == name) {
                let twice =
                    self.error_at(&cte.alias.name, format!("this WITH defines `{name}` twice"));
                return Err(twice.with_help("rename one of them").into());
            }
            // Each may be inlined into the next, so their number bounds the depth of the result.
            self.check_limit(self.cte_uses.0.len() + 1, MAX_NESTING, "WITH queries")?;
            let position = self.visible_ctes.len();
            if *recursive {
                let name = name.clone();
                self.visible_ctes.push(VisibleCte {
                    name,
                    defined_at,
                    sources: 0..0,
                    rows: Rows::Recursive,
                });
            }
            let first_source = self.source_widths.len();
            let rows = self.define(cte, outermost, *recursive)?;
            let sources = first_source..self.source_widths.len();
            self.visible_ctes.truncate(position);
            self.visible_ctes.push(VisibleCte { name, defined_at, sources, rows });
        }
        Ok(())
    }

    fn define(&mut self, cte: &ast::Cte, outermost: bool, recursive: bool) -> Bound<Rows> {
        let ast::Cte { alias, query, from, materialized, closing_paren_token: _ } = cte;
        refuse_present(&[(from.is_some(), "FROM after a WITH query")])?;
        if materialized.is_some() {
            self.only_on(POSTGRES, "MATERIALIZED")?;
        }
        let defined_at = alias.name.span.start;
        self.cte_uses.set(defined_at, 0);
        let first_own_source = self.source_widths.len();
        let operation = match written_by(query) {
            Some(_) if self.server.is_postgres() && !outermost => {
                return reject(
                    "0A000",
                    "WITH clause containing a data-modifying statement must be at the top level",
                );
            }
            Some(write) => {
                self.only_on(POSTGRES, "writes inside WITH")?;
                self.nested(|binder| {
                    binder.with(query.with.as_ref(), false, |binder| binder.operation(write))
                })?
            }
            None => {
                let select = match recursive {
                    true => self.nested(|binder| binder.perhaps_recursive(query, alias))?,
                    false => self.query(query)?,
                };
                let mut select = Box::new(resolve_outputs(select));
                let uses = self.known_cte_uses.get(defined_at);
                // A recursive one is never merged, and in its place it gives only the rows that are read.
                let stays_whole = select
                    .from
                    .iter()
                    .any(|item| matches!(item.relation, Relation::Recursive { .. }));
                let can_inline =
                    !self.server.is_postgres() || stays_whole || is_repeatable(&select);
                let wanted =
                    stays_whole || *materialized != Some(ast::CteAsMaterialized::Materialized);
                if uses == Some(0) || uses == Some(1) && wanted && can_inline {
                    self.apply_column_aliases(&mut select.outputs, alias)?;
                    return Ok(Rows::Inline(select));
                }
                // An earlier WITH query that is put into this one brings its own sources along.
                let is_outer = |source: usize| {
                    source < first_own_source
                        && !self.visible_ctes.iter().any(|cte| cte.sources.contains(&source))
                };
                let mut correlated = false;
                select.walk(&mut |expr| {
                    correlated |=
                        expr.as_column().is_some() && is_outer(columns_in(expr)[0].0.index());
                });
                if correlated && uses.is_some() {
                    return refuse("a shared WITH query that names an outer query's columns");
                }
                Operation::Query(select)
            }
        };
        let mut columns = operation.outputs().map(<[Output]>::to_vec);
        self.apply_column_aliases(columns.as_deref_mut().unwrap_or_default(), alias)?;
        self.ctes.push(operation);
        Ok(Rows::Shared(CteId(self.ctes.len() as u16 - 1), columns))
    }

    /// `None` if no WITH query in scope has this name.
    pub fn cte_reference(&mut self, ident: &ast::Ident) -> Bound<Option<FromClause>> {
        let name = self.text.name(ident);
        let Some(cte) = self.visible_ctes.iter_mut().rfind(|cte| cte.name == name) else {
            return Ok(None);
        };
        match &mut cte.rows {
            Rows::Working { uses, .. } => *uses += 1,
            _ => self
                .cte_uses
                .set(cte.defined_at, self.cte_uses.get(cte.defined_at).unwrap_or(0) + 1),
        }
        Ok(Some(match cte.rows.clone() {
            Rows::Later => return refuse(format!("naming `{name}` before its WITH defines it")),
            Rows::Recursive => return self.ill_formed("names itself before its last UNION"),
            Rows::Working { previous, columns, .. } => {
                self.working_table(&name, previous, &columns)?
            }
            Rows::Shared(_, None) => {
                return reject(
                    "0A000",
                    format!("WITH query \"{name}\" does not have a RETURNING clause"),
                );
            }
            Rows::Shared(id, Some(columns)) => {
                self.relation(Relation::Cte(id), &name, typed_names(&columns))?
            }
            Rows::Inline(select) => {
                let rows = self.derived(*select, None)?;
                let mut rows = self.renamed(rows, ident);
                // A locking clause never reaches into a WITH query.
                rows.names.items[0].lockable.clear();
                rows
            }
        }))
    }
}

/// Whether the query neither locks nor has another effect, so that how often it runs is not seen.
pub fn is_repeatable(select: &Select) -> bool {
    let only_reads = |block: &&Select| {
        block.locks.is_empty() && !block.expressions().into_iter().any(has_effect)
    };
    select.blocks().iter().all(only_reads)
}

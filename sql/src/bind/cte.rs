//! WITH queries.
//!
//! One that is named once, and neither writes, locks nor has another effect, is put where it is
//! named, as a subquery. Any other runs at most once, and all that name it share its rows.
//! Source: PostgreSQL, `SS_process_ctes`.

use simdb_models::id::CteId;
use simdb_models::sql::{Operation, Output, Relation, Select};
use sqlparser::ast;
use sqlparser::tokenizer::Location;

use super::binder::{Binder, Bound, POSTGRES, has_effect, refuse, refuse_present, reject};
use super::from::typed_names;
use super::grouping::places;
use super::join::Joined;
use super::query::resolve_outputs;
use super::statement::written_by;
use crate::syntax::MAX_NESTING;

pub struct VisibleCte {
    name: String,
    defined_at: Location,
    rows: Rows,
}

#[derive(Clone)]
enum Rows {
    /// Its own definition is being bound.
    Recursive,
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
        if let Some(ast::With { with_token: _, recursive, cte_tables }) = with {
            for cte in cte_tables {
                let (name, defined_at) =
                    (self.text.name(&cte.alias.name), cte.alias.name.span.start);
                if self.visible_ctes[outside..].iter().any(|earlier| earlier.name == name) {
                    let twice =
                        self.unknown(&cte.alias.name, format!("this WITH defines `{name}` twice"));
                    return Err(twice.with_help("rename one of them").into());
                }
                // Each may end up inside the next.
                self.check_limit(self.cte_uses.len() + 1, MAX_NESTING, "WITH queries")?;
                let position = self.visible_ctes.len();
                if *recursive {
                    self.visible_ctes.push(VisibleCte {
                        name: name.clone(),
                        defined_at,
                        rows: Rows::Recursive,
                    });
                }
                let rows = self.define(cte, outermost)?;
                self.visible_ctes.truncate(position);
                self.visible_ctes.push(VisibleCte { name, defined_at, rows });
            }
        }
        let bound = body(self)?;
        self.visible_ctes.truncate(outside);
        Ok(bound)
    }

    fn define(&mut self, cte: &ast::Cte, outermost: bool) -> Bound<Rows> {
        let ast::Cte { alias, query, from, materialized, closing_paren_token: _ } = cte;
        refuse_present(&[(from.is_some(), "FROM after a WITH query")])?;
        if materialized.is_some() {
            self.only_on(POSTGRES, "MATERIALIZED")?;
        }
        let defined_at = alias.name.span.start;
        self.cte_uses.insert(defined_at, 0);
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
                let mut select = Box::new(resolve_outputs(self.query(query)?));
                let uses = self.known_cte_uses.get(&defined_at);
                let can_inline = !self.server.is_postgres() || is_repeatable(&select);
                let wanted = *materialized != Some(ast::CteAsMaterialized::Materialized);
                if uses == Some(&0) || uses == Some(&1) && wanted && can_inline {
                    self.rename_columns(&mut select.outputs, alias)?;
                    return Ok(Rows::Inline(select));
                }
                let mut correlated = false;
                select.walk(&mut |expr| {
                    correlated |=
                        expr.as_column().is_some() && places(expr)[0].0.index() < first_own_source;
                });
                if correlated && uses.is_some() {
                    return refuse("a shared WITH query that names an outer query's columns");
                }
                Operation::Query(select)
            }
        };
        let mut columns = operation.outputs().map(<[Output]>::to_vec);
        self.rename_columns(columns.as_deref_mut().unwrap_or_default(), alias)?;
        self.ctes.push(operation);
        Ok(Rows::Shared(CteId(self.ctes.len() as u16 - 1), columns))
    }

    /// `None` if no WITH query in scope has this name.
    pub fn cte_reference(&mut self, ident: &ast::Ident) -> Bound<Option<Joined>> {
        let name = self.text.name(ident);
        let Some(cte) = self.visible_ctes.iter().rfind(|cte| cte.name == name) else {
            return Ok(None);
        };
        *self.cte_uses.entry(cte.defined_at).or_default() += 1;
        Ok(Some(match cte.rows.clone() {
            Rows::Recursive => return refuse("recursive WITH queries"),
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
                let alias = ast::TableAlias {
                    explicit: false,
                    name: ident.clone(),
                    columns: Vec::new(),
                    at: None,
                };
                let mut rows = self.derived(*select, Some(&alias))?;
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

//! Tables that are only ever used one row at a time, by primary key.
//!
//! In such a *keyed* table no index entry comes or goes and no step scans, so there are no phantoms,
//! and nobody can tell in which order two different rows were written.

use simdb_models::id::{ColumnId, SourceId, StatementId, TableId};
use simdb_models::program::Program;
use simdb_models::schema::Table;
use simdb_models::sql::{Comparison, DataStatement, Expr, ExprKind};
use simdb_models::sql::{FromItem, Operation, Select, Statement, WriteAction};
use simdb_models::value::Type;

use crate::assumption::{AccessMethod, AssumedPath};
use crate::engine::Engine;

/// A SELECT or UPDATE of one row by its whole primary key, which changes no indexed column.
struct Lookup {
    table: TableId,
    has_other_conditions: bool,
}

/// Says for each table, by `TableId`, whether the steps use it only one row at a time, by primary key.
pub fn keyed_tables(engine: &Engine) -> Vec<bool> {
    let (program, paths) = (engine.program(), engine.assumed_paths());
    let mut statements = program.catalogs().flat_map(|catalog| &catalog.statements);
    let changes_schema =
        statements.any(|bound| matches!(bound.statement, Statement::SchemaChange(_)));
    let stands_alone = |table: &Table| {
        table.foreign_keys.is_empty()
            && table.referenced_by.is_empty()
            && table.triggers.is_empty()
            && table.partitioning.is_none()
            && table.partition.is_none()
            && table.columns.iter().all(|column| column.generated.is_none())
            && table.indexes.iter().all(|index| index.exclusion.is_empty())
            && !changes_schema
    };
    let mut keyed: Vec<bool> = program.schema.tables.iter().map(stands_alone).collect();
    let in_routines = program.statements.iter().filter(|bound| bound.within.is_some());
    let in_routines = in_routines.filter_map(|bound| bound.statement.as_data()).flat_map(tables_in);
    in_routines.for_each(|table| keyed[table.index()] = false);
    // Outside SSI, PostgreSQL leaves no trace on the rows that a scan passes over.
    let any_path_will_do = program.server().is_postgres() && !super::uses_ssi(engine);
    for id in program.steps.iter().map(|step| step.statement) {
        let is_lookup = Lookup::of(program, id).is_some_and(|lookup| {
            (any_path_will_do && !lookup.has_other_conditions)
                || uses_primary_key(program, &paths, id)
        });
        if let (false, Some(data)) = (is_lookup, program.statement(id).as_data()) {
            tables_in(data).for_each(|table| keyed[table.index()] = false);
        }
    }
    // InnoDB scans in key order, but an invariant on PostgreSQL may meet rows in the order written.
    let invariants = program.invariants.iter().filter(|_| program.server().is_postgres());
    let blocks = invariants
        .filter_map(|id| program.statement(*id).as_data())
        .flat_map(DataStatement::blocks);
    for block in blocks.filter(|block| !ignores_order(program, block)) {
        block
            .from
            .iter()
            .filter_map(FromItem::table)
            .for_each(|table| keyed[table.index()] = false);
    }
    keyed
}

/// The tables that a statement names.
fn tables_in(data: &DataStatement) -> impl Iterator<Item = TableId> {
    let read = data.blocks().flat_map(|block| &block.from).filter_map(FromItem::table);
    read.chain(data.writes().map(|write| write.table))
}

impl Lookup {
    fn of(program: &Program, id: StatementId) -> Option<Lookup> {
        let data = program.statement(id).as_data().filter(|data| data.ctes.is_empty())?;
        let (block, set) = match &data.body {
            Operation::Query(block) => (&**block, &[][..]),
            Operation::Write(write) => match &write.action {
                WriteAction::Update { rows, set } => (rows, &set[..]),
                _ => return None,
            },
        };
        let lookup = Lookup::in_block(program, block).filter(|_| data.blocks().count() == 1)?;
        let table = program.schema.table(lookup.table);
        let automatic =
            (0..).map(ColumnId).zip(&table.columns).filter(|(_, c)| c.on_update.is_some());
        let mut changed = set.iter().map(|to| to.column).chain(automatic.map(|(id, _)| id));
        (!changed.any(|column| is_indexed(table, column))).then_some(lookup)
    }

    fn in_block(program: &Program, block: &Select) -> Option<Lookup> {
        let [item] = &block.from[..] else { return None };
        let (table, source) = (item.table()?, item.source);
        let pins = |key: &Expr, condition: &Expr| {
            let ExprKind::Compare { op: Comparison::Equal, left, right, collation } =
                &condition.kind
            else {
                return false;
            };
            let is_given = |value: &Expr| {
                !value.contains(|kind| matches!(kind, ExprKind::Column(..) | ExprKind::Effect(..)))
            };
            let column = key.rebased(SourceId::ROW, source).kind;
            *collation == key.ty.collation()
                && [(left, right), (right, left)]
                    .iter()
                    .any(|(a, b)| a.kind == column && is_given(b))
        };
        let keys = program.schema.table(table).primary_key()?.keys.iter();
        let key = keys.map(|key| block.filter.iter().find(|condition| pins(&key.expr, condition)));
        let key: Vec<&Expr> = key.collect::<Option<_>>()?;
        Some(Lookup { table, has_other_conditions: block.filter.len() > key.len() })
    }
}

fn uses_primary_key(program: &Program, paths: &[AssumedPath], id: StatementId) -> bool {
    paths.iter().find(|path| path.statement == id).is_some_and(|path| {
        let primary = program.schema.table(path.table).primary_key();
        // A full scan of the primary key also names that index.
        path.method != AccessMethod::FullIndexScan
            && path.index.as_ref() == primary.map(|index| &index.name)
    })
}

fn is_indexed(table: &Table, column: ColumnId) -> bool {
    let names_it =
        |expr: &Expr| expr.contains(|kind| *kind == ExprKind::Column(SourceId::ROW, column));
    table.indexes.iter().any(|index| {
        let mut expressions = index.keys.iter().map(|key| &key.expr).chain(&index.predicate);
        index.include.contains(&column) || expressions.any(names_it)
    })
}

/// Whether the block gives the same row whatever order its own rows come in.
fn ignores_order(program: &Program, block: &Select) -> bool {
    let sums_up = block.grouping.as_ref().is_some_and(|grouping| {
        grouping.keys.is_empty()
            && grouping.aggregates.iter().all(|aggregate| {
                !aggregate.function.depends_on_order()
                    && !matches!(aggregate.ty, Type::Float { .. })
            })
    });
    sums_up || Lookup::in_block(program, block).is_some()
}

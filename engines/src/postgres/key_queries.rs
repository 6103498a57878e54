//! The queries that the server writes for itself to enforce a foreign key.
//!
//! For `child.parent_id REFERENCES parent (id) ON DELETE CASCADE` they are:
//!
//! ```text
//! SELECT FROM parent WHERE id = $1 FOR KEY SHARE           after a child is written
//! SELECT FROM child WHERE parent_id = $1 FOR KEY SHARE     after a parent's key is updated
//! DELETE FROM child WHERE parent_id = $1                   after a parent is deleted
//! ```
//! They are planned like any other statement. Source: `ri_triggers.c`.

use simdb_models::id::{ColumnId, SourceId, TableId, VariableId};
use simdb_models::schema::{ForeignKey, ReferentialAction};
use simdb_models::sql::*;
use simdb_models::value::Value;

use super::prepared::{InternalQuery, Preparer};

/// The one table of such a query.
const ONLY: SourceId = SourceId(1);

/// A foreign key, by its position among the child's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId {
    pub child: TableId,
    pub position: usize,
}

/// Their variables are the columns of a key, followed for `on_update` by those of the new key.
pub struct KeyQueries {
    pub find_parent: InternalQuery,
    pub find_child: InternalQuery,
    /// `None` for NO ACTION and RESTRICT, which only look.
    pub on_delete: Option<InternalQuery>,
    pub on_update: Option<InternalQuery>,
}

impl Preparer<'_> {
    pub fn key_queries(&self, child: TableId, key: &ForeignKey) -> KeyQueries {
        KeyQueries {
            find_parent: self.lookup(key.parent, &key.parent_columns),
            find_child: self.lookup(child, &key.columns),
            on_delete: self.action(child, key, key.on_delete, false),
            on_update: self.action(child, key, key.on_update, true),
        }
    }

    /// `FROM table WHERE a = $1 AND b = $2`
    fn rows_with_key(&self, table: TableId, columns: &[ColumnId]) -> Select {
        let definition = self.schema.table(table);
        let equal = |(&column, variable): (&ColumnId, u16)| {
            let ty = &definition.column(column).ty;
            let left = Expr::column(ONLY, column, ty.clone()).into();
            let right =
                Expr { kind: ExprKind::Variable(VariableId(variable)), ty: ty.clone() }.into();
            Expr::condition(ExprKind::Compare {
                op: Comparison::Equal,
                left,
                right,
                collation: ty.collation(),
            })
        };
        let relation = Relation::Table { table, hint: IndexHint::default() };
        let from = vec![FromItem {
            source: ONLY,
            name: definition.name.clone(),
            relation,
            left_join: None,
        }];
        Select { from, filter: columns.iter().zip(0..).map(equal).collect(), ..Select::default() }
    }

    fn lookup(&self, table: TableId, columns: &[ColumnId]) -> InternalQuery {
        let lock =
            RowLock { source: ONLY, strength: LockStrength::KeyShare, when_busy: WhenBusy::Wait };
        let select = Select { locks: vec![lock], ..self.rows_with_key(table, columns) };
        self.internal(Operation::Query(select.into()), self.schema.table(table).columns.len())
    }

    fn action(
        &self,
        child: TableId,
        key: &ForeignKey,
        action: ReferentialAction,
        on_update: bool,
    ) -> Option<InternalQuery> {
        let rows = self.rows_with_key(child, &key.columns);
        let assignment = |(at, (&column, &parent_column)): (usize, (&ColumnId, &ColumnId))| {
            let ty = self.schema.table(key.parent).column(parent_column).ty.clone();
            let kind = match action {
                ReferentialAction::Cascade => {
                    ExprKind::Variable(VariableId((key.columns.len() + at) as u16))
                }
                _ => ExprKind::Literal(Value::Null),
            };
            Assignment {
                column,
                value: (action != ReferentialAction::SetDefault).then_some(Expr { kind, ty }),
            }
        };
        let set = key.columns.iter().zip(&key.parent_columns).enumerate().map(assignment).collect();
        let action = match action {
            ReferentialAction::NoAction | ReferentialAction::Restrict => return None,
            ReferentialAction::Cascade if !on_update => WriteAction::Delete { rows },
            _ => WriteAction::Update { rows, set },
        };
        let write = Write {
            view_checks: Vec::new(),
            versions: None,
            table: child,
            target: ONLY,
            action,
            ignore: false,
            returning: None,
            others: Vec::new(),
        };
        Some(self.internal(Operation::Write(write.into()), self.schema.table(child).columns.len()))
    }
}

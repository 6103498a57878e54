//! How a table is laid out as indexes.
//!
//! A table is its clustered index: the rows, in the order of the primary key. A secondary index
//! holds its own columns and then those of the primary key, which lead back to the row.
//!
//! ```text
//! t (id PRIMARY KEY, k, v), KEY (k)
//! clustered:  [10 | k=4 v=1]  [20 | k=2 v=7]  supremum
//! secondary:  [2, 20]  [4, 10]  supremum
//! ```
//! Not modelled: page splits. The scenario's records are on one page, with one supremum. On a large table
//! they have [padding](super::scan) at one end.

use std::cmp::Ordering;
use std::sync::Arc;

use simdb_models::error::Failure;
use simdb_models::history::RowTest;
use simdb_models::id::{ColumnId, IndexId, SourceId, TableId};
use simdb_models::profile::Server;
use simdb_models::schema::{ForeignKey, Index, IndexKey, Schema, Table};
use simdb_models::sql::Expr;
use simdb_models::value::{Collation, Row, Value};

use crate::exec::evaluate_row;
use crate::footprint::KeySpan;
use crate::plan::key_test;

/// The values by which an index orders one record. No two records of an index have equal keys.
pub type Key = Row;

/// Numbers the things that have a queue of locks: each index, and each AUTO_INCREMENT counter. A number
/// means the same in every catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Page(pub u16);

#[derive(Clone, Debug)]
pub struct Layout {
    tables: Vec<TableLayout>,
    /// For each page, its table and its position among that table's indexes.
    pages: Vec<(TableId, Option<usize>)>,
}

#[derive(Clone, Debug)]
pub struct TableLayout {
    /// In the order in which writes visit them, the clustered one first.
    pub indexes: Vec<IndexLayout>,
    pub auto_increment: Option<(ColumnId, Page)>,
    /// In the order of `Table::foreign_keys`.
    pub references: Vec<Reference>,
    /// It has many more rows than the scenario's, and no statement matches them.
    pub is_large: bool,
}

#[derive(Clone, Debug)]
pub struct IndexLayout {
    pub page: Page,
    pub table: TableId,
    /// `None` for the index of a table without a key, which InnoDB orders by a hidden counter.
    pub id: Option<IndexId>,
    pub name: String,
    pub clustered: bool,
    pub unique: bool,
    pub parts: Vec<Part>,
    /// How many of the parts the index's definition names.
    pub declared: usize,
    /// Where the parts of the clustered key are.
    row_key: Vec<usize>,
    /// What a duplicate check reads.
    pub duplicate_test: Arc<RowTest>,
    /// The end at which the other rows of a large table lie. `None` if no scan comes to them.
    pub padding: Option<Side>,
}

#[derive(Clone, Debug)]
pub struct Part {
    /// `None` for the hidden counter.
    pub expr: Option<Expr>,
    pub descending: bool,
    /// False if the index keeps only the start of the value.
    pub whole: bool,
    collation: Collation,
}

/// The two indexes that a foreign key ties together, and what its checks read in them.
#[derive(Clone, Debug)]
pub struct Reference {
    pub parent_index: Page,
    pub child_index: Page,
    pub parent_test: Arc<RowTest>,
    pub child_test: Arc<RowTest>,
}

/// A place between records: just before, or just after, all whose keys start with `prefix`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Boundary {
    pub prefix: Key,
    pub side: Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Before,
    After,
}

impl Page {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl Side {
    pub fn opposite(self) -> Side {
        if self == Side::Before { Side::After } else { Side::Before }
    }
}

impl Boundary {
    pub fn before(prefix: Key) -> Boundary {
        Boundary { prefix, side: Side::Before }
    }

    pub fn after(prefix: Key) -> Boundary {
        Boundary { prefix, side: Side::After }
    }

    /// Where a scan stands when it has been at this record.
    pub fn past(key: Key, backward: bool) -> Boundary {
        if backward { Boundary::before(key) } else { Boundary::after(key) }
    }
}

impl Layout {
    /// Fails with the name of what is not modelled. If the schema `may_change`, each table gets a page for
    /// whatever it could come to need.
    pub fn new(schema: &Schema, may_change: bool) -> Result<Layout, String> {
        let mut layout = Layout { tables: Vec::new(), pages: Vec::new() };
        for id in schema.table_ids() {
            layout.add_table(id, schema.table(id), may_change);
        }
        for id in schema.table_ids() {
            let keys = schema.table(id).foreign_keys.iter();
            let references = keys.map(|key| layout.reference(schema, id, key));
            layout.tables[id.index()].references = references.collect::<Result<_, _>>()?;
        }
        Ok(layout)
    }

    pub fn table(&self, id: TableId) -> &TableLayout {
        &self.tables[id.index()]
    }

    pub fn pages(&self) -> impl Iterator<Item = Page> + use<> {
        (0..self.pages.len() as u16).map(Page)
    }

    pub fn pages_of(&self, table: TableId) -> impl Iterator<Item = Page> {
        self.pages().filter(move |page| self.pages[page.index()].0 == table)
    }

    /// The page's table, and its index unless it stands for the table's counter or is unused in this catalog.
    pub fn page(&self, page: Page) -> (TableId, Option<&IndexLayout>) {
        let (table, position) = self.pages[page.index()];
        (table, position.map(|at| &self.table(table).indexes[at]))
    }

    pub fn index(&self, page: Page) -> &IndexLayout {
        self.page(page).1.expect("only the page of an index holds records")
    }

    pub fn clustered(&self, table: TableId) -> &IndexLayout {
        &self.table(table).indexes[0]
    }

    pub fn indexes(&self) -> impl Iterator<Item = &IndexLayout> {
        self.tables.iter().flat_map(|table| &table.indexes)
    }

    /// Gives a table many more rows, which lie at these ends of its indexes.
    pub fn make_large(&mut self, table: TableId, sides: &[Option<Side>]) {
        let table = &mut self.tables[table.index()];
        table.is_large = true;
        table.indexes.iter_mut().zip(sides).for_each(|(index, side)| index.padding = *side);
    }

    /// The same tables are large in another catalog. DDL changes none of them.
    pub fn copy_sizes(&mut self, other: &Layout) {
        for (own, other) in
            self.tables.iter_mut().zip(&other.tables).filter(|(_, other)| other.is_large)
        {
            own.is_large = true;
            own.indexes
                .iter_mut()
                .zip(&other.indexes)
                .for_each(|(own, other)| own.padding = other.padding);
        }
    }

    fn add_page(&mut self, table: TableId) -> Page {
        self.pages.push((table, None));
        Page(self.pages.len() as u16 - 1)
    }

    fn add_table(&mut self, id: TableId, table: &Table, may_change: bool) {
        let clustered = table.numbered_indexes().find(|(_, index)| can_cluster(table, index));
        let others = table.numbered_indexes().filter(|(n, _)| Some(*n) != clustered.map(|c| c.0));
        let hidden = (may_change || clustered.is_none()).then(|| self.add_page(id));
        let pages: Vec<Page> = table.indexes.iter().map(|_| self.add_page(id)).collect();
        let mut indexes = Vec::<IndexLayout>::new();
        for definition in [clustered].into_iter().chain(others.map(Some)) {
            let page = definition
                .map(|(n, _)| pages[n.index()])
                .or(hidden)
                .expect("each index has a page");
            self.pages[page.index()].1 = Some(indexes.len());
            indexes.push(IndexLayout::new(page, id, definition, indexes.first()));
        }
        let counted = table.shown_columns().find(|column| table.column(*column).auto_increment);
        let counter = (may_change || counted.is_some()).then(|| self.add_page(id));
        let auto_increment = counted.zip(counter);
        self.tables.push(TableLayout {
            indexes,
            auto_increment,
            references: Vec::new(),
            is_large: false,
        });
    }

    /// Each side uses its first index that starts with the columns. Source: `dict_foreign_find_index`.
    fn reference(
        &self,
        schema: &Schema,
        child: TableId,
        key: &ForeignKey,
    ) -> Result<Reference, String> {
        let side = |table: TableId, columns: &[ColumnId]| {
            let fits = |index: &&IndexLayout| {
                let leading = index.parts.iter().map(Part::column).take(columns.len());
                leading.eq(columns.iter().copied().map(Some))
            };
            let index = self.table(table).indexes.iter().find(fits);
            let index = index.ok_or(format!("the foreign key `{}` without an index", key.name))?;
            let typed = |&column: &ColumnId| {
                Expr::column(SourceId::ROW, column, schema.table(table).column(column).ty.clone())
            };
            Ok::<_, String>((index.page, key_test(columns.iter().map(typed), None)))
        };
        let (parent_index, parent_test) = side(key.parent, &key.parent_columns)?;
        let (child_index, child_test) = side(child, &key.columns)?;
        Ok(Reference { parent_index, child_index, parent_test, child_test })
    }
}

/// Without a primary key, the first unique index of NOT NULL columns takes its place.
fn can_cluster(table: &Table, index: &Index) -> bool {
    let required = |key: &IndexKey| {
        key.prefix.is_none() && key.expr.as_column().is_some_and(|id| table.column(id).not_null)
    };
    index.primary
        || (table.primary_key().is_none() && index.unique && index.keys.iter().all(required))
}

impl Part {
    /// `None` gives the hidden counter.
    fn new(key: Option<&IndexKey>) -> Part {
        Part {
            expr: key.map(|key| key.expr.clone()),
            descending: key.is_some_and(|key| key.descending),
            whole: key.is_none_or(|key| key.prefix.is_none()),
            collation: key.map(|key| key.expr.ty.collation()).unwrap_or_default(),
        }
    }

    /// The column that the part holds in full.
    pub fn column(&self) -> Option<ColumnId> {
        self.expr.as_ref().filter(|_| self.whole)?.as_column()
    }
}

impl IndexLayout {
    fn new(
        page: Page,
        table: TableId,
        definition: Option<(IndexId, &Index)>,
        clustered: Option<&IndexLayout>,
    ) -> IndexLayout {
        let index = definition.map(|(_, index)| index);
        let mut parts: Vec<Part> = match index {
            Some(index) => index.keys.iter().map(Some).map(Part::new).collect(),
            None => vec![Part::new(None)],
        };
        let declared = parts.len();
        let duplicate_test = key_test(parts.iter().filter_map(|part| part.expr.clone()), None);
        let mut row_key = Vec::new();
        for part in clustered.map_or(&[][..], |clustered| &clustered.parts) {
            let known = parts.iter().position(|own| own.whole && own.expr == part.expr);
            row_key.push(known.unwrap_or(parts.len()));
            parts.extend(known.is_none().then(|| part.clone()));
        }
        IndexLayout {
            page,
            table,
            id: definition.map(|(id, _)| id),
            name: index.map_or("GEN_CLUST_INDEX", |index| &index.name).to_owned(),
            clustered: clustered.is_none(),
            unique: index.is_some_and(|index| index.unique || index.primary),
            parts,
            declared,
            row_key,
            duplicate_test,
            padding: None,
        }
    }

    /// The key of a row in this index. `row_key` is read only for the hidden counter.
    pub fn key(&self, server: Server, row: &[Value], row_key: &[Value]) -> Result<Key, Failure> {
        let value = |part: &Part| match &part.expr {
            Some(expr) => match expr.as_column() {
                Some(column) => Ok(row[column.index()].clone()),
                None => evaluate_row(server, expr, row, &[]),
            },
            None => Ok(row_key[0].clone()),
        };
        self.parts.iter().map(value).collect()
    }

    /// The key of the clustered record that an entry leads to.
    pub fn row_key(&self, entry: &Key) -> Key {
        if self.clustered {
            return entry.clone();
        }
        self.row_key.iter().map(|&at| entry[at].clone()).collect()
    }

    /// Compares as far as the shorter key goes. NULL comes first.
    pub fn compare(&self, left: &[Value], right: &[Value]) -> Ordering {
        for ((part, left), right) in self.parts.iter().zip(left).zip(right) {
            match left.compare(right, part.collation) {
                Ordering::Equal => {}
                unequal if part.descending => return unequal.reverse(),
                unequal => return unequal,
            }
        }
        Ordering::Equal
    }

    /// The records from one key to another, for a footprint.
    pub fn span(&self, low: &Key, high: &Key) -> KeySpan {
        let parts = self.parts.iter().map(|part| (part.collation, part.descending)).collect();
        KeySpan { index: self.page.0, low: low.clone(), high: high.clone(), parts }
    }

    pub fn is_below(&self, key: &[Value], boundary: &Boundary) -> bool {
        match self.compare(key, &boundary.prefix) {
            Ordering::Equal => boundary.side == Side::After,
            unequal => unequal.is_lt(),
        }
    }

    pub fn compare_boundaries(&self, left: &Boundary, right: &Boundary) -> Ordering {
        // A boundary with a shorter prefix lies outside all those that extend it.
        let outside = |boundary: &Boundary| match boundary.side {
            Side::Before => Ordering::Less,
            Side::After => Ordering::Greater,
        };
        self.compare(&left.prefix, &right.prefix).then_with(|| {
            match left.prefix.len().cmp(&right.prefix.len()) {
                Ordering::Less => outside(left),
                Ordering::Equal => left.side.cmp(&right.side),
                Ordering::Greater => outside(right).reverse(),
            }
        })
    }

    /// Whether at most one live record can start with these values.
    pub fn identifies(&self, prefix: &[Value]) -> bool {
        self.unique
            && prefix.len() >= self.declared
            && !prefix[..self.declared].iter().any(Value::is_null)
    }

    pub fn holds_column(&self, column: ColumnId) -> bool {
        self.parts.iter().any(|part| part.column() == Some(column))
    }
}

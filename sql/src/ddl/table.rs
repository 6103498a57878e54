//! CREATE TABLE: its columns and options.

use simdb_models::diagnostic::Span;
use simdb_models::profile::Server;

use super::constraint::{constraint_name, is_constraint};
use super::definition::{
    ColumnDefault, ColumnDefinition, EVERY_ACCESS, IndexDefinition, NEW_VALUES, TableDefinition,
};
use super::expression::UnboundExpr;
use super::sequence::Sequences;
use super::{Definitions, MAX_TABLES};
use crate::catalog::{TypeName, default_collation};
use crate::syntax::{Cursor, Parsed};

/// PostgreSQL's limit; InnoDB's is lower.
const MAX_COLUMNS: usize = 1600;
const MAX_INDEXES_AND_CONSTRAINTS: usize = 500;

/// The words that end a column's DEFAULT.
const COLUMN_OPTIONS: [&str; 20] = [
    "not null",
    "null",
    "primary",
    "unique",
    "key",
    "check",
    "references",
    "constraint",
    "collate",
    "generated",
    "on update",
    "default",
    "comment",
    "auto_increment",
    "first",
    "after",
    "visible",
    "invisible",
    "column_format",
    "storage",
];

/// One statement's changes to one table.
pub(super) struct TableEditor<'a> {
    pub table: &'a mut TableDefinition,
    pub sequences: &'a mut Sequences,
    /// The number of the statement.
    pub statement_number: usize,
    /// How many statements have worked on rows before it.
    pub row_statements: usize,
    /// Where each index that this statement added was declared. They are the table's last indexes.
    /// Their columns are checked at the end, since an index may stand before its columns.
    pub new_indexes: Vec<Span>,
}

impl Definitions {
    pub(super) fn create_table(&mut self, mut cursor: Cursor, modifiers: Cursor) -> Parsed {
        let may_exist = cursor.eat("if not exists");
        let start = cursor;
        let name = cursor.object_name()?;
        if self.tables.contains_key(&name) {
            let error = start.up_to(&cursor).error(format!("table `{name}` already exists"));
            return if may_exist {
                Ok(())
            } else {
                Err(error.with_help("drop it first, or choose another name"))
            };
        }
        if self.tables.len() >= MAX_TABLES {
            return Err(start.error(format!("the setup makes more than {MAX_TABLES} tables")));
        }
        let mut table = TableDefinition::new(
            name.clone(),
            self.server,
            self.statement_number,
            start.up_to(&cursor).span(),
        );
        table.collation = self.databases.collation_for(start).or(self
            .profile
            .settings()
            .collation
            .map(str::to_owned));
        table.storage.unlogged = modifiers.contains(&["unlogged"]);
        self.tables.insert(name.clone(), table);
        let mut editor = self.editor(&name, &cursor)?;
        let items = if cursor.sees(&["("]) { cursor.bracket()?.items() } else { Vec::new() };
        if modifiers.contains(&["temporary", "temp"]) {
            editor.table.refuse(EVERY_ACCESS, start.unmodelled("temporary tables"));
        }
        editor.defer_error(|editor| editor.table_options(cursor));
        for item in items {
            editor.check_size(&item)?;
            editor.defer_error(|editor| editor.add_item(item));
        }
        editor.finish(true);
        self.refuse_relatives(cursor);
        Ok(())
    }

    /// Refuses the other tables that INHERITS or ATTACH PARTITION names, since a query on a parent
    /// also reads its children.
    pub(super) fn refuse_relatives(&mut self, mut cursor: Cursor) {
        cursor.until(&["inherits", "inherit", "attach partition"]);
        let whole = cursor;
        let relatives = match cursor.eat_any(&["inherits", "inherit", "attach partition"]) {
            Some("inherits") => cursor.bracket().map(Cursor::items).unwrap_or_default(),
            _ => vec![cursor],
        };
        for mut relative in relatives {
            if let Some(table) =
                relative.object_name().ok().and_then(|name| self.tables.get_mut(&name))
            {
                table.refuse(EVERY_ACCESS, whole.unmodelled("partitions and table inheritance"));
            }
        }
    }
}

impl TableEditor<'_> {
    /// Tries a change. If it fails, the error stops only a scenario that uses the table.
    pub fn defer_error(&mut self, change: impl FnOnce(&mut Self) -> Parsed) {
        if let Err(diagnostic) = change(self) {
            self.table.refuse(EVERY_ACCESS, diagnostic);
        }
    }

    pub fn check_size(&self, item: &Cursor) -> Parsed {
        if self.table.columns.len() <= MAX_COLUMNS
            && self.table.names().count() <= MAX_INDEXES_AND_CONSTRAINTS
        {
            return Ok(());
        }
        let limits = format!(
            "{MAX_COLUMNS} columns or {MAX_INDEXES_AND_CONSTRAINTS} indexes and constraints"
        );
        Err(item.error(format!("table `{}` has more than {limits}", self.table.name)))
    }

    /// Checks that the columns of the indexes declared so far exist.
    pub fn check_new_indexes(&mut self) {
        let first_new = self.table.indexes.len() - self.new_indexes.len();
        for (at, span) in (first_new..).zip(std::mem::take(&mut self.new_indexes)) {
            self.defer_error(|editor| {
                let index = &editor.table.indexes[at];
                let names = index.keys.iter().filter_map(|key| key.column());
                let mut names = names.chain(index.include.iter().map(String::as_str));
                names.try_for_each(|name| editor.table.require(name, &span).map(drop))
            });
        }
    }

    /// Ends the statement: names and orders its indexes. They follow the table's older ones, unless
    /// the statement `builds` the whole table, as CREATE TABLE and some of MySQL's ALTERs do.
    pub fn finish(mut self, builds: bool) {
        let new = self.new_indexes.len();
        self.check_new_indexes();
        let table = self.table;
        if new > 0 && table.has_rows {
            table.storage.indexed_after = Some(self.row_statements);
        }
        let primary =
            table.indexes.iter().filter(|index| index.primary).flat_map(|index| &index.keys);
        for at in Vec::from_iter(primary.filter_map(|key| table.position(key.column()?))) {
            table.columns[at].not_null = true;
        }
        let old = table.indexes.len() - new;
        let old = old - table.drop_redundant_indexes(old);
        if table.server.is_postgres() && builds {
            table.merge_equal_constraints();
        }
        table.fill_in_names();
        if builds || !table.server.is_postgres() {
            table.sort_indexes(if builds { 0 } else { old });
        }
    }

    pub fn add_item(&mut self, mut item: Cursor) -> Parsed {
        if is_constraint(&item) {
            return self.add_constraint(item);
        }
        if item.sees(&["like", "period for"]) {
            return Err(item.unmodelled("LIKE and PERIOD in CREATE TABLE"));
        }
        let whole = item;
        let column = self.column(&mut item)?;
        if self.table.position(&column.name).is_some() {
            return Err(whole.error(format!("the column `{}` is declared twice", column.name)));
        }
        self.place(column, self.table.columns.len(), item)
    }

    /// Puts a column at a position, or where MySQL's FIRST or AFTER says.
    pub fn place(&mut self, column: ColumnDefinition, usual: usize, mut rest: Cursor) -> Parsed {
        let span = rest.span();
        let position = match rest.eat_any(&["first", "after"]) {
            Some("after") => self.table.require(&rest.name()?, &span)? + 1,
            Some(_) => 0,
            None => usual,
        };
        self.table.columns.insert(position, column);
        rest.expect_end()
    }

    pub fn column(&mut self, item: &mut Cursor) -> Parsed<ColumnDefinition> {
        let name = item.name()?;
        let mut ty = TypeName::parse(item)?;
        ty.collation = ty.collation.or_else(|| self.table.collation.clone());
        let serial = ty.serial_bits(item.server());
        let mut column = ColumnDefinition {
            name,
            ty,
            not_null: serial.is_some(),
            default: None,
            on_update: None,
            auto_increment: false,
            always_generated: false,
        };
        if serial.is_some() && item.server().is_postgres() {
            self.draw_from_sequence(&mut column, Cursor { tokens: &[], ..*item })?;
        } else if serial.is_some() {
            column.auto_increment = true;
            self.add_column_key(&column, String::new(), false, item)?;
        }
        while !item.is_empty() && !item.sees(&["first", "after"]) {
            self.column_option(&mut column, item)?;
        }
        Ok(column)
    }

    fn column_option(&mut self, column: &mut ColumnDefinition, item: &mut Cursor) -> Parsed {
        let start = *item;
        let name = constraint_name(item)?;
        let others = ["as", "compression"];
        match item.eat_any(&COLUMN_OPTIONS).or_else(|| item.eat_any(&others)) {
            Some("not null") => column.not_null = true,
            Some("null" | "visible") => {}
            Some("default") => column.default = Some(ColumnDefault::Expression(value(item)?)),
            Some("on update") => column.on_update = Some(value(item)?),
            Some("auto_increment") if item.server().is_postgres() => {
                let help = "write `serial` or GENERATED BY DEFAULT AS IDENTITY, or choose another --engine";
                return Err(start.error("PostgreSQL has no AUTO_INCREMENT").with_help(help));
            }
            Some("auto_increment") => (column.auto_increment, column.not_null) = (true, true),
            Some(kind @ ("primary" | "key" | "unique")) => {
                item.eat("key");
                self.add_column_key(column, name, kind != "unique", item)?;
            }
            // MariaDB's JSON is another name for this, and its dumps spell it out.
            Some("check") if item.server() == Server::Mariadb && item.sees(&["( json_valid"]) => {
                item.skip();
                column.ty.name = "json".to_owned();
            }
            Some("check") if item.server() == Server::Mariadb => {
                self.add_check(format!("{}.{}", self.table.name, column.name), item)?;
            }
            Some("check") => self.add_check(name, item)?,
            // Before 9.0 MySQL reads this and makes no foreign key.
            Some("references") if item.text.profile.is_before(Server::Mysql, 9) => {
                let kept = (self.table.clone(), self.new_indexes.clone());
                self.add_foreign_key(name, String::new(), vec![column.name.clone()], item)?;
                (*self.table, self.new_indexes) = kept;
            }
            Some("references") => {
                self.add_foreign_key(name, String::new(), vec![column.name.clone()], item)?
            }
            Some("collate") => column.ty.collation = Some(item.setting()?),
            Some("comment" | "column_format" | "storage" | "compression") => item.skip(),
            Some("generated") if item.sees(&["always as identity", "by default"]) => {
                self.identity(column, item)?
            }
            Some("generated" | "as") => {
                item.until(&["("]);
                item.skip();
                item.eat_any(&["stored", "virtual", "persistent"]);
                let refusal =
                    start.up_to(item).unmodelled(format!("the generated column `{}`", column.name));
                self.table.refuse_named(Some(column.name.clone()), NEW_VALUES, refusal);
            }
            Some("invisible") => return Err(start.unmodelled("invisible columns")),
            _ => return Err(start.expected("a column's option, such as NOT NULL or DEFAULT")),
        }
        Ok(())
    }

    fn add_column_key(
        &mut self,
        column: &ColumnDefinition,
        name: String,
        primary: bool,
        item: &mut Cursor,
    ) -> Parsed {
        let on_column = IndexDefinition::on(std::slice::from_ref(&column.name));
        self.add_index(
            IndexDefinition { name, primary, unique: true, is_constraint: true, ..on_column },
            item,
        )
    }

    /// Reads what follows GENERATED.
    pub fn identity(&mut self, column: &mut ColumnDefinition, item: &mut Cursor) -> Parsed {
        column.always_generated = item.eat_any(&["always", "by default"]) == Some("always");
        item.expect("as identity")?;
        column.not_null = true;
        let options = item.bracket().unwrap_or(Cursor { tokens: &[], ..*item });
        self.draw_from_sequence(column, options)
    }

    fn draw_from_sequence(&mut self, column: &mut ColumnDefinition, options: Cursor) -> Parsed {
        column.default = Some(ColumnDefault::Sequence(self.sequences.add_owned(
            &self.table.name,
            column,
            options,
        )?));
        if self.table.storage.unlogged {
            self.log_sequences_as_table(&options);
        }
        Ok(())
    }

    pub fn log_sequences_as_table(&mut self, statement: &Cursor) {
        if !statement.text.profile.is_before(Server::Postgres, 15) {
            self.sequences.follow(&self.table.name, self.table.storage.unlogged);
        }
    }

    pub fn table_options(&mut self, mut cursor: Cursor) -> Parsed {
        /// They take one value, and change nothing that is modelled.
        const INERT: [&str; 16] = [
            "comment",
            "row_format",
            "key_block_size",
            "tablespace",
            "stats_persistent",
            "stats_auto_recalc",
            "stats_sample_pages",
            "avg_row_length",
            "max_rows",
            "min_rows",
            "pack_keys",
            "checksum",
            "page_checksum",
            "encryption",
            "compression",
            "delay_key_write",
        ];
        while !cursor.is_empty() {
            let (start, table) = (cursor, self.table.name.clone());
            if cursor.eat_any(&["default", ",", "without oids", "using heap"]).is_some() {
                continue;
            }
            if cursor.sees(&["with system versioning"]) {
                return Err(start.unmodelled("system-versioned tables"));
            }
            if cursor.eat("with") {
                self.table.set_storage_parameters(&mut cursor)?;
                continue;
            }
            if cursor.eat_any(&INERT).is_some() {
                cursor.eat("=");
                cursor.skip();
                continue;
            }
            match cursor.eat_any(&[
                "engine",
                "character set",
                "charset",
                "collate",
                "auto_increment",
                "partition",
                "as",
                "select",
                "like",
                "inherits",
            ]) {
                Some("engine") => match cursor.setting()?.as_str() {
                    "innodb" => {}
                    engine => {
                        return Err(
                            start.unmodelled(format!("the engine `{engine}` of table `{table}`"))
                        );
                    }
                },
                Some("character set" | "charset") => {
                    self.table.collation =
                        Some(default_collation(&cursor.setting()?, cursor.text.profile));
                }
                Some("collate") => self.table.collation = Some(cursor.setting()?),
                Some("auto_increment") => {
                    cursor.eat("=");
                    self.table.auto_increment_start = cursor.number::<i64>()?.max(1);
                }
                Some("partition") => {
                    return Err(start.unmodelled(format!("the partitions of table `{table}`")));
                }
                Some("inherits") => return Err(start.unmodelled("table inheritance")),
                Some(_) => {
                    return Err(
                        start.unmodelled("a table that is made from a query or from another table")
                    );
                }
                None => return Err(start.expected("a table's option")),
            }
        }
        Ok(())
    }
}

/// The expression of a DEFAULT or an ON UPDATE.
fn value(item: &mut Cursor) -> Parsed<UnboundExpr> {
    let start = *item;
    if item.is_empty() {
        return Err(item.expected("a value"));
    }
    item.skip();
    item.until(&COLUMN_OPTIONS);
    Ok(UnboundExpr::of(start.up_to(item)))
}

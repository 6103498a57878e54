//! A table's columns and options, as CREATE TABLE and ALTER TABLE write them.

use simdb_models::diagnostic::Span;
use simdb_models::profile::Server;

use super::constraint::{constraint_name, is_constraint};
use super::definition::{
    CheckDefinition, ColumnDefault, ColumnDefinition, EVERY_ACCESS, IndexDefinition,
    TableDefinition,
};
use super::expression::UnboundExpr;
use super::mistake::{COLUMN_EXISTS, Mistake, NO_COLUMN, NO_KEY_COLUMN};
use super::partition::PartitionKey;
use super::sequence::Sequences;
use super::{Birth, Notes};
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
    /// The names that other tables keep a new index or constraint from getting.
    pub names_nearby: Vec<String>,
    pub sequences: &'a mut Sequences,
    pub notes: &'a mut Notes,
    pub last_birth: &'a mut Birth,
    pub has_changed_rows: bool,
    pub checks_foreign_keys: bool,
    pub is_step: bool,
    /// The number of the statement.
    pub statement_number: usize,
    /// How many statements have worked on rows before it.
    pub row_statements: usize,
    /// Where each index that this statement added was declared. They are the table's last indexes.
    /// Their columns are checked at the end, since an index may stand before its columns.
    pub new_indexes: Vec<Span>,
}

impl TableEditor<'_> {
    /// Tries a change. If it fails, the error stops only a scenario that uses the table.
    pub fn defer_error(&mut self, change: impl FnOnce(&mut Self) -> Parsed) {
        if let Err(diagnostic) = change(self) {
            self.table.refuse(EVERY_ACCESS, diagnostic);
        }
    }

    /// The position of a column that the statement needs.
    pub fn require(&mut self, column: &str, mistake: &Mistake, span: &Span) -> Parsed<usize> {
        let (server, names) = (self.table.server, [column, &self.table.name]);
        self.table
            .require(column, span)
            .map_err(|error| self.notes.reject(server, mistake, &names, error))
    }

    /// Notes that the change is not the same before the table's rows as after them.
    pub fn note_order_matters(&mut self) {
        self.notes.needs_rows_first |= self.table.has_rows;
    }

    /// The same for a change to a constraint. Rows that were only inserted pass it in either order.
    pub fn note_constraint_changes(&mut self) {
        self.notes.needs_rows_first |= self.table.has_rows && self.has_changed_rows;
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
                let names = Vec::from_iter(names.map(str::to_owned).chain(index.include.clone()));
                names
                    .iter()
                    .try_for_each(|name| editor.require(name, &NO_KEY_COLUMN, &span).map(drop))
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
        table.fill_in_names(&self.names_nearby);
        table.note_births(self.last_birth);
        if builds || !table.server.is_postgres() {
            table.sort_indexes(if builds { 0 } else { old });
        }
    }

    pub fn add_item(&mut self, mut item: Cursor) -> Parsed {
        if is_constraint(&item) {
            return self.add_constraint(item);
        }
        if item.sees(&["period for"]) {
            return Err(item.unmodelled("PERIOD in CREATE TABLE"));
        }
        let whole = item;
        let column = self.column(&mut item)?;
        if self.table.position(&column.name).is_some() {
            let error = whole.error(format!("the column `{}` is declared twice", column.name));
            return Err(self.notes.reject(
                whole.server(),
                &COLUMN_EXISTS,
                &[&column.name, &self.table.name],
                error,
            ));
        }
        // Old rows get the default, as new ones would. MySQL makes one up for NOT NULL.
        let is_as_if_inserted = match &column.default {
            Some(default) => matches!(default, ColumnDefault::Expression(_)),
            None => !column.not_null,
        };
        if !is_as_if_inserted || column.auto_increment || item.sees(&["first", "after"]) {
            self.note_order_matters();
        }
        self.place(column, self.table.columns.len(), item)
    }

    /// A constraint of its own, or options for a column that it inherits.
    pub(super) fn add_to_partition(&mut self, mut item: Cursor) -> Parsed {
        if is_constraint(&item) {
            return self.add_constraint(item);
        }
        let at = self.require(&item.name()?, &NO_COLUMN, &item.span())?;
        let mut column = self.table.columns[at].clone();
        item.eat("with options");
        while !item.is_empty() {
            self.column_option(&mut column, &mut item)?;
        }
        self.table.columns[at] = column;
        Ok(())
    }

    /// LIKE. MySQL copies all but the foreign keys, and PostgreSQL what its options ask for.
    pub(super) fn copy(&mut self, model: &TableDefinition, mut options: Cursor) -> Parsed {
        const PARTS: [&str; 10] = [
            "defaults",
            "constraints",
            "indexes",
            "identity",
            "generated",
            "comments",
            "compression",
            "statistics",
            "storage",
            "all",
        ];
        self.table.storage.is_myisam = model.storage.is_myisam;
        let postgres = options.server().is_postgres();
        let mut wanted = if postgres { Vec::new() } else { PARTS.to_vec() };
        while let Some(includes) = options.choose(&[("including", true), ("excluding", false)]) {
            let part =
                options.eat_any(&PARTS).ok_or_else(|| options.expected("ALL, or what to copy"))?;
            let parts = if part == "all" { &PARTS[..] } else { &[part] };
            wanted.retain(|known| !parts.contains(known));
            wanted.extend(parts.iter().filter(|_| includes));
        }
        options.expect_end()?;
        let (wants, birth) = (|part| wanted.contains(&part), Birth::default());
        for column in &model.columns {
            let mut copy = ColumnDefinition { birth, ..column.clone() };
            copy.generated.take_if(|_| !wants("generated"));
            if !copy.is_identity {
                copy.default.take_if(|_| !wants("defaults"));
            } else if wants("identity") {
                self.draw_from_sequence(&mut copy, options)?;
                self.sequences.copy_options(&column.default);
            } else {
                (copy.default, copy.is_identity, copy.always_generated) = (None, false, false);
            }
            self.table.columns.push(copy);
        }
        // MySQL's names of CHECKs are for the whole database, so that a copy needs its own.
        let name = |name: &String| {
            if options.server() == Server::Mysql { String::new() } else { name.clone() }
        };
        let checks = model.checks.iter().filter(|_| wants("constraints"));
        self.table.checks.extend(checks.map(|it| CheckDefinition {
            birth,
            name: name(&it.name),
            is_valid: true,
            ..it.clone()
        }));
        for index in model.indexes.iter().filter(|_| wants("indexes")) {
            let name = if postgres { String::new() } else { index.name.clone() };
            let state = Default::default();
            self.table.indexes.push(IndexDefinition {
                birth,
                name,
                state,
                parent: None,
                ..index.clone()
            });
            self.new_indexes.push(options.span());
        }
        if !postgres {
            self.table.collation.clone_from(&model.collation);
        }
        let unread = model.refusals.iter().filter(|refusal| refusal.name.is_none());
        self.table.refusals.extend(unread.cloned());
        Ok(())
    }

    /// Puts a column at a position, or where MySQL's FIRST or AFTER says.
    pub fn place(&mut self, column: ColumnDefinition, usual: usize, mut rest: Cursor) -> Parsed {
        let span = rest.span();
        let position = match rest.eat_any(&["first", "after"]) {
            Some("after") => self.require(&rest.name()?, &NO_COLUMN, &span)? + 1,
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
        let mut column =
            ColumnDefinition { not_null: serial.is_some(), ..ColumnDefinition::new(name, ty) };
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

    pub fn column_option(&mut self, column: &mut ColumnDefinition, item: &mut Cursor) -> Parsed {
        let start = *item;
        let name = constraint_name(item)?;
        let others = ["as", "compression"];
        match item.eat_any(&COLUMN_OPTIONS).or_else(|| item.eat_any(&others)) {
            Some("not null") => column.not_null = true,
            Some("null" | "visible") => {}
            Some("default") => {
                column.default = Some(ColumnDefault::Expression(default_value(item)?))
            }
            Some("on update") => column.on_update = Some(default_value(item)?),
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
                let expression = UnboundExpr::of(item.bracket()?);
                let kind = item.eat_any(&["stored", "virtual", "persistent"]);
                let is_stored = matches!(kind, Some("stored" | "persistent"));
                if !is_stored && item.text.profile.is_before(Server::Postgres, 18) {
                    return Err(start
                        .error("PostgreSQL has virtual columns from release 18 on")
                        .with_help("write STORED"));
                }
                column.generated = Some((expression, is_stored));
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
        (column.not_null, column.is_identity) = (true, true);
        let options = item.bracket().unwrap_or(Cursor { tokens: &[], ..*item });
        self.draw_from_sequence(column, options)
    }

    fn draw_from_sequence(&mut self, column: &mut ColumnDefinition, options: Cursor) -> Parsed {
        let birth = self.last_birth.next();
        self.sequences.add_owned(&self.table.name, column, (options, birth))?;
        column.default = Some(ColumnDefault::Sequence(birth));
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
                "inherits",
            ]) {
                Some("engine") => match cursor.setting()?.as_str() {
                    "innodb" => self.table.storage.is_myisam = false,
                    "myisam" if !self.is_step => self.table.storage.is_myisam = true,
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
                Some("partition") if cursor.server().is_postgres() => {
                    cursor.expect("by")?;
                    self.table.partition_key = Some(PartitionKey::read(&mut cursor)?);
                }
                Some("partition") => {
                    return Err(start.unmodelled(format!("the partitions of table `{table}`")));
                }
                Some("inherits") => return Err(start.unmodelled("table inheritance")),
                Some(_) => {
                    return Err(start.unmodelled("a table that is made from a query in this way"));
                }
                None => return Err(start.expected("a table's option")),
            }
        }
        Ok(())
    }
}

/// The expression of a DEFAULT or an ON UPDATE.
pub(super) fn default_value(item: &mut Cursor) -> Parsed<UnboundExpr> {
    let start = *item;
    if item.is_empty() {
        return Err(item.expected("a value"));
    }
    item.skip();
    item.until(&COLUMN_OPTIONS);
    Ok(UnboundExpr::of(start.up_to(item)))
}

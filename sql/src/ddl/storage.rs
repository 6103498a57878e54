//! What the setup tells a server about a table's pages and statistics, which decides its plans.

use super::Definitions;
use super::definition::TableDefinition;
use crate::syntax::{Cursor, Parsed};

impl Definitions {
    /// ANALYZE or VACUUM, of the tables that it names or else of all.
    pub(super) fn maintain(&mut self, mut cursor: Cursor) -> Parsed {
        const ANALYZE: [&str; 2] = ["analyze", "analyse"];
        let (whole, mut analyzes) = (cursor, false);
        while let Some(word) =
            cursor.eat_any(&["analyze", "analyse", "vacuum", "full", "freeze", "verbose"])
        {
            analyzes |= ANALYZE.contains(&word);
        }
        if !self.server.is_postgres() {
            cursor.eat_any(&["no_write_to_binlog", "local"]);
            if cursor.eat_any(&["table", "tables"]).is_none() || cursor.contains(&["histogram"]) {
                return Err(whole.unmodelled("this form of ANALYZE"));
            }
        } else if cursor.sees(&["("]) {
            analyzes |= cursor.bracket()?.items().into_iter().any(|mut option| {
                option.eat_any(&ANALYZE).is_some() && !option.sees(&["false", "off", "0"])
            });
        }
        let mut names = Vec::from_iter(
            self.tables.keys().filter(|_| cursor.is_empty()).map(|name| (name.clone(), cursor)),
        );
        for mut item in cursor.items() {
            item.eat("only");
            let start = item;
            names.push((item.object_name()?, start));
        }
        let rows_so_far = Some(self.row_statements);
        names.retain(|(name, _)| !self.views.contains_key(name));
        for (name, place) in names {
            let storage = &mut self.editor(&name, &place)?.table.storage;
            // VACUUM counts a table's pages and rows, as building an index does.
            *(if analyzes { &mut storage.analyzed_after } else { &mut storage.indexed_after }) =
                rows_so_far;
        }
        Ok(())
    }
}

/// But for `is_myisam`, the fields of these names in [`Table`](simdb_models::schema::Table).
#[derive(Clone, Copy, Default)]
pub(super) struct Storage {
    pub is_myisam: bool,
    pub unlogged: bool,
    pub fill_factor: Option<u8>,
    pub analyzed_after: Option<usize>,
    pub indexed_after: Option<usize>,
}

impl TableDefinition {
    /// Reads the bracket after PostgreSQL's WITH, SET or RESET. The other parameters tune autovacuum
    /// and TOAST, and a search tries the plans of a table whether it is analyzed or not.
    pub fn set_storage_parameters(&mut self, cursor: &mut Cursor) -> Parsed {
        for mut item in cursor.bracket()?.items() {
            let whole = item;
            if !item.eat("fillfactor") {
                continue;
            }
            self.storage.fill_factor = None;
            if item.eat("=") {
                let quoted = item.clone().string().ok().and_then(|text| text.parse().ok());
                let percent = quoted.or_else(|| item.number().ok());
                let percent = percent.filter(|percent| (10..=100).contains(percent));
                self.storage.fill_factor =
                    Some(percent.ok_or_else(|| whole.error("fillfactor takes 10 to 100"))?);
            }
        }
        Ok(())
    }
}

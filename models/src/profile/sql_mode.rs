//! `sql_mode`, the list of words by which MySQL and MariaDB change what SQL means.

use std::fmt;

use super::Server;
use crate::error::{Failure, SqlError};

/// What a list of modes decides, of all that is modelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SqlMode {
    /// A write fails on a value that does not fit. See [`SqlMode::check_error`].
    pub strict: bool,
    /// ERROR_FOR_DIVISION_BY_ZERO. Without it a write gets NULL, as a read does.
    pub division_fails: bool,
    /// ONLY_FULL_GROUP_BY.
    pub full_group_by: bool,
    /// NO_AUTO_VALUE_ON_ZERO: an AUTO_INCREMENT column stores a 0 that it is given.
    pub keeps_zero: bool,
    /// Whether `0000-00-00` is a date, as it is without NO_ZERO_DATE.
    pub zero_dates: bool,
}

/// These concern only DDL, accounts, SHOW, or dates such as `2030-00-00`, which are always refused.
const INERT: [&str; 8] = [
    "no_zero_in_date",
    "no_engine_substitution",
    "no_auto_create_user",
    "no_dir_in_create",
    "no_key_options",
    "no_table_options",
    "no_field_options",
    "ignore_bad_table_options",
];

/// The errors that may be only warnings in a mode that is not strict: those about a value that is missing or does
/// not fit, and about a default or a key's length. Source: `Strict_error_handler::handle_condition`.
const STRICT_ERRORS: [&str; 17] = [
    "1048", "1067", "1071", "1074", "1101", "1138", "1210", "1263", "1264", "1265", "1292", "1364",
    "1365", "1366", "1406", "1411", "1441",
];

impl SqlMode {
    const EMPTY: SqlMode = SqlMode {
        strict: false,
        division_fails: false,
        full_group_by: false,
        keeps_zero: false,
        zero_dates: true,
    };

    pub(super) const fn default_on(server: Server) -> SqlMode {
        let full_group_by = !matches!(server, Server::Mariadb);
        SqlMode {
            strict: true,
            division_fails: true,
            full_group_by,
            keeps_zero: false,
            zero_dates: !full_group_by,
        }
    }

    /// Statements always run as under a strict mode. Up to the first error that does the same as any other, so a
    /// run is refused only at an error that this mode might not give.
    pub fn check_error(self, error: &SqlError) -> Result<(), Failure> {
        if self.strict || !STRICT_ERRORS.contains(&error.code) {
            return Ok(());
        }
        Err(Failure::unmodelled(format!(
            "a `sql_mode` that is not strict, where a strict one gives error {error}"
        )))
    }

    /// Reads a list in any letter case. The error is the first mode that is not modelled.
    pub fn parse(list: &str) -> Result<SqlMode, String> {
        let mut mode = SqlMode::EMPTY;
        for word in list.to_lowercase().split(',').map(str::trim) {
            match word {
                // The two differ only for tables that cannot roll back.
                "strict_trans_tables" | "strict_all_tables" => mode.strict = true,
                "traditional" => {
                    (mode.strict, mode.division_fails, mode.zero_dates) = (true, true, false)
                }
                "no_zero_date" => mode.zero_dates = false,
                "error_for_division_by_zero" => mode.division_fails = true,
                "only_full_group_by" => mode.full_group_by = true,
                "no_auto_value_on_zero" => mode.keeps_zero = true,
                // JDBC drivers set it. It only lets a space follow the name of a function.
                "" | "ignore_space" => {}
                _ if INERT.contains(&word) => {}
                _ => return Err(word.to_uppercase()),
            }
        }
        Ok(mode)
    }
}

/// The shortest list that means the same.
impl fmt::Display for SqlMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            self.full_group_by.then_some("only_full_group_by"),
            self.keeps_zero.then_some("no_auto_value_on_zero"),
            self.strict.then_some("strict_trans_tables"),
            (!self.zero_dates).then_some("no_zero_date"),
            self.division_fails.then_some("error_for_division_by_zero"),
        ];
        f.write_str(&Vec::from_iter(words.into_iter().flatten()).join(","))
    }
}

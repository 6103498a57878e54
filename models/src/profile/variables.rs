//! Server variables by name, as a file or a real server gives them.
//!
//! A variable either sets a field of [`Settings`], or must have the one value that the model assumes.

use super::{AutoIncrementLocking, Locale, Profile, Server, Settings, SqlMode};
use crate::diagnostic::did_you_mean;

const POSTGRES: &[Server] = &[Server::Postgres];
const INNODB: &[Server] = &[Server::Mysql, Server::Mariadb];

#[derive(Clone, Copy)]
enum Meaning {
    SnapshotIsolation,
    AutoIncrementLocking,
    RollbackOnTimeout,
    Increment,
    Offset,
    SqlMode,
    Collation,
    Locale {
        is_icu: bool,
    },
    /// A switch that is modelled in this position only.
    Always(bool),
    /// Any spelling of the one value that is modelled.
    OneOf(&'static [&'static str]),
}

const VARIABLES: [(&str, &[Server], Meaning); 17] = [
    ("innodb_snapshot_isolation", &[Server::Mariadb], Meaning::SnapshotIsolation),
    ("innodb_autoinc_lock_mode", INNODB, Meaning::AutoIncrementLocking),
    ("innodb_rollback_on_timeout", INNODB, Meaning::RollbackOnTimeout),
    ("auto_increment_increment", INNODB, Meaning::Increment),
    ("auto_increment_offset", INNODB, Meaning::Offset),
    ("sql_mode", INNODB, Meaning::SqlMode),
    ("collation_server", INNODB, Meaning::Collation),
    ("lc_collate", POSTGRES, Meaning::Locale { is_icu: false }),
    ("icu_locale", POSTGRES, Meaning::Locale { is_icu: true }),
    ("innodb_deadlock_detect", INNODB, Meaning::Always(true)),
    ("foreign_key_checks", INNODB, Meaning::Always(true)),
    ("unique_checks", INNODB, Meaning::Always(true)),
    ("sql_auto_is_null", INNODB, Meaning::Always(false)),
    ("sql_safe_updates", INNODB, Meaning::Always(false)),
    ("div_precision_increment", INNODB, Meaning::OneOf(&["4"])),
    ("standard_conforming_strings", POSTGRES, Meaning::Always(true)),
    ("transform_null_equals", POSTGRES, Meaning::Always(false)),
];

const LOCK_MODES: [(&str, AutoIncrementLocking); 3] = [
    ("0", AutoIncrementLocking::Traditional),
    ("1", AutoIncrementLocking::Consecutive),
    ("2", AutoIncrementLocking::Interleaved),
];

/// Those that a whole server can have. A table or a column can name a few more.
const COLLATIONS: [&str; 16] = [
    "utf8mb4_0900_ai_ci",
    "utf8mb4_0900_as_ci",
    "utf8mb4_0900_as_cs",
    "utf8mb4_0900_bin",
    "utf8mb4_uca1400_ai_ci",
    "utf8mb4_uca1400_as_ci",
    "utf8mb4_uca1400_as_cs",
    "utf8mb4_general_ci",
    "utf8mb4_unicode_ci",
    "utf8mb4_unicode_520_ci",
    "utf8mb4_bin",
    "utf8mb3_general_ci",
    "utf8mb3_unicode_ci",
    "utf8mb3_bin",
    "latin1_swedish_ci",
    "latin1_bin",
];

/// Reads the value of a variable that is on or off, in lower case.
pub fn switch(value: &str) -> Option<bool> {
    match value {
        "on" | "1" | "true" => Some(true),
        "off" | "0" | "false" => Some(false),
        _ => None,
    }
}

impl Profile {
    fn meanings(self) -> impl Iterator<Item = (&'static str, Meaning)> {
        let own = VARIABLES.into_iter().filter(move |(_, on, _)| on.contains(&self.server));
        own.map(|(name, _, meaning)| (name, meaning))
    }

    /// The variables of this server that change results. Its locale belongs to a database, and is
    /// not among them.
    pub fn variables(self) -> impl Iterator<Item = &'static str> {
        let own = self.meanings().filter(|(_, meaning)| !matches!(meaning, Meaning::Locale { .. }));
        own.map(|(name, _)| name)
    }

    /// The value of a variable, as [`Profile::with_variable`] reads it.
    pub fn variable(self, name: &str) -> Option<String> {
        let (_, meaning) = self.meanings().find(|(known, _)| *known == name)?;
        let (settings, written) = (self.settings, |on| if on { "on" } else { "off" }.to_owned());
        Some(match meaning {
            Meaning::SnapshotIsolation => written(settings.snapshot_isolation),
            Meaning::AutoIncrementLocking => {
                let locking = settings.auto_increment_locking?;
                LOCK_MODES.iter().find(|(_, known)| *known == locking)?.0.to_owned()
            }
            Meaning::RollbackOnTimeout => written(settings.rollback_on_timeout),
            Meaning::Increment => settings.auto_increment_increment.to_string(),
            Meaning::Offset => settings.auto_increment_offset.to_string(),
            Meaning::SqlMode => settings.sql_mode.to_string(),
            Meaning::Collation => settings.collation.unwrap_or(self.default_collation()).to_owned(),
            Meaning::Locale { is_icu } => {
                let locale = settings.locale.filter(|it| (*it == Locale::IcuEnglish) == is_icu);
                locale?.name().to_owned()
            }
            Meaning::Always(on) => written(on),
            Meaning::OneOf(values) => values[0].to_owned(),
        })
    }

    /// The variables that differ from the release's defaults, with their values.
    pub fn changed_variables(self) -> Vec<(&'static str, String)> {
        let defaults = self.with_default_settings();
        let values = self.meanings().filter_map(|(name, _)| Some((name, self.variable(name)?)));
        values.filter(|(name, value)| defaults.variable(name).as_ref() != Some(value)).collect()
    }

    /// The same server with one variable set, or a sentence on why that is not modelled. The name
    /// and the value may be in any letter case.
    pub fn with_variable(self, name: &str, value: &str) -> Result<Profile, String> {
        let (name, lower) = (name.to_lowercase(), value.to_lowercase());
        let Some((_, meaning)) = self.meanings().find(|(known, _)| *known == name) else {
            let names = Vec::from_iter(self.meanings().map(|(name, _)| name));
            let hint = did_you_mean(&name, names.iter().copied());
            let hint = hint.unwrap_or_else(|| format!("it models {}", names.join(", ")));
            return Err(format!("simdb does not model the setting `{name}` on {self}; {hint}"));
        };
        let settings = changed(self, meaning, &lower)
            .map_err(|modelled| format!("simdb does not model `{name}` = '{value}'; {modelled}"))?;
        Ok(self.with_settings(settings))
    }

    /// Whether the variable is one that only other servers have.
    pub fn lacks_variable(self, name: &str) -> bool {
        VARIABLES.iter().any(|(known, on, _)| *known == name && !on.contains(&self.server))
    }
}

/// The error says which values are modelled.
fn changed(profile: Profile, meaning: Meaning, value: &str) -> Result<Settings, String> {
    let mut settings = profile.settings;
    let on = || switch(value).ok_or("it takes on or off");
    let step = || value.parse().ok().filter(|step| *step > 0).ok_or("it takes 1 to 65535");
    match meaning {
        Meaning::SnapshotIsolation => settings.snapshot_isolation = on()?,
        Meaning::AutoIncrementLocking => {
            let found = LOCK_MODES.iter().find(|(number, _)| *number == value);
            settings.auto_increment_locking = Some(found.ok_or("it takes 0, 1 or 2")?.1);
        }
        Meaning::RollbackOnTimeout => settings.rollback_on_timeout = on()?,
        Meaning::Increment => settings.auto_increment_increment = step()?,
        Meaning::Offset => settings.auto_increment_offset = step()?,
        Meaning::SqlMode => {
            settings.sql_mode =
                SqlMode::parse(value).map_err(|word| format!("leave out {word}"))?;
        }
        Meaning::Collation => {
            let name = COLLATIONS.into_iter().find(|name| *name == value);
            let name = name.ok_or("docs/values.md lists the collations that are modelled")?;
            settings.collation = Some(name).filter(|name| *name != profile.default_collation());
        }
        Meaning::Locale { is_icu } => {
            let locale = Locale::named(value, is_icu);
            settings.locale = Some(locale.ok_or("it takes C, C.UTF-8 or a name such as en_US")?);
        }
        Meaning::Always(only) if on()? == only => {}
        Meaning::Always(only) => Err(if only { "it must be on" } else { "it must be off" })?,
        Meaning::OneOf(values) if values.contains(&value) => {}
        Meaning::OneOf(values) => Err(format!("it must be {}", values[0]))?,
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_variables_are_read_back_as_they_are_written() {
        let defaults = Profile::newest(Server::Mariadb);
        let set = |profile: Profile, (name, value): (&str, &str)| {
            profile.with_variable(name, value).unwrap()
        };
        let given = [
            ("INNODB_SNAPSHOT_ISOLATION", "OFF"),
            ("innodb_autoinc_lock_mode", "0"),
            ("auto_increment_offset", "1"),
            ("sql_mode", "TRADITIONAL,NO_AUTO_VALUE_ON_ZERO"),
        ];
        let profile = given.into_iter().fold(defaults, set);
        let changed = profile.changed_variables();
        assert_eq!(changed.len(), 3);
        assert_eq!(
            changed.iter().map(|(name, value)| (*name, &**value)).fold(defaults, set),
            profile
        );
    }

    #[test]
    fn a_value_that_is_not_modelled_is_named() {
        for (name, value, cause) in [
            ("sql_mode", "traditional,ansi_quotes", "leave out ANSI_QUOTES"),
            ("innodb_deadlock_detect", "OFF", "must be on"),
            ("auto_increment_increment", "0", "1 to 65535"),
            ("sqlmode", "traditional", "did you mean `sql_mode`?"),
        ] {
            let error = Profile::newest(Server::Mysql).with_variable(name, value).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! CREATE DATABASE, ALTER DATABASE and USE, which decide how the text in later tables compares.
//!
//! All tables are taken to be in one database. It is the one that USE names, or else the one that
//! was created last.

use std::collections::HashMap;

use simdb_models::profile::Locale;

use super::Definitions;
use super::session::set_for_all;
use crate::catalog::default_collation;
use crate::syntax::{Cursor, Parsed};

/// The databases of MySQL and MariaDB.
#[derive(Clone, Default)]
pub(super) struct Databases {
    /// Of those that name one. The database that the setup starts in has an empty name.
    collations: HashMap<String, String>,
    current: String,
    is_chosen: bool,
}

const CHARSET: [&str; 3] = ["character set", "charset", "char set"];

impl Databases {
    /// Reads what follows USE.
    pub fn choose(&mut self, mut cursor: Cursor) -> Parsed {
        (self.current, self.is_chosen) = (cursor.name()?, true);
        Ok(())
    }

    /// The collation of a new table, whose name comes next and may start with its database's.
    pub fn collation_for(&self, mut table: Cursor) -> Option<String> {
        let database = table.name().ok().filter(|_| table.eat("."));
        self.collations.get(database.as_ref().unwrap_or(&self.current)).cloned()
    }

    fn define(&mut self, mut cursor: Cursor, is_new: bool) -> Parsed {
        let may_exist = cursor.eat("if not exists");
        let is_named = is_new || !cursor.sees(&CHARSET) && !cursor.sees(&["default", "collate"]);
        let name = if is_named { cursor.name()? } else { self.current.clone() };
        if !self.is_chosen && (is_new || self.current.is_empty()) {
            self.current.clone_from(&name);
        }
        if may_exist && self.collations.contains_key(&name) {
            return Ok(());
        }
        let (mut of_charset, mut named) = (None, None);
        while !cursor.is_empty() {
            let option = cursor;
            if cursor.eat_any(&CHARSET).is_some() {
                of_charset = Some(default_collation(&cursor.setting()?, cursor.text.profile));
            } else if cursor.eat("collate") {
                named = Some(cursor.setting()?);
            } else if cursor.eat_any(&["encryption", "comment"]).is_some() {
                cursor.setting()?;
            } else if !cursor.eat("default") {
                return Err(option.unmodelled("this option of a database"));
            }
        }
        self.collations.extend(named.or(of_charset).map(|collation| (name, collation)));
        Ok(())
    }
}

impl Definitions {
    /// Reads what follows CREATE DATABASE.
    pub(super) fn create_database(&mut self, cursor: Cursor) -> Parsed {
        if !self.server.is_postgres() {
            return self.databases.define(cursor, true);
        }
        if let Some(locale) = locale_of(cursor)? {
            let mut settings = self.profile.settings();
            settings.locale = Some(locale);
            self.profile = self.profile.with_settings(settings);
        }
        Ok(())
    }

    /// Reads what follows ALTER DATABASE.
    pub(super) fn alter_database(&mut self, cursor: Cursor) -> Parsed {
        if self.server.is_postgres() {
            self.alter_role(cursor)
        } else {
            self.databases.define(cursor, false)
        }
    }

    /// On PostgreSQL a role or a database can carry settings for each session that starts.
    pub(super) fn alter_role(&mut self, mut cursor: Cursor) -> Parsed {
        cursor.until(&["set"]);
        if !self.server.is_postgres() || cursor.sees(&["set tablespace"]) || !cursor.eat("set") {
            return Ok(());
        }
        cursor.assignments()?.iter().try_for_each(|it| set_for_all(&mut self.profile, it))
    }
}

/// The locale that the options of PostgreSQL's CREATE DATABASE give, if they give one.
fn locale_of(mut cursor: Cursor) -> Parsed<Option<Locale>> {
    let whole = cursor;
    let mut options = HashMap::new();
    cursor.name()?;
    cursor.eat("with");
    while !cursor.is_empty() {
        let name = cursor.name()?;
        cursor.eat("limit");
        cursor.eat("=");
        match cursor.clone().number::<i64>() {
            Ok(_) => _ = cursor.number::<i64>(),
            Err(_) => _ = options.insert(name, cursor.setting()?),
        }
    }
    let option = |name: &str| options.get(name).map(String::as_str);
    if option("icu_rules").is_some() {
        return Err(whole.unmodelled("ICU_RULES"));
    }
    if let Some(other) =
        option("encoding").filter(|it| !["utf8", "utf-8", "unicode", "default"].contains(it))
    {
        return Err(whole.unmodelled(format!("the encoding `{other}`")));
    }
    let provider = option("locale_provider");
    let own = match provider {
        Some("icu") => "icu_locale",
        Some("builtin") => "builtin_locale",
        _ => "lc_collate",
    };
    let named = option(own).or(option("locale")).map(|name| {
        let locale = Locale::named(name, provider == Some("icu"));
        locale.ok_or_else(|| whole.unmodelled(format!("the locale `{name}`")))
    });
    named.transpose()
}

//! Makes a server as a scenario's header says that it is, or refuses the scenario.
//!
//! Most variables can be set for a session. Those that only a restart or a new database would change
//! must already have the header's value.

use simdb_checker::trace::Variables;
use simdb_models::diagnostic::{Diagnostic, Span};
use simdb_models::profile::Locale;
use simdb_models::script::Script;

use super::ServerInfo;

const FIXED: [&str; 5] = [
    "innodb_autoinc_lock_mode",
    "innodb_rollback_on_timeout",
    "innodb_deadlock_detect",
    "lc_collate",
    "icu_locale",
];

impl ServerInfo {
    /// The variables that the scenario's sessions must be given. Each value is one that the model
    /// knows, so it is safe to write into SQL.
    pub(crate) fn variables_for(&self, script: &Script) -> Result<Variables, Diagnostic> {
        self.check_pinned_locale(script)?;
        let (own, mut changed) = (self.model.profile, Variables::new());
        for (name, value) in
            script.header.settings.iter().filter(|(name, _)| !own.lacks_variable(name))
        {
            let place = place_of(name, script);
            let wanted =
                own.with_variable(name, value).map_err(|why| Diagnostic::at(&place, why))?;
            let present = self.variables.get(name);
            if present.map_or(Ok(own), |present| own.with_variable(name, present)) == Ok(wanted) {
                continue;
            }
            if present.is_none() && name != "collation_server" || FIXED.contains(&name.as_str()) {
                let has = present.map_or("lacks it".to_owned(), |value| format!("has '{value}'"));
                let message = format!("the file needs `{name}` = '{value}', and the server {has}");
                return Err(Diagnostic::at(&place, message)
                    .with_help("no session can change it; use a server that is set up so"));
            }
            // The model forgets the modes that change nothing for it.
            let value = wanted
                .variable(name)
                .filter(|_| name != "sql_mode")
                .unwrap_or_else(|| value.split_whitespace().collect());
            changed.insert(name.clone(), value);
        }
        Ok(changed)
    }

    fn check_pinned_locale(&self, script: &Script) -> Result<(), Diagnostic> {
        let Some(pinned) = script.header.pins.locale.filter(|_| self.engine.is_postgres()) else {
            return Ok(());
        };
        let by_code_point = |locale| matches!(locale, Locale::C | Locale::CUtf8);
        if self.model.profile.settings().locale.map(by_code_point) == Some(by_code_point(pinned)) {
            return Ok(());
        }
        let own = self.variables.get("lc_collate").or(self.variables.get("icu_locale"));
        let message = format!(
            "the file pins the locale {}, and the database has {}",
            pinned.name(),
            own.map_or("another", String::as_str)
        );
        Err(Diagnostic::at(&place_of("locale", script), message)
            .with_help("give the URL of a database that was created with that locale"))
    }
}

/// Where the header has this word.
fn place_of(word: &str, script: &Script) -> Span {
    let text = script.file.text.to_ascii_lowercase();
    let is_in_header =
        |at: &usize| text[..*at].rsplit('\n').next().is_some_and(|line| line.contains("--"));
    let start = text.match_indices(word).map(|(at, _)| at).find(is_in_header);
    Span::whole(&script.file).slice(start.map_or(0..0, |at| at..at + word.len()))
}

#[cfg(test)]
mod tests {
    use simdb_models::profile::Server;

    use super::*;

    fn variables_for(
        engine: Server,
        own: &[(&str, &str)],
        header: &str,
    ) -> Result<Variables, String> {
        let own = own.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let text = format!("-- {header}\na: SELECT 1");
        let script = simdb_scenarios::file::parse("test.sql", &text, engine).unwrap().remove(0);
        ServerInfo::new(engine, String::new(), own)
            .variables_for(&script)
            .map_err(|why| why.to_string())
    }

    #[test]
    fn a_variable_is_set_for_the_session_or_must_be_so_already() {
        let own = [("innodb_snapshot_isolation", "ON"), ("innodb_rollback_on_timeout", "OFF")];
        let given = |header| variables_for(Server::Mariadb, &own, header);
        let set =
            given("settings: innodb_snapshot_isolation=0, innodb_rollback_on_timeout=0").unwrap();
        assert_eq!(
            Vec::from_iter(set),
            [("innodb_snapshot_isolation".to_owned(), "off".to_owned())]
        );
        let refusal = given("settings: innodb_rollback_on_timeout=on").unwrap_err();
        assert!(
            refusal.starts_with("test.sql:1:14: ") && refusal.contains("has 'OFF'"),
            "{refusal}"
        );
    }

    #[test]
    fn a_pinned_locale_must_be_the_databases() {
        let given =
            |own| variables_for(Server::Postgres, &[("lc_collate", own)], "pin: locale=en_US");
        assert!(given("en_US.UTF-8").is_ok());
        assert!(given("C").unwrap_err().contains("the database has C"));
    }
}

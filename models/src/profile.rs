//! Which server exactly: its product, its release and the settings that change results.
//!
//! A [`Server`] decides the dialect, which is how SQL is spelt and typed and how values print. A
//! [`Profile`] decides the rules, which is what the engine locks, sees and refuses.

mod nearest;
mod sql_mode;
mod variables;

use std::fmt;

pub use nearest::Version;
use serde::{Deserialize, Serialize};
pub use sql_mode::SqlMode;
pub use variables::switch;

/// A database product, and so an SQL dialect. It says nothing about the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Server {
    /// PostgreSQL.
    Postgres,
    /// MySQL, with InnoDB tables.
    Mysql,
    /// MariaDB, with InnoDB tables.
    Mariadb,
}

/// A release series, such as PostgreSQL 18 or MariaDB 11.8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    major: u8,
    /// PostgreSQL names a series by one number.
    minor: Option<u8>,
}

/// The server variables that change what transactions can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Settings {
    /// MariaDB's `innodb_snapshot_isolation`: locking a row that changed since the read view was
    /// made fails with error 1020.
    pub snapshot_isolation: bool,
    /// `innodb_autoinc_lock_mode`, on the servers that have it.
    pub auto_increment_locking: Option<AutoIncrementLocking>,
    /// `innodb_rollback_on_timeout`: error 1205 undoes the transaction, and not only the statement.
    pub rollback_on_timeout: bool,
    /// `auto_increment_increment`: the distance between two generated keys.
    pub auto_increment_increment: u16,
    /// `auto_increment_offset`: where that series starts.
    pub auto_increment_offset: u16,
    /// `sql_mode`, which PostgreSQL does not have.
    pub sql_mode: SqlMode,
    /// `collation_server`, which tables take unless they or their database name one. `None` for the
    /// release's default for `utf8mb4`.
    pub collation: Option<&'static str>,
    /// The locale of a PostgreSQL database, if it is known. One that is not sorts as `C` does.
    pub locale: Option<Locale>,
}

/// How a PostgreSQL database sorts the text of a column that names no collation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Locale {
    /// By code point.
    C,
    /// By code point, but every letter has a capital, and not only those of ASCII.
    CUtf8,
    /// As an English dictionary does, by the rules of the GNU C library.
    English,
    /// The same by the rules of ICU, which order the signs otherwise.
    IcuEnglish,
}

impl Locale {
    /// As PostgreSQL names it, without the encoding.
    pub fn name(self) -> &'static str {
        match self {
            Locale::C => "C",
            Locale::CUtf8 => "C.UTF-8",
            Locale::English => "en_US",
            Locale::IcuEnglish => "en-US",
        }
    }

    /// The locale that the C library or ICU knows by this name, if it sorts as a modelled one does.
    pub fn named(name: &str, is_icu: bool) -> Option<Locale> {
        /// These add no rules of their own to Unicode's.
        const LANGUAGES: [&str; 7] = ["en", "und", "de", "fr", "it", "nl", "pt"];
        let name = name.to_lowercase().replace("utf-8", "utf8");
        match name.strip_suffix(".utf8").unwrap_or(&name).split(['_', '-']).collect::<Vec<_>>()[..]
        {
            ["c" | "posix"] if !is_icu && !name.contains('.') => Some(Locale::C),
            ["c"] | ["pg", "unicode", "fast"] if !is_icu => Some(Locale::CUtf8),
            // Canada compares accents from the end of a word, and puts capitals first.
            [_, "ca"] => None,
            [language, ref region @ ..]
                if LANGUAGES.contains(&language) && region.concat().len() <= 2 =>
            {
                Some(if is_icu { Locale::IcuEnglish } else { Locale::English })
            }
            _ => None,
        }
    }

    /// Reads a locale's name in any letter case.
    pub fn parse(text: &str) -> Option<Locale> {
        [Locale::C, Locale::English].into_iter().find(|own| own.name().eq_ignore_ascii_case(text))
    }
}

/// How InnoDB shares a table's AUTO_INCREMENT counter between statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AutoIncrementLocking {
    /// Mode 0: every insert keeps the counter to itself until it ends, and takes one value at a time.
    Traditional,
    /// Mode 1: an INSERT … SELECT keeps the counter to itself until it ends.
    Consecutive,
    /// Mode 2: no statement locks the counter.
    Interleaved,
}

/// One release of one server, with its settings. Only those that are modelled can be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Profile {
    server: Server,
    release: Release,
    settings: Settings,
}

/// Each modelled release with its default settings. A server's newest comes last.
#[rustfmt::skip]
const MODELLED: [Profile; 10] = {
    use AutoIncrementLocking::{Consecutive, Interleaved};
    [
        //           server            release         snapshot  counter
        Profile::row(Server::Postgres, (14, None),     false,    None),
        Profile::row(Server::Postgres, (15, None),     false,    None),
        Profile::row(Server::Postgres, (16, None),     false,    None),
        Profile::row(Server::Postgres, (17, None),     false,    None),
        Profile::row(Server::Postgres, (18, None),     false,    None),
        Profile::row(Server::Mysql,    (8, Some(0)),   false,    Some(Interleaved)),
        Profile::row(Server::Mysql,    (8, Some(4)),   false,    Some(Interleaved)),
        Profile::row(Server::Mysql,    (9, Some(6)),   false,    Some(Interleaved)),
        Profile::row(Server::Mariadb,  (10, Some(11)), false,    Some(Consecutive)),
        Profile::row(Server::Mariadb,  (11, Some(8)),  true,     Some(Consecutive)),
    ]
};

impl Profile {
    const fn row(
        server: Server,
        (major, minor): (u8, Option<u8>),
        snapshot_isolation: bool,
        auto_increment_locking: Option<AutoIncrementLocking>,
    ) -> Profile {
        let settings = Settings {
            snapshot_isolation,
            auto_increment_locking,
            rollback_on_timeout: false,
            auto_increment_increment: 1,
            auto_increment_offset: 1,
            sql_mode: SqlMode::default_on(server),
            collation: None,
            locale: None,
        };
        Profile { server, release: Release { major, minor }, settings }
    }

    /// The server's newest modelled release, with its default settings.
    pub fn newest(server: Server) -> Profile {
        let newest = MODELLED.into_iter().rfind(|profile| profile.server == server);
        newest.expect("every server has a modelled release")
    }

    /// Every modelled release, with its default settings. Each server's are oldest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Profile> {
        MODELLED.into_iter()
    }

    /// The same release with other settings.
    pub fn with_settings(self, settings: Settings) -> Profile {
        Profile { settings, ..self }
    }

    /// The same release with the settings that it comes with.
    pub fn with_default_settings(self) -> Profile {
        let is_own = |own: &Profile| (own.server, own.release) == (self.server, self.release);
        Profile::all().find(is_own).expect("only a modelled release can be made")
    }

    /// Whether it is this server, in a series older than the one that starts with `major`.
    pub fn is_before(self, server: Server, major: u8) -> bool {
        self.server == server && self.release.major < major
    }

    /// The collation that this release of MySQL or MariaDB gives `utf8mb4`.
    pub fn default_collation(self) -> &'static str {
        match self.server {
            Server::Mariadb if self.release.major < 11 => "utf8mb4_general_ci",
            Server::Mariadb => "utf8mb4_uca1400_ai_ci",
            _ => "utf8mb4_0900_ai_ci",
        }
    }

    /// As after `--engine`: `mariadb-10.11`.
    pub fn name(self) -> String {
        format!("{}-{}", self.server, self.release)
    }

    /// The product, which decides the dialect.
    pub fn server(self) -> Server {
        self.server
    }

    /// The release series.
    pub fn release(self) -> Release {
        self.release
    }

    /// The settings that the server runs with.
    pub fn settings(self) -> Settings {
        self.settings
    }
}

impl Release {
    /// The major number, and the minor one if the series has it.
    pub fn number(self) -> (u8, Option<u8>) {
        (self.major, self.minor)
    }
}

impl Server {
    /// Every server, in the order in which reports list them.
    pub const ALL: [Server; 3] = [Server::Postgres, Server::Mysql, Server::Mariadb];

    /// As on the command line and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Server::Postgres => "postgres",
            Server::Mysql => "mysql",
            Server::Mariadb => "mariadb",
        }
    }

    /// As its makers spell it.
    pub fn product(self) -> &'static str {
        match self {
            Server::Postgres => "PostgreSQL",
            Server::Mysql => "MySQL",
            Server::Mariadb => "MariaDB",
        }
    }

    /// Whether it speaks PostgreSQL's dialect, and not the one that MySQL and MariaDB share.
    pub fn is_postgres(self) -> bool {
        self == Server::Postgres
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.major)?;
        self.minor.iter().try_for_each(|minor| write!(f, ".{minor}"))
    }
}

/// Such as `MariaDB 11.8`.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.server.product(), self.release())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_prints_its_product_and_release() {
        let names = Server::ALL.map(|server| Profile::newest(server).to_string());
        assert_eq!(names, ["PostgreSQL 18", "MySQL 9.6", "MariaDB 11.8"]);
    }

    #[test]
    fn no_modelled_release_is_later_than_its_servers_newest() {
        for profile in MODELLED {
            assert!(profile.release() <= Profile::newest(profile.server()).release(), "{profile}");
        }
    }

    #[test]
    fn mysql_and_mariadb_differ_in_both_default_settings() {
        let defaults = |server| {
            let settings = Profile::newest(server).settings();
            (settings.snapshot_isolation, settings.auto_increment_locking)
        };
        assert_eq!(defaults(Server::Mysql), (false, Some(AutoIncrementLocking::Interleaved)));
        assert_eq!(defaults(Server::Mariadb), (true, Some(AutoIncrementLocking::Consecutive)));
    }

    #[test]
    fn a_server_has_the_same_name_in_json_as_on_the_command_line() {
        for server in Server::ALL {
            assert_eq!(serde_json::to_value(server).unwrap(), server.name());
        }
    }
}

//! The built-in scenarios: the files in `scenarios/catalogue/`, embedded in the binary.

use simdb_models::profile::Server;

/// One built-in scenario.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// What commands take in place of a file's path, such as `g2-item`.
    pub name: &'static str,
    /// The scenario file. [`Entry::text_for`] gives the one that suits a server.
    pub text: &'static str,
    /// For MySQL and MariaDB, where no SQL suits every server.
    mysql_text: Option<&'static str>,
}

macro_rules! entry {
    ($name:literal) => {
        Entry {
            name: $name,
            text: include_str!(concat!("../catalogue/", $name, ".sql")),
            mysql_text: None,
        }
    };
    ($name:literal, mysql) => {
        Entry {
            mysql_text: Some(include_str!(concat!("../catalogue/", $name, ".sql.mysql"))),
            ..entry!($name)
        }
    };
}

/// In the order of a course: the phenomena, then stories and classic bugs, then the application.
pub const ENTRIES: &[Entry] = &[
    entry!("g0"),
    entry!("g1a"),
    entry!("g1b"),
    entry!("g1c"),
    entry!("otv"),
    entry!("pmp"),
    entry!("pmp-write"),
    entry!("p4"),
    entry!("g-single"),
    entry!("g-single-write"),
    entry!("g2-item"),
    entry!("g2"),
    entry!("read-only-anomaly"),
    entry!("bowling-shoes"),
    entry!("doctors-on-call"),
    entry!("get-or-create"),
    entry!("double-booking"),
    entry!("gap-lock-deadlock"),
    entry!("foreign-key-deadlock"),
    entry!("upsert-order", mysql),
    entry!("skip-locked-queue"),
    entry!("greedy-claim", mysql),
    entry!("greedy-claim-cured", mysql),
    entry!("lease-runs-out"),
    entry!("outbox-cursor"),
    entry!("trigger-counter", mysql),
    entry!("migration-stall"),
    entry!("migration-stall-cured", mysql),
    entry!("lost-commit"),
    entry!("lost-commit-idempotent"),
    entry!("lost-commit-unique"),
    entry!("banking"),
    entry!("banking-one-sided"),
    entry!("banking-partial-swap"),
    entry!("banking-no-swap"),
    entry!("banking-applied-twice"),
    entry!("banking-lost"),
];

/// The built-in of this name, in any letter case, and with `_` allowed for a hyphen.
pub fn find(name: &str) -> Option<&'static Entry> {
    let name = name.to_lowercase().replace('_', "-");
    ENTRIES.iter().find(|entry| entry.name == name)
}

impl Entry {
    /// The first line of its lesson.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }

    /// The file that runs on this server.
    pub fn text_for(&self, server: Server) -> &'static str {
        self.mysql_text.filter(|_| !server.is_postgres()).unwrap_or(self.text)
    }
}

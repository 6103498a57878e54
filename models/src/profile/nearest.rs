//! Which modelled release stands in for a version of a real server.

use super::{Profile, Server, Settings};

/// A server's major, minor and patch numbers. PostgreSQL 14.23 is `[14, 23, 0]`.
pub type Version = [u32; 3];

impl Profile {
    /// The modelled release whose rules are closest to this version's, with that version's defaults.
    pub fn nearest(server: Server, version: Version) -> Profile {
        let major = match server {
            Server::Postgres => version[0].clamp(14, 18),
            // 9.6 moved foreign keys out of InnoDB.
            Server::Mysql if version < [9, 6, 0] => 8,
            Server::Mysql => 9,
            // MDEV-34877 let an upgrade from S to X pass a waiter.
            Server::Mariadb if version < [11, 4, 5] => 10,
            Server::Mariadb if ([11, 5, 0]..[11, 7, 2]).contains(&version) => 10,
            Server::Mariadb => 11,
        };
        let mut series = Profile::all().filter(|profile| {
            profile.server == server && u32::from(profile.release.major) == major
        });
        let profile = if version < [8, 1, 0] { series.next() } else { series.next_back() };
        let profile = profile.expect("each of these series is modelled");
        // MDEV-35124 turned it on.
        let snapshot_isolation = server == Server::Mariadb && version >= [11, 6, 2];
        profile.with_settings(Settings { snapshot_isolation, ..profile.settings })
    }

    /// What to know before trusting [`Profile::nearest`]. `None` if this very version is modelled.
    pub fn caveat(server: Server, version: Version) -> Option<String> {
        let (nearest, [major, minor, _]) = (Profile::nearest(server, version), version);
        if server == Server::Mysql && version < [8, 0, 29] {
            return Some(format!(
                "before 8.0.29 an upgrade from a shared lock passes no waiter, so MySQL has deadlocks that the model of {nearest} lacks"
            ));
        }
        let is_own = u32::from(nearest.release.major) == major
            && nearest.release.minor.is_none_or(|own| u32::from(own) == minor);
        let series =
            if server.is_postgres() { major.to_string() } else { format!("{major}.{minor}") };
        let product = server.product();
        (!is_own)
            .then(|| format!("{product} {series} is not modelled, and {nearest} stands in for it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_gets_the_release_that_shares_its_rules() {
        for (server, version, name, snapshot_isolation, has_caveat) in [
            (Server::Postgres, [13, 4, 0], "postgres-14", false, true),
            (Server::Postgres, [16, 14, 0], "postgres-16", false, false),
            (Server::Mysql, [8, 0, 28], "mysql-8.0", false, true),
            (Server::Mysql, [8, 0, 36], "mysql-8.0", false, false),
            (Server::Mysql, [9, 5, 0], "mysql-8.4", false, true),
            (Server::Mariadb, [10, 6, 21], "mariadb-10.11", false, true),
            (Server::Mariadb, [11, 4, 7], "mariadb-11.8", false, true),
            (Server::Mariadb, [12, 0, 2], "mariadb-11.8", true, true),
        ] {
            let nearest = Profile::nearest(server, version);
            assert_eq!(nearest.name(), name);
            assert_eq!(nearest.settings().snapshot_isolation, snapshot_isolation, "{version:?}");
            assert_eq!(Profile::caveat(server, version).is_some(), has_caveat, "{version:?}");
        }
    }
}

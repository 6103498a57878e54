//! Which model a real server is held to.

use std::collections::BTreeMap;

use simdb_models::profile::{Profile, Server, Version};

/// A real server's variables that change results, by name, with the values that it gave.
pub type Variables = BTreeMap<String, String>;

/// The modelled release and settings that are closest to a real server's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    /// What to run a scenario on.
    pub profile: Profile,
    /// A sentence for each way in which the server is not that.
    pub caveats: Vec<String>,
}

impl Model {
    /// `name` is such as `MariaDB 10.11.18`. One without a version stands for the newest release.
    pub fn of(engine: Server, name: &str, variables: &Variables) -> Model {
        let version = version_in(name);
        let mut profile = version.map_or(Profile::newest(engine), |v| Profile::nearest(engine, v));
        let mut caveats = Vec::from_iter(version.and_then(|v| Profile::caveat(engine, v)));
        for (name, value) in variables {
            match profile.with_variable(name, value) {
                Ok(changed) => profile = changed,
                Err(why) => caveats.push(format!("the server may differ from the model: {why}")),
            }
        }
        Model { profile, caveats }
    }
}

/// The numbers in a server's name, such as `MySQL 8.0.36-0ubuntu0.22.04.1` or `PostgreSQL 19beta1`.
pub fn version_in(name: &str) -> Option<Version> {
    let (_, rest) = name.split_once(' ')?;
    let digits = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let mut numbers =
        digits.split('.').map_while(|number| number.parse::<u16>().ok()).map(u32::from);
    Some([numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_ends_where_the_packagers_words_begin() {
        assert_eq!(version_in("MySQL 8.0.36-0ubuntu0.22.04.1"), Some([8, 0, 36]));
        assert_eq!(version_in("PostgreSQL 19beta1"), Some([19, 0, 0]));
        assert_eq!(version_in("Monastery's `mysql` driver"), None);
    }

    #[test]
    fn what_the_model_cannot_follow_is_named() {
        let variables = [("innodb_snapshot_isolation", "ON"), ("innodb_deadlock_detect", "OFF")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let Model { profile, caveats } = Model::of(Server::Mariadb, "MariaDB 10.6.21", &variables);
        assert_eq!(profile.name(), "mariadb-10.11");
        assert!(profile.settings().snapshot_isolation);
        assert!(caveats[0].contains("MariaDB 10.11 stands in"), "{caveats:?}");
        assert!(caveats[1].contains("`innodb_deadlock_detect` = 'OFF'"), "{caveats:?}");
    }
}

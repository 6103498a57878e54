//! One random scenario, as the text of a file.
//!
//! Each scenario uses only a few of the features that it may, since a fault usually needs several
//! statements of one kind to meet. See Groce et al., "Swarm Testing", ISSTA 2012.

use fastrand::Rng;
use simdb_models::profile::Server;

use super::grammar::{Feature, Grammar};

/// The text of a scenario file with two or three clients, their steps shuffled together.
pub fn scenario(server: Server, allowed: &[Feature], rng: &mut Rng) -> String {
    let features = choose_features(allowed, rng);
    let clients = rng.u32(2..=3);
    scenario_with(server, &features, clients, rng)
}

/// The same with just these features, and so many clients.
pub fn scenario_with(server: Server, features: &[Feature], clients: u32, rng: &mut Rng) -> String {
    let mut grammar = Grammar::new(features, server, rng);
    let mut lines = grammar.every("tables");
    lines.extend(grammar.every("fill"));
    lines.push("---".to_owned());
    let mut pending: Vec<_> = (0..clients).map(|_| grammar.one("client").into_iter()).collect();
    while let left @ 1.. = pending.iter().map(ExactSizeIterator::len).sum::<usize>() {
        // A client is as likely to go next as it has steps left, so every order is equally likely.
        let turns = pending
            .iter()
            .enumerate()
            .flat_map(|(client, steps)| std::iter::repeat_n(client, steps.len()));
        let client = turns.collect::<Vec<_>>()[rng.u32(..left as u32) as usize];
        lines.extend(pending[client].next().map(|step| match step.split_once(" -- ") {
            Some((sql, directives)) => format!("t{}: {sql}; -- {directives}", client + 1),
            None => format!("t{}: {step};", client + 1),
        }));
    }
    lines.join("\n") + "\n"
}

/// The first feature, and one to three draws from those allowed, in their fixed order.
fn choose_features(allowed: &[Feature], rng: &mut Rng) -> Vec<Feature> {
    let draws = rng.u32(1..=3);
    let mut drawn = vec![Feature::ALL[0]];
    drawn.extend(
        (0..draws).filter_map(|_| allowed.get(rng.u32(..allowed.len().max(1) as u32) as usize)),
    );
    Feature::ALL.iter().copied().filter(|feature| drawn.contains(feature)).collect()
}

#[cfg(test)]
mod tests {
    use simdb_models::profile::Profile;
    use simdb_models::sql::Statement;
    use simdb_scenarios::file;

    use super::*;

    /// A scenario that the model refuses, or that every server rejects, tests nothing.
    #[test]
    fn every_scenario_binds_and_no_statement_is_rejected_unrun() {
        for server in Server::ALL {
            for seed in 0..100 {
                let text = scenario(server, Feature::ALL, &mut Rng::with_seed(seed));
                let program = file::parse("fuzz", &text, server)
                    .and_then(|scripts| simdb_sql::bind(&scripts[0], Profile::newest(server)))
                    .unwrap_or_else(|error| panic!("{server}: {error}\n{text}"));
                for bound in program.statements {
                    assert!(
                        !matches!(bound.statement, Statement::Rejected(_)),
                        "{server}: {bound:?}\n{text}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_seed_fixes_the_scenario() {
        let text = |seed| scenario(Server::Mysql, Feature::ALL, &mut Rng::with_seed(seed));
        assert_eq!(text(1), text(1));
        assert_ne!(text(1), text(2));
    }

    #[test]
    fn only_the_allowed_features_appear() {
        let upserts = [Feature::parse("upserts").unwrap()];
        let texts =
            (0..20).map(|seed| scenario(Server::Postgres, &upserts, &mut Rng::with_seed(seed)));
        let all: String = texts.collect();
        assert!(all.contains("ON CONFLICT") && !all.contains("SAVEPOINT"));
    }
}

//! The servers that one script may meet, as far as the script can tell them apart.
//!
//! A locale and a set of plans hold for a whole run. So each combination of them is a space of its own,
//! with reductions that are worked out for just those plans. A script that behaves alike under all
//! of them has one space.

use std::sync::Arc;

use simdb_engines::Engine;
use simdb_models::condition::{Need, Pins, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Locale, Settings};
use simdb_models::program::Program;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::target::Target;

use super::Options;
use super::space::Space;
use crate::schedule::Simulation;

/// One space for each of those servers, the least demanding first.
pub(super) fn spaces(
    script: &Script,
    target: Target,
    options: &Options,
) -> Result<Vec<Space>, Diagnostic> {
    let pins = options.pins_for(&script.header);
    let mut spaces = Vec::new();
    for (program, locale) in programs(script, target, &pins)? {
        let simulate = |mut engine: Engine| {
            if options.reduce {
                engine.reduce_states();
            }
            let needs = locale.iter().chain(engine.needs()).cloned().collect();
            Simulation::on(engine, options.edges, needs)
        };
        let fresh = simulate(Engine::new(Arc::new(program), target.level)?)?;
        let kinds = pins.plans.as_deref().unwrap_or(&Statistics::ALL);
        for planning in fresh.engine().plannings(&fresh.start().db, kinds) {
            let simulation = planning.map_or_else(|| Ok(fresh.clone()), simulate)?;
            spaces.push(Space::new(simulation, options));
        }
    }
    sort::by_key(&mut spaces, |space| space.simulation.needs().len());
    Ok(spaces)
}

/// The script bound for each locale that makes a difference to it, and what that needs.
fn programs(
    script: &Script,
    target: Target,
    pins: &Pins,
) -> Result<Vec<(Program, Option<Need>)>, Diagnostic> {
    let bind = |locale: Option<Locale>| {
        let settings = target.profile.settings();
        let locale = settings.locale.or(locale).filter(|_| target.server().is_postgres());
        simdb_sql::bind(script, target.profile.with_settings(Settings { locale, ..settings }))
    };
    let first = bind(pins.locale)?;
    if !first.depends_on_locale {
        return Ok(vec![(first, None)]);
    }
    let need = Need::Locale { locale: Locale::English.name().to_owned() };
    Ok(vec![(first, None), (bind(Some(Locale::English))?, Some(need))])
}

//! The servers that one script may meet, as far as the script can tell them apart.
//!
//! A locale, a set of plans and an order of uuids hold for a whole run. So each combination of them is a space of its own,
//! with reductions that are worked out for just those plans. A script that behaves alike under all
//! of them has one space.

use std::sync::Arc;

use itertools::Itertools;
use simdb_engines::Engine;
use simdb_models::condition::{Need, Pins, Statistics};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::{Locale, Settings};
use simdb_models::program::Program;
use simdb_models::script::Script;
use simdb_models::sort;
use simdb_models::target::Target;

use super::space::Space;
use super::{Options, TableAccess, paths};
use crate::schedule::{self, Simulation};
use crate::surroundings::{ClockAndUuidChoices, ClockAndUuids, Overdrawn, Time};

/// The servers of one script, the least demanding first.
pub(super) struct Variants {
    each: Vec<Variant>,
    /// False if there were too many to list.
    pub are_all: bool,
}

struct Variant {
    engine: Arc<Engine>,
    outside: ClockAndUuids,
    needs: Vec<Need>,
    /// Its setup, if that has been run already.
    simulation: Option<Arc<Simulation>>,
}

impl Variants {
    pub fn of(
        script: &Script,
        target: Target,
        options: &Options,
        overdrawn: &Overdrawn,
    ) -> Result<Variants, Diagnostic> {
        let pins = options.pins_for(&script.header);
        // An idle server's locale is only a default, which the file's own replaces.
        let asked = options
            .pins
            .or(&script.header.pins)
            .locale
            .filter(|_| options.pins != Pins::idle_server());
        let mut variants = Variants { each: Vec::new(), are_all: true };
        for (program, locale) in programs(script, target, (&pins, asked))? {
            let reduced = |mut engine: Engine| {
                if options.reduce {
                    engine.reduce_states();
                }
                Arc::new(engine)
            };
            let fresh = reduced(Engine::new(Arc::new(program), target.level)?);
            let mut outsides = ClockAndUuidChoices::for_search(
                &fresh,
                &pins.clock.map_or(Time::Moving, Time::MovingFrom),
                pins.lease.unwrap_or(Pins::DEFAULT_LEASE),
                Some(overdrawn).filter(|_| pins.uuids != Some(false)),
            )?;
            if pins.uuids == Some(false) {
                outsides.each.retain(|outside| !outside.needs.contains(&Need::UuidOrder));
            } else {
                variants.are_all &= outsides.are_all;
            }
            let first = Simulation::on(
                (fresh.clone(), outsides.each[0].clone()),
                options.edges,
                Vec::from_iter(locale.clone()),
            )?;
            let kinds = pins.plans.as_deref().unwrap_or(&Statistics::ALL);
            for planning in fresh.plannings(&first.start().db, kinds) {
                let mut simulation = planning.is_none().then(|| first.clone());
                let engine = planning.map_or_else(|| fresh.clone(), reduced);
                for outside in &outsides.each {
                    let needs = locale
                        .iter()
                        .chain(engine.needs())
                        .chain(&outside.needs)
                        .cloned()
                        .collect();
                    let (engine, outside) = (engine.clone(), outside.clone());
                    variants.each.push(Variant {
                        engine,
                        outside,
                        needs,
                        simulation: simulation.take(),
                    });
                }
            }
        }
        sort::by_key(&mut variants.each, |variant| variant.needs.len());
        Ok(variants)
    }

    pub fn count(&self) -> usize {
        self.each.len()
    }

    /// The ways in which the steps read their tables, on any of them.
    pub fn accesses(&self) -> Vec<TableAccess> {
        let engines =
            self.each.iter().map(|variant| &variant.engine).unique_by(|engine| Arc::as_ptr(engine));
        let paths = engines.flat_map(|engine| engine.assumed_paths()).collect_vec();
        self.each
            .first()
            .map_or(Vec::new(), |first| paths::accesses(first.engine.program(), &paths))
    }

    /// The space of each, made when it is asked for.
    pub fn spaces(self, options: &Options) -> impl Iterator<Item = Result<Space, Diagnostic>> {
        self.each.into_iter().map(|Variant { engine, outside, needs, simulation }| {
            let set_up = || Simulation::on((engine, outside), options.edges, needs);
            Ok(Space::new(simulation.map_or_else(set_up, Ok)?, options))
        })
    }
}

/// The script bound for each locale that makes a difference to it, and what that needs.
fn programs(
    script: &Script,
    target: Target,
    (pins, asked): (&Pins, Option<Locale>),
) -> Result<Vec<(Program, Option<Need>)>, Diagnostic> {
    let bind = |locale: Option<Locale>| {
        let settings = target.profile.settings();
        let locale = settings.locale.or(locale).filter(|_| target.server().is_postgres());
        let profile = target.profile.with_settings(Settings { locale, ..settings });
        schedule::bind(script, Target { profile, ..target })
    };
    let first = bind(pins.locale)?;
    if let (Some(pinned), Some(own)) = (asked, first.profile.settings().locale)
        && pinned != own
    {
        let message = format!(
            "the locale is pinned to {}, but the database's is {}",
            pinned.name(),
            own.name()
        );
        return Err(Diagnostic::new(message).with_help("leave out the pin"));
    }
    if !first.depends_on_locale {
        return Ok(vec![(first, None)]);
    }
    let need = Need::Locale { locale: Locale::English.name().to_owned() };
    Ok(vec![(first, None), (bind(Some(Locale::English))?, Some(need))])
}

//! The statements that routines put together as text, and run with EXECUTE.
//!
//! Every statement is bound and planned before a search, but such a text exists only once the routine
//! runs. So a run that meets one notes it here and stops, and the scenario is bound again with it.
//!
//! DDL that a routine runs for the setup, as `SELECT create_queue('mail')` may, is learned in the same way.
//! The next binding applies it just before that statement, and the routine passes over it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::diagnostic::Span;

/// The texts that each EXECUTE has been seen to run. Copies share them.
#[derive(Clone, Debug, Default)]
pub struct DynamicSql(Arc<Mutex<Sightings>>);

#[derive(Debug, Default)]
struct Sightings {
    /// With the place of the EXECUTE's expression.
    texts: BTreeSet<(Place, Arc<str>)>,
    /// By the statement of the setup, and by how much DDL that has run before.
    definitions: BTreeMap<(Place, u32), (Span, Arc<str>)>,
}

/// A file, and an offset in it.
type Place = (String, usize);

fn place_of(span: &Span) -> Place {
    (span.file.name.clone(), span.range.start)
}

impl DynamicSql {
    /// Notes that the expression at this place has given this text.
    pub fn note(&self, place: &Span, text: &str) {
        self.sightings().texts.insert((place_of(place), text.into()));
    }

    /// What the expression at this place has given.
    pub fn texts_at(&self, place: &Span) -> Vec<Arc<str>> {
        let (sightings, place) = (self.sightings(), place_of(place));
        let here = sightings.texts.iter().filter(|(known, _)| *known == place);
        here.map(|(_, text)| text.clone()).collect()
    }

    /// Notes that a `statement` of the setup has got to this DDL after so many `earlier` ones. Says whether that
    /// was known.
    pub fn note_ddl(&self, (statement, earlier): (&Span, u32), place: &Span, text: &str) -> bool {
        let (mut sightings, key) = (self.sightings(), (place_of(statement), earlier));
        let before = sightings.definitions.insert(key, (place.clone(), text.into()));
        before.is_some_and(|(_, known)| *known == *text)
    }

    /// The DDL that a statement of the setup runs, in order, each with the place that builds it.
    pub fn ddl_of(&self, statement: &Span) -> Vec<(Span, Arc<str>)> {
        let (sightings, place) = (self.sightings(), place_of(statement));
        let own = sightings.definitions.range((place.clone(), 0)..=(place, u32::MAX));
        own.map(|(_, ddl)| ddl.clone()).collect()
    }

    /// How many texts have been noted, at all places.
    pub fn count(&self) -> usize {
        let sightings = self.sightings();
        sightings.texts.len() + sightings.definitions.len()
    }

    fn sightings(&self) -> MutexGuard<'_, Sightings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

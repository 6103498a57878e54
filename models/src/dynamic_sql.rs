//! The statements that routines put together as text, and run with EXECUTE.
//!
//! Every statement is bound and planned before a search, but such a text exists only once the routine
//! runs. So a run that meets one notes it here and stops, and the scenario is bound again with it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::diagnostic::Span;

/// The texts that each EXECUTE has been seen to run. Copies share them.
#[derive(Clone, Debug, Default)]
pub struct DynamicSql(Arc<Mutex<BTreeSet<Sighting>>>);

/// The file and the offset of an EXECUTE's expression, and a text that it gave.
type Sighting = (String, usize, Arc<str>);

impl DynamicSql {
    /// Notes that the expression at this place has given this text.
    pub fn note(&self, place: &Span, text: &str) {
        self.sightings().insert((place.file.name.clone(), place.range.start, text.into()));
    }

    /// What the expression at this place has given.
    pub fn texts_at(&self, place: &Span) -> Vec<Arc<str>> {
        let sightings = self.sightings();
        let here = sightings
            .iter()
            .filter(|(file, offset, _)| (file, *offset) == (&place.file.name, place.range.start));
        here.map(|(.., text)| text.clone()).collect()
    }

    /// How many texts have been noted, at all places.
    pub fn count(&self) -> usize {
        self.sightings().len()
    }

    fn sightings(&self) -> MutexGuard<'_, BTreeSet<Sighting>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

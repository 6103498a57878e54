//! The scratch schemas of runs that had no chance to remove them.

use std::fmt;

use super::{Workspace, name};
use crate::{Error, Options};

/// A schema with a name like those of simdb's, and what [`clean`] did with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    /// Its name.
    pub schema: String,
    /// What became of it.
    pub fate: Fate,
}

/// What [`clean`] does with a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Its run is dead. Only a dry run leaves it at that.
    Abandoned,
    /// Its run is dead, and it is gone.
    Removed,
    /// Its run is alive.
    InUse,
    /// Nothing shows that it is simdb's, and made on this server. This statement would remove it.
    Foreign(String),
    /// It cannot be removed, or not without harm, for this reason.
    Kept(String),
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.schema)?;
        match &self.fate {
            Fate::Abandoned => write!(f, "would be removed"),
            Fate::Removed => write!(f, "removed"),
            Fate::InUse => write!(f, "left alone, since its run is alive"),
            Fate::Foreign(drop) => write!(
                f,
                "left alone, since nothing shows that simdb made it here; if you know that it did, run {drop}"
            ),
            Fate::Kept(why) => write!(f, "not removed, since {why}"),
        }
    }
}

/// Removes the scratch schemas of dead runs. With `dry_run` it only looks.
pub fn clean(url: &str, options: &Options, dry_run: bool) -> Result<Vec<Leftover>, Error> {
    let workspace = Workspace::enter(url, options)?;
    let mut leftovers = workspace.survey()?;
    for Leftover { schema, fate } in leftovers.iter_mut().filter(|it| it.fate == Fate::Abandoned) {
        options.check_interrupt()?;
        if let Some(objection) = workspace.host.objection_to_dropping(&workspace.keeper, schema)? {
            *fate = Fate::Kept(objection);
        } else if !dry_run {
            // The server has not noticed the death of a client whose statement still runs.
            workspace.evict(schema)?;
            workspace.run_bulk(&workspace.host.drop_schema(schema))?;
            *fate = Fate::Removed;
        }
    }
    Ok(leftovers)
}

impl Workspace {
    /// A run claims its schema before it creates it, so one that is listed first and found unclaimed
    /// afterwards has lost its run.
    fn survey(&self) -> Result<Vec<Leftover>, Error> {
        let mut schemas = self.keeper.optional_column(self.host.list_schemas())?;
        schemas.retain(|schema| name::number(schema).is_some());
        schemas.sort();
        let judge = |schema: String| {
            let fate = if !name::is_sealed(&schema, self.host.seal()) {
                Fate::Foreign(self.host.drop_schema(&schema))
            } else if self.host.is_claimed(&self.keeper, &schema)? {
                Fate::InUse
            } else {
                Fate::Abandoned
            };
            Ok(Leftover { schema, fate })
        };
        schemas.into_iter().map(judge).collect()
    }

    pub(super) fn note_on_leftovers(&self) -> Result<Option<String>, Error> {
        let dead = self.survey()?.into_iter().filter(|it| it.fate == Fate::Abandoned);
        let dead: Vec<_> = dead.map(|it| it.schema).collect();
        Ok(dead.first().map(|first| {
            let more =
                if dead.len() > 1 { format!(" and {} more", dead.len() - 1) } else { "".into() };
            format!(
                "a run that was killed has left {first}{more}; `simdb clean` removes what is left"
            )
        }))
    }
}

//! Functions and types in `pg_temp`, which a PostgreSQL client makes for itself when it connects.
//!
//! No other session sees them or waits for them. So if all clients that use any make the same ones, and do that
//! first, one copy can serve them all. It is made at the end of the setup, and those steps do nothing.

use simdb_models::boundaries::Boundaries;
use simdb_models::profile::Profile;
use simdb_models::script::{Client, Script, Sql};

use crate::syntax::{Cursor, Grammar, Text, tokenize};

const SCHEMA: &str = "pg_temp";

#[derive(Default)]
pub struct Temporary<'a> {
    /// Those of one client, in order.
    pub definitions: Vec<&'a Sql>,
    /// The positions of every client's.
    pub steps: Vec<usize>,
}

/// What a step has to do with the session's temporary objects.
enum Use {
    Defines,
    Names,
    /// It is other DDL on them, or drops them all.
    Changes,
}

impl<'a> Temporary<'a> {
    /// None at all, unless one copy can serve. The steps are then DDL like any other.
    pub fn of(script: &'a Script, profile: Profile) -> Temporary<'a> {
        let clients = script.clients.iter().filter(|_| profile.server().is_postgres());
        let each = clients.map(|client| Temporary::of_client(script, client, profile));
        let Some(each) = each.collect::<Option<Vec<_>>>() else { return Temporary::default() };
        let mut users = each.into_iter().flatten();
        let mut all = users.next().unwrap_or_default();
        for other in users {
            let texts =
                |own: &Temporary| Vec::from_iter(own.definitions.iter().map(|sql| sql.one_line()));
            if texts(&other) != texts(&all) {
                return Temporary::default();
            }
            all.steps.extend(other.steps);
        }
        all
    }

    /// `Some(None)` if the client uses none, and `None` if it may lack one at some step.
    fn of_client(script: &'a Script, client: &Client, profile: Profile) -> Option<Option<Self>> {
        let (mut own, mut is_used) = (Temporary::default(), false);
        let mut boundaries = Boundaries::default();
        for id in &client.steps {
            let step = script.step(*id);
            match use_by(&step.sql, profile) {
                Some(Use::Defines)
                    if is_used || boundaries.is_open() || step.condition.is_some() =>
                {
                    return None;
                }
                Some(Use::Defines) => {
                    own.definitions.push(&step.sql);
                    own.steps.push(id.index());
                }
                Some(Use::Changes) if !own.steps.is_empty() => return None,
                Some(Use::Names) => is_used = true,
                Some(Use::Changes) | None => {}
            }
            boundaries.pass(step);
        }
        Some((is_used || !own.steps.is_empty()).then_some(own))
    }
}

fn use_by(sql: &Sql, profile: Profile) -> Option<Use> {
    let words = sql.text.to_lowercase();
    if !words.contains(SCHEMA) {
        return words.trim_start().starts_with("discard").then_some(Use::Changes);
    }
    let tokens = tokenize(sql, profile).unwrap_or_default();
    let mut cursor =
        Cursor { text: Text::new(sql, profile), tokens: &tokens, grammar: Grammar::Ddl };
    let Some(verb) = cursor.eat_any(&["create or replace", "create", "alter", "drop"]) else {
        return Some(Use::Names);
    };
    let defines = verb.starts_with("create")
        && cursor.eat_any(&["function", "procedure", "type"]).is_some()
        && cursor.eat(SCHEMA);
    Some(if defines { Use::Defines } else { Use::Changes })
}

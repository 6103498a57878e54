//! Extensions that the user's PostgreSQL database has already.
//!
//! A database holds an extension once, in one schema, and that schema must stay off the search path:
//! it has the user's tables too. So the scratch schema gets a stand-in for each member that a scenario
//! can name: a domain for a type, and for a function or an operator one that calls it. The planner
//! inlines those, so indexes are used as they would be.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Error;
use crate::guard::EXTENSIONS;
use crate::wire::Session;

/// Gives each member's extension, its name, whether only the extension has that name, and its stand-in.
/// An operator class has none, and gives its schema.
const MEMBERS: &str = r#"
WITH member AS (
  SELECT extname, extnamespace::regnamespace::text AS home, classid, objid
  FROM pg_extension JOIN pg_depend ON refobjid = pg_extension.oid AND deptype = 'e'
  WHERE extname = ANY (string_to_array('EXTENSIONS', ' '))
    AND extnamespace::regnamespace::text !~ '^(pg_catalog|simdb_[0-9a-f]{16})$'),
routine AS (
  SELECT extname, home, pg_proc.*, NOT EXISTS (
    SELECT FROM pg_proc own WHERE own.proname = pg_proc.proname
      AND own.pronamespace = 'pg_catalog'::regnamespace) AS is_own
  FROM member JOIN pg_proc ON classid = 'pg_proc'::regclass AND objid = pg_proc.oid
  WHERE NOT (prorettype || proargtypes::oid[]) && '{internal,cstring,void}'::regtype[]::oid[]
    AND NOT 'record'::regtype = ANY (proargtypes))
SELECT extname, typname::text, true, format('CREATE DOMAIN %I AS %s.%1$I', typname, home), NULL
  FROM member JOIN pg_type ON classid = 'pg_type'::regclass AND objid = pg_type.oid
  WHERE typcategory <> 'A' AND typtype = 'b'
UNION ALL
SELECT extname, proname, is_own, format('CREATE FUNCTION %I(%s) RETURNS %s LANGUAGE sql %s AS %L',
    proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
    CASE provolatile WHEN 'i' THEN 'IMMUTABLE' WHEN 's' THEN 'STABLE' ELSE 'VOLATILE' END,
    format('SELECT %s %s.%I(%s)', CASE WHEN prorettype = 'record'::regtype THEN '* FROM' END, home, proname,
      (SELECT string_agg('$' || n, ', ') FROM generate_series(1, pronargs) n))), NULL
  FROM routine WHERE prokind = 'f'
UNION ALL
SELECT extname, proname, false, format('CREATE AGGREGATE %I(%s) (SFUNC = %s, STYPE = %s)',
    proname, pg_get_function_arguments(oid), aggtransfn, aggtranstype::regtype), NULL
  FROM routine JOIN pg_aggregate ON aggfnoid = oid
UNION ALL
SELECT extname, oprname, false, format('CREATE FUNCTION simdb_%s(%s) RETURNS %s LANGUAGE sql %s AS %L; '
    'CREATE OPERATOR %s (FUNCTION = simdb_%1$s, %7$s RIGHTARG = %8$s)',
    pg_operator.oid, oidvectortypes(proargtypes), oprresult::regtype,
    CASE provolatile WHEN 'i' THEN 'IMMUTABLE' ELSE 'STABLE' END,
    format(CASE oprleft WHEN 0 THEN 'SELECT OPERATOR(%s.%s) $1' ELSE 'SELECT $1 OPERATOR(%s.%s) $2' END, home, oprname),
    oprname, 'LEFTARG = ' || nullif(oprleft, 0)::regtype || ',', oprright::regtype), NULL
  FROM pg_operator JOIN routine ON oprcode = routine.oid
UNION ALL
SELECT extname, opcname, false, NULL, home
  FROM member JOIN pg_opclass ON classid = 'pg_opclass'::regclass AND objid = pg_opclass.oid
  WHERE opcname NOT IN (SELECT opcname FROM pg_opclass WHERE opcnamespace = 'pg_catalog'::regnamespace)"#;

#[derive(Default)]
pub struct Extensions {
    members: Vec<Member>,
    /// The schema of each operator class, in quotes where it needs them.
    pub operator_classes: HashMap<String, String>,
}

struct Member {
    extension: String,
    name: String,
    /// No built-in has this name, so a scenario that has it uses the extension.
    is_telling: bool,
    stand_in: String,
}

impl Extensions {
    pub fn read(monitor: &Session) -> Result<Extensions, Error> {
        let mut all = Extensions::default();
        for row in monitor.query(&MEMBERS.replace("EXTENSIONS", EXTENSIONS))? {
            match <[_; 5]>::try_from(row) {
                Ok([Some(extension), Some(name), Some(telling), Some(stand_in), _]) => all
                    .members
                    .push(Member { extension, name, is_telling: telling == "t", stand_in }),
                Ok([_, Some(name), .., Some(schema)]) => {
                    _ = all.operator_classes.insert(name, schema)
                }
                _ => {}
            }
        }
        Ok(all)
    }

    /// Those that a scenario with these words may create, and that the database lacks.
    pub fn to_create(&self, words: &BTreeSet<String>) -> Vec<&'static str> {
        let is_named =
            |name: &&str| name.split('-').chain(["extension"]).all(|it| words.contains(it));
        let is_lacking = |name: &&str| self.members.iter().all(|member| member.extension != *name);
        EXTENSIONS.split(' ').filter(is_named).filter(is_lacking).collect()
    }

    /// The stand-ins for a scenario that has these words, and defines these routines itself. A dump of
    /// one schema uses an extension without creating it.
    pub fn stand_ins(&self, words: &BTreeSet<String>, routines: &HashSet<String>) -> Vec<String> {
        let members = self.members.iter().filter(|member| !routines.contains(&member.name));
        let is_used = |member: &&Member| {
            words.contains(&member.extension) || member.is_telling && words.contains(&member.name)
        };
        let used: HashSet<_> = members.clone().filter(is_used).map(|it| &it.extension).collect();
        members.filter(|it| used.contains(&it.extension)).map(|it| it.stand_in.clone()).collect()
    }
}

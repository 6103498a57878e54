//! The trigger functions that PostgreSQL and its own extensions have in C, said in PL/pgSQL.

use crate::catalog::TriggerDefinition;

/// The body of the function of this name, if it is one of those and the trigger's arguments suit it.
pub fn body(function: &str, trigger: &TriggerDefinition) -> Option<String> {
    let field = |name: &String| format!("NEW.\"{}\"", name.replace('"', "\"\""));
    let statement = match (function.rsplit('.').next()?, &trigger.arguments[..]) {
        ("tsvector_update_trigger", [vector, configuration, sources @ ..])
            if !sources.is_empty() =>
        {
            let sources = sources.iter().map(field).collect::<Vec<_>>().join(", ");
            let configuration = configuration.replace('\'', "''");
            format!(
                "{} := to_tsvector('{configuration}', concat_ws(' ', {sources}))",
                field(vector)
            )
        }
        ("moddatetime", [column]) => format!("{} := now()", field(column)),
        ("suppress_redundant_updates_trigger", []) => {
            "IF NEW::text = OLD::text THEN RETURN NULL; END IF".to_owned()
        }
        _ => return None,
    };
    Some(format!("BEGIN {statement}; RETURN NEW; END"))
}

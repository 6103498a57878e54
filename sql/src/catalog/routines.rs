//! Functions, procedures and triggers as they are declared. Their bodies are still text: only those
//! that a scenario can reach are ever bound.

use std::cell::RefCell;
use std::sync::Arc;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::RoutineId;
use simdb_models::schema::{Deferral, Timing, TriggerEvent};
use simdb_models::script::Sql;
use simdb_models::sql::Volatility;
use simdb_models::value::Type;

use super::{Catalog, TypeName};
use crate::syntax::{Cursor, Kept, Parsed};

/// All that the DDL so far has declared.
#[derive(Clone, Default)]
pub struct Routines {
    pub definitions: Vec<Arc<RoutineDefinition>>,
    /// Those of one table are in the order in which they fire.
    pub triggers: Vec<TriggerDefinition>,
}

#[derive(Clone)]
pub struct RoutineDefinition {
    pub name: String,
    pub is_procedure: bool,
    pub parameters: Vec<Parameter>,
    /// The type after RETURNS or SETOF, if there is one.
    pub returns: Option<Kept>,
    pub returns_set: bool,
    pub volatility: Volatility,
    pub is_strict: bool,
    pub body: Body,
    /// If it replaces another, how many of the setup's statements on rows had run by then.
    pub replaced_after: usize,
}

#[derive(Clone)]
pub struct Parameter {
    /// Empty if it has none, and goes by its number.
    pub name: String,
    pub is_input: bool,
    pub is_output: bool,
    pub ty: Kept,
    pub default: Option<Kept>,
}

#[derive(Clone)]
pub enum Body {
    Plpgsql(Sql),
    /// PostgreSQL's LANGUAGE sql: statements with a `;` between them.
    Sql(Kept),
    /// One statement of MySQL's or MariaDB's language, which is usually BEGIN … END.
    Stored(Kept),
    Unmodelled(Diagnostic),
}

#[derive(Clone)]
pub struct TriggerDefinition {
    pub name: String,
    /// The table or the view.
    pub table: String,
    pub events: Vec<TriggerEvent>,
    pub timing: Timing,
    pub for_each_row: bool,
    /// Those of UPDATE OF.
    pub columns: Vec<String>,
    pub condition: Option<Kept>,
    /// On PostgreSQL, the name of its function. Otherwise it has a `body`.
    pub function: Kept,
    pub arguments: Vec<String>,
    pub body: Option<Kept>,
    pub deferral: Deferral,
    /// The names of the new and the old transition table.
    pub transition_tables: [Option<String>; 2],
    pub is_enabled: bool,
    /// How many of the setup's statements on rows had run when it was created or last enabled.
    pub created_after: usize,
}

/// A routine together with all that its body is bound for. Each is given a [`RoutineId`].
#[derive(Clone)]
pub enum Instance {
    /// With the type of each parameter and of one result, which a polymorphic routine has from its call.
    Call { definition: Arc<RoutineDefinition>, parameters: Vec<Type>, returns: Type },
    /// The routine, or else the WHEN, of the trigger at this position, for rows of this type.
    Trigger { position: usize, event: TriggerEvent, row: Type, is_condition: bool },
    /// A step such as CALL or DO.
    Block,
}

/// The instances that statements have asked for, by [`RoutineId`].
#[derive(Default)]
pub struct Instances(RefCell<Vec<Instance>>);

impl RoutineDefinition {
    /// Whether a call gives a value for this parameter. A procedure's OUT parameters are passed too.
    pub fn takes(&self, parameter: &Parameter) -> bool {
        parameter.is_input || self.is_procedure
    }

    pub fn title(&self) -> String {
        format!("{} `{}`", if self.is_procedure { "procedure" } else { "function" }, self.name)
    }
}

impl Routines {
    pub fn named<'r>(
        &'r self,
        name: &'r str,
        is_procedure: bool,
    ) -> impl Iterator<Item = &'r Arc<RoutineDefinition>> {
        let all = self.definitions.iter();
        all.filter(move |known| known.name == name && known.is_procedure == is_procedure)
    }

    /// The triggers that this event on a table or a view sets off, with their positions.
    pub fn triggers_on<'r>(
        &'r self,
        table: &'r str,
        event: TriggerEvent,
    ) -> impl Iterator<Item = (usize, &'r TriggerDefinition)> {
        self.triggers.iter().enumerate().filter(move |(_, trigger)| {
            trigger.is_enabled && trigger.table == table && trigger.events.contains(&event)
        })
    }
}

impl Instances {
    pub fn id_of(&self, wanted: Instance) -> RoutineId {
        let mut all = self.0.borrow_mut();
        let position = all.iter().position(|known| known.is(&wanted)).unwrap_or_else(|| {
            all.push(wanted);
            all.len() - 1
        });
        RoutineId(position as u16)
    }

    pub fn get(&self, id: RoutineId) -> Instance {
        self.0.borrow()[id.index()].clone()
    }
}

impl Instance {
    fn is(&self, other: &Instance) -> bool {
        use Instance::{Call, Trigger};
        match (self, other) {
            (Call { definition, parameters, .. }, Call { definition: d, parameters: p, .. }) => {
                Arc::ptr_eq(definition, d) && parameters == p
            }
            (
                Trigger { position, event, row, is_condition },
                Trigger { position: p, event: e, row: r, is_condition: c },
            ) => (position, event, row, is_condition) == (p, e, r, c),
            _ => false,
        }
    }
}

impl Catalog {
    /// The type of a parameter, a result or a variable. It may also be that of a table's rows, or of a
    /// column, as in `accounts%ROWTYPE` and `accounts.balance%TYPE`.
    pub fn declared_type(&self, mut cursor: Cursor) -> Parsed<Type> {
        let (start, mut name) = (cursor, cursor.clone().until(&["%"]));
        let table = |name: &str| self.table(name).map(|id| self.schema.table(id));
        if cursor.contains(&["% type"]) {
            let mut parts = name.separated(".", Cursor::name)?;
            let column = parts.pop().unwrap_or_default();
            let owner = table(&crate::syntax::object_name(parts, cursor.server()));
            let found = owner.and_then(|table| {
                let mut shown = table.shown_columns().map(|id| table.column(id));
                shown.find(|known| known.name == column)
            });
            return found
                .map(|column| column.ty.clone())
                .ok_or_else(|| start.error("there is no such column"));
        }
        let written = TypeName::parse(&mut cursor)?;
        let is_array = start.contains(&["["]);
        match (table(&written.name), self.types.column_type(&written)) {
            (Some(table), Err(_) | Ok(Type::Unmodelled(_))) if is_array => {
                Ok(Type::Array(table.row_type().into()))
            }
            (Some(table), Err(_) | Ok(Type::Unmodelled(_))) => Ok(table.row_type()),
            (Some(table), _) if cursor.sees(&["% rowtype"]) => Ok(table.row_type()),
            _ if written.name == "void" => Ok(Type::Void),
            (_, ty) => ty,
        }
    }
}

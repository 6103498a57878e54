//! A running routine's variables, and the conversions that assigning to one makes.

use simdb_models::error::Failure;
use simdb_models::id::VariableId;
use simdb_models::profile::Server;
use simdb_models::routine::{Routine, Target, Targets};
use simdb_models::schema::Column;
use simdb_models::value::{Row, Type, Value};

use crate::scalar;

/// Is in a shape of a `record` while another of its shapes holds the value.
const DISPLACED: Value = Value::Void;

pub(super) struct Variables<'a> {
    server: Server,
    routine: &'a Routine,
    values: Vec<Value>,
}

impl<'a> Variables<'a> {
    pub fn new(server: Server, routine: &'a Routine, arguments: &[Value]) -> Variables<'a> {
        let mut values = arguments.to_vec();
        values.resize(routine.variables.len(), Value::Null);
        Variables { server, routine, values }
    }

    pub fn all(&self) -> &[Value] {
        &self.values
    }

    pub fn get(&self, variable: VariableId) -> &Value {
        &self.values[variable.index()]
    }

    /// For a value that already has the variable's type.
    pub fn set(&mut self, variable: VariableId, value: Value) {
        let declared = &self.routine.variables;
        if let Some(record) = declared[variable.index()].shape_of {
            let shapes = self.values.iter_mut().zip(declared);
            let shapes = shapes.filter(|(_, shape)| shape.shape_of == Some(record));
            shapes.for_each(|(other, _)| *other = DISPLACED);
        }
        self.values[variable.index()] = value;
    }

    /// Assigns a row whose columns have these types. A column that it lacks counts as NULL.
    pub fn assign_row(
        &mut self,
        targets: &Targets,
        row: &[Value],
        types: &[&Type],
    ) -> Result<(), Failure> {
        match targets {
            Targets::Each(targets) => {
                let mut columns = row.iter().zip(types);
                targets.iter().try_for_each(|&target| match columns.next() {
                    Some((value, ty)) => self.assign(target, value.clone(), ty),
                    None => self.assign(target, Value::Null, &Type::Unknown),
                })
            }
            Targets::Record(variable) => {
                let ty = &self.routine.variables[variable.index()].ty;
                let record = self.record(row, types, ty)?;
                self.set(*variable, record);
                Ok(())
            }
        }
    }

    pub fn assign(&mut self, target: Target, value: Value, from: &Type) -> Result<(), Failure> {
        let declared = &self.routine.variables[target.variable.index()];
        let Some(position) = target.field else {
            let value = self.converted(value, from, (&declared.name, &declared.ty))?;
            if value.is_null() && declared.not_null {
                let name = &declared.name;
                let message = format!(
                    "null value cannot be assigned to variable \"{name}\" declared NOT NULL"
                );
                return Err(Failure::sql("22004", message));
            }
            self.set(target.variable, value);
            return Ok(());
        };
        let fields = declared.ty.fields();
        let mut values = match self.get(target.variable) {
            Value::Record(values) => values.to_vec(),
            Value::Null => vec![Value::Null; fields.len()],
            _ => return Err(reshaped()),
        };
        let field = &fields[position];
        values[position] = self.converted(value, from, (&field.name, &field.ty))?;
        self.set(target.variable, Value::Record(values.into()));
        Ok(())
    }

    fn converted(
        &self,
        value: Value,
        from: &Type,
        (name, to): (&str, &Type),
    ) -> Result<Value, Failure> {
        match (&value, from, to) {
            (Value::Void, Type::Record(_), _) => Err(reshaped()),
            (Value::Void, _, Type::Void) => Ok(value),
            (Value::Record(values), _, Type::Record(_)) if from != to => {
                let types: Vec<&Type> = from.fields().iter().map(|field| &field.ty).collect();
                self.record(values, &types, to)
            }
            _ => scalar::store(self.server, value, from, &Column::new(name, to.clone()), 1),
        }
    }

    fn record(&self, row: &[Value], types: &[&Type], to: &Type) -> Result<Value, Failure> {
        let mut columns = row.iter().zip(types);
        let values = to.fields().iter().map(|field| match columns.next() {
            Some((value, ty)) => self.converted(value.clone(), ty, (&field.name, &field.ty)),
            None => Ok(Value::Null),
        });
        values.collect::<Result<Row, _>>().map(Value::Record)
    }
}

fn reshaped() -> Failure {
    Failure::unmodelled("a record whose shape depends on the way that was taken to it")
}

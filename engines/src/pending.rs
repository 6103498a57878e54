//! The scalar entry points, until `scalar` has them.
use simdb_models::{error::Failure, schema::Column, sql::*, target::Server, value::*};
#[derive(Clone, Copy)]
pub struct Rules {
    pub server: Server,
    pub writing: bool,
}
pub fn call(_: Rules, _: Function, _: &[Value], _: &Expr) -> Result<Value, Failure> {
    todo!()
}
pub fn cast(_: Rules, _: Value, _: &Type, _: &Type, _: CastKind) -> Result<Value, Failure> {
    todo!()
}
pub fn store(_: Server, _: Value, _: &Type, _: &Column, _: usize) -> Result<Value, Failure> {
    todo!()
}
pub fn aggregate(_: Rules, _: &Aggregate, _: &[Row]) -> Result<Value, Failure> {
    todo!()
}

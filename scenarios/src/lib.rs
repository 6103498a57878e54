//! From text to programs: [`file`] reads a scenario, [`ddl`] builds its schema and [`sql`] binds
//! its statements.

pub mod catalogue;
pub mod ddl;
pub mod edit;
pub mod file;
pub mod spec;
pub mod sql;

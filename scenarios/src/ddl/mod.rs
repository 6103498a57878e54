//! Builds the schema.

//! Runs a file of PostgreSQL's isolationtester.

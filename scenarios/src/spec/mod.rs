//! The files of PostgreSQL's isolationtester.

//! `explore` on a real server.

//! All of simdb's wording and drawing. It decides nothing, and does no I/O.
//!
//! ```text
//! the checker's results ──▶ sentences ──────────────────────────────▶ json
//!                              │
//!           a run ──▶ story ──▶ document ──▶ terminal, html, graph
//!                              suite ──▶ terminal, junit
//! ```
//! A *story* is one schedule put into words, step by step. A [`document`] is all that a command has
//! to show: a verdict, some stories and some tables. A [`suite`] is a list of cases that pass or
//! fail. Each is worded once, and can then be rendered in several ways.
//!
//! Users' SQL and data stay text in every rendering.

// The playground has no terminal and writes no HTML file, and so leaves some wording unused.
#![cfg_attr(target_family = "wasm", allow(dead_code, unused_imports))]

pub mod document;
pub mod graph;
#[cfg(not(target_family = "wasm"))]
pub mod html;
pub mod json;
pub mod junit;
pub mod races;
pub mod sentences;
mod story;
pub mod suite;
#[cfg(not(target_family = "wasm"))]
pub mod terminal;
mod words;

pub use story::Telling;
pub use words::{Line, printable};

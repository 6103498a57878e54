//! The checker, through the parser, the binder and the engines.

mod format;
mod history;
mod judging;
mod races;
mod search;

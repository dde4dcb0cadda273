//! A run from its start to its end.

mod attempt;
mod guard;
mod retry;

//! A run from its start to its end.

mod amend;
mod attempt;
mod retry;
mod watch;

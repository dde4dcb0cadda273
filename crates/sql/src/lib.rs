//! A query: its text, what its database would mean by it, and the evaluation of its expressions.
//!
//! `sqlparser` reads the text, and everything after that is ours. A general engine would bring its own rules for overflow,
//! rounding and collations, whereas a target has to equal the answer of the source database. So each function is bound for
//! one dialect and one set of types, and what cannot be matched is refused. The price is a library that grows by hand.
//!
//! An expression that fails on a row gives a **fault** for that row and goes on. `CASE`, `AND` and `OR` forget the faults of
//! what they did not need, so whole columns can be evaluated, and parts of an expression ahead of the rest.

mod address;
mod bind;
mod eval;
mod expr;
mod functions;
mod kernel;
mod lower;
mod no_database;
mod number;
mod search;
mod statement;
#[cfg(test)]
mod tests;
mod types;

pub use bind::{Relation, Tables};
pub use eval::Evaluated;
pub use expr::Expr;
pub use kernel::Faults;
pub use lower::{Derivation, Derived, Join, JoinKey, JoinKind, Query, Stage, UsedTable};
pub use no_database::NoDatabase;
pub use search::{Anchor, Direction, Drift, Search, Take, Window};
pub use statement::Statement;

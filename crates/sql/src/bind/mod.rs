//! Resolves a statement's names against its tables, and its operators and functions against their types.
//!
//! Subqueries are inlined on the way. What is left is a list of tables, their conditions, and the selected expressions.

mod binder;
mod expression;
mod operators;
mod precedence;
mod reduce;
mod reduction;
mod rows;
mod scope;
mod select;
mod subquery;

pub use binder::{Binder, BoundTable, Position, Relation, Tables};
pub use reduction::Reduction;

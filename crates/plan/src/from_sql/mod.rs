//! Resolves a table's query into the steps that `enrich` would have, and those that only a query has.

mod repair;
mod resolve;
mod steps;
mod summary;
mod tables;

pub use resolve::resolve;
pub use tables::Surroundings;

//! From a spec to a [`Plan`]: tables, each with its steps, checked against what its connectors are capable of.
//!
//! A plan needs no server, so `check --offline` ends here. Once a table's columns are known its steps are bound into
//! a [`Chain`]. Before and after that, one [`TableLineage`] answers every question about which column depends on what.

mod chain;
mod checks;
mod columns;
mod from_sql;
mod from_yaml;
mod ir;
mod lineage;
mod mirror;
mod pattern;
mod plan;
mod roster;
mod selection;

pub use chain::Chain;
pub use checks::{check_files_are_distinct, check_key, check_mode_allows_repair, check_target_keeps_inputs};
pub use columns::Columns;
pub use from_sql::{Surroundings, resolve};
pub use from_yaml::{grammar, parse};
pub use ir::{DeadLetterPlan, TablePlan, Transfer};
pub use lineage::{Operators, TableLineage};
pub use pattern::{Pattern, escape};
pub use plan::Plan;
pub use selection::{Needed, Selection, Trace};

#[cfg(test)]
mod tests;

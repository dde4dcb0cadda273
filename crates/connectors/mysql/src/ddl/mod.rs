//! Just enough of the syntax to follow a table's columns through the statements in the log.
//!
//! A general SQL parser would refuse valid statements for clauses that do not matter here. This one reads what
//! it needs, and refuses only what it cannot rule out.

mod alter;
mod column;
mod foreign_key;
mod statement;
mod tokens;
mod write;

pub use alter::Draft;
pub use column::parse_type;
pub use statement::{Control, Effect, Shadows, Statement};
pub use tokens::SqlMode;

#[cfg(test)]
pub mod tests;

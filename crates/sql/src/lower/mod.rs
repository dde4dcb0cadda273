//! From bound tables and conditions to the stages that a batch passes through.
//!
//! A batch starts with the stream's columns, and each stage adds some or drops rows. A reference's column is then called
//! `alias.name`, and a computed one `#1`, `#2` and so on. Each condition stands where its last table has been joined.

mod bounds;
mod holding;
mod join;
mod keys;
mod query;
mod search;
mod stages;

pub use query::{Derivation, Derived, Join, JoinKey, JoinKind, Query, Stage, UsedTable};

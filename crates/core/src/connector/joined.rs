//! A table's joins, for its database to run.

use std::sync::Arc;

use crate::collation::Collation;

pub struct JoinedStep {
    pub table: JoinedTable,
    pub on: Vec<JoinedKey>,
    pub selected: Vec<Selected>,
    /// Set if it keeps only the rows that hit, or only those that miss.
    pub keeps_hits: Option<bool>,
}

pub enum JoinedTable {
    /// By the source's number for it.
    Followed(usize),
    Query {
        sql: String,
        columns: Vec<String>,
    },
}

pub struct JoinedKey {
    /// A column of the source, or one that an earlier step adds.
    pub event: String,
    pub reference: String,
    pub collation: Option<Arc<Collation>>,
}

pub struct Selected {
    pub reference: String,
    pub name: String,
}

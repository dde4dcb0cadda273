//! A database's tables, for patterns and for `tenon init`.

use crate::Result;

/// A table's schema, or on MySQL its database, and its own name.
pub type TableName = [String; 2];

/// It has a connection of its own, and is of no use after an error.
pub trait Directory: Send {
    /// Those that have a log, in one namespace or in all but the system's. Partitions are left to their parents.
    fn tables(&mut self, namespace: Option<&str>) -> Result<Vec<TableName>>;

    fn outline(&mut self, table: &TableName) -> Result<Outline>;

    /// The namespace to which its URI is limited, if any.
    fn home(&self) -> Option<&str> {
        None
    }

    fn quote(&self, identifier: &str) -> String;
}

pub struct Outline {
    pub columns: Vec<String>,
    pub primary_key: Vec<String>,
    pub links: Vec<Link>,
}

/// A foreign key.
pub struct Link {
    pub columns: Vec<String>,
    pub parent: TableName,
    pub referenced: Vec<String>,
}

use std::collections::HashSet;

use tenon_core::Result;
use tenon_database::{Definition, Table};

/// What decoding has to ask the server.
pub trait Lookups {
    fn type_name(&self, id: (u32, i32)) -> Result<String>;

    /// Those that an enum, or a domain or an array of one, has today.
    fn labels(&self, oid: u32) -> Result<HashSet<Vec<u8>>>;

    /// As it is today.
    fn definition(&self, table: &Table) -> Result<Definition>;
}

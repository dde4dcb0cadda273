use tenon_core::Result;
use tenon_database::{Definition, Table};

/// What decoding has to ask the server.
pub trait Lookups {
    fn type_name(&self, id: (u32, i32)) -> Result<String>;

    /// As it is today.
    fn definition(&self, table: &Table) -> Result<Definition>;
}

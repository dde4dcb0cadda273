//! Reading a table, or a part of it.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tenon_core::sql::{Among, Between};
use tenon_core::{Error, Result};

use crate::{Definition, Table, Unfits};

/// The parts of a key, in the server's own encoding.
pub type Key = Vec<String>;

#[derive(Clone, Debug)]
pub enum End {
    At(Key),
    AfterRows(u64),
    OfTable,
}

/// Rows in the order of some columns. With no order, it is the whole table.
#[derive(Clone, Debug)]
pub struct Range<'a> {
    pub table: &'a Table,
    pub schema: &'a SchemaRef,
    pub order: &'a [String],
    pub after: Option<Key>,
    pub end: End,
    /// Further conditions on its rows.
    pub among: &'a [Among],
    pub between: Option<&'a Between>,
}

pub type OnRows<'a> = &'a mut dyn FnMut(RecordBatch, Unfits) -> Result<()>;

pub trait RangeReader: Send {
    /// The key of the row that is `rows` into the range, if it has that many.
    fn key_at(&mut self, range: &Range<'_>, rows: u64) -> Result<Option<Key>>;

    /// Returns the last key if the range ended `AfterRows`.
    fn read(&mut self, range: &Range<'_>, on_rows: OnRows<'_>) -> Result<Option<Key>>;

    fn definition(&mut self, table: &Table) -> Result<Definition>;

    /// Leaves any exact snapshot, after which each read sees the table as it then is.
    fn release(&mut self) -> Result<()>;
}

pub(crate) fn changed() -> Error {
    Error::transient("its columns changed during the snapshot")
}

//! The database as it is now, for what its log leaves out.
//!
//! Rows that are read from it are no older than the transaction that they are wanted for, and every later change of
//! them is still to come from the log. So, as with an upsert copy, the log has the last word.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tenon_core::collation::Collation;
use tenon_core::{OnBatch, Result};

use crate::cascade::Graph;
use crate::{Definition, Point, Table, Tracked};

pub(crate) struct Wanted<'a, P: Point> {
    pub tracked: &'a Tracked<P>,
    /// Some of its columns, in their order.
    pub schema: &'a SchemaRef,
    /// Values of some columns. The rows that have them are wanted, or with `None` all; others may come too.
    pub among: Option<&'a RecordBatch>,
    /// The rows must show these.
    pub after: &'a [P::Transaction],
}

/// A server, without its type.
pub(crate) trait Present<P: Point> {
    fn now(&self) -> Result<P>;

    fn definition(&self, table: &Table) -> Result<Definition>;

    fn graph(&self, table: &Table) -> Result<Graph>;

    fn collation(&self, table: &Table, column: &str) -> Result<Option<Arc<Collation>>>;

    /// Returns false, having read nothing, if the wanted columns are others by now.
    fn read(&self, wanted: &Wanted<'_, P>, on_batch: OnBatch<'_>) -> Result<bool>;
}

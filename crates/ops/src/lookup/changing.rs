//! What the engine does with an image that a stream of changes keeps up.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Result};

use super::join::Join;
use super::stale::Stale;

/// The join key that a row must have had, to count as the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Under {
    SameKey,
    AnyKey,
}

pub trait Changing: Send + Sync {
    fn rows(&self) -> usize;

    fn memory_size(&self) -> usize;

    /// The most bytes that any of its rows has had.
    fn widest_row(&self) -> usize;

    /// A record's last change wins. Returns how many rows were skipped, since they can match nothing.
    fn apply(&mut self, join: &Join, batch: &Batch) -> Result<usize>;

    /// What has changed since the last call, if the join repairs.
    fn take_changed(&mut self, join: &Join) -> Result<Stale>;

    fn clear(&mut self);

    /// Empties a followed table. A repair goes on seeing what it had, since the transaction may fill it again.
    fn empty(&mut self);

    /// Forgets a followed table's earlier states, once all events up to its last change have been joined.
    /// Returns whether it had been emptied.
    fn settle(&mut self) -> Result<bool>;

    /// Which of these rows of its reference it has, and the selected columns that it has for those.
    fn recall(&mut self, join: &Join, rows: &Batch, under: Under) -> Result<(BooleanBuffer, Vec<ArrayRef>)>;

    /// As `Stale::values` would have them, the rows that `pick` takes by their selected columns.
    fn traced_where(
        &self,
        join: &Join,
        pick: &dyn Fn(&[ArrayRef]) -> Result<BooleanBuffer>,
    ) -> Result<Vec<Vec<ArrayRef>>>;
}

//! What `onChange: repair` needs of a target and of a source.

use std::ops::RangeInclusive;

use arrow_array::{BooleanArray, Float64Array, RecordBatch, UInt32Array};
use arrow_schema::{FieldRef, SchemaRef};

use crate::sql::Between;
use crate::{Batch, OnBatch, Progress, Result, Stop};

type Digester<'a> = Box<dyn Fn(&RecordBatch) -> Result<UInt32Array> + Sync + 'a>;
type Locator<'a> = Box<dyn Fn(&RecordBatch) -> Result<Float64Array> + Sync + 'a>;

/// Of the rows that use one key, those whose time or number lies between two.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub digest: u32,
    pub positions: RangeInclusive<f64>,
}

/// Picks the rows whose lookup key has one of some digests.
pub struct Search<'a> {
    /// Searches of one step have the same digest for a row, so what is worked out for one serves the next.
    pub step: usize,
    /// The key's places among the target's columns.
    pub columns: Vec<usize>,
    /// Takes those columns, and gives null for a row that has no key.
    pub digest: Digester<'a>,
    pub digests: &'a [u32],
    /// Set if only some of a key's rows are wanted: what gives each row's position from the same columns, and where they lie.
    pub stretches: Option<(Locator<'a>, &'a [Stretch])>,
}

/// Takes rows that a target holds, and returns the changes to make to them.
pub type Mend<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<Batch>;

/// An upsert target that can find its rows again, committed or not.
pub trait Revisit {
    /// Mends the rows that any of the searches picks, or with `None` all.
    fn revisit(&mut self, searches: Option<&[Search<'_>]>, mend: Mend<'_>) -> Result<()>;

    /// The target's columns that are not among `own`. A row that is written again without them loses their values.
    fn other_columns(&mut self, own: &SchemaRef) -> Result<Vec<FieldRef>>;

    /// Which of these have a primary key that it did not hold at the end of the last `revisit`.
    fn lacks(&mut self, rows: &RecordBatch) -> Result<BooleanArray>;
}

pub struct Rereading<'a> {
    /// The rows must be no older than this.
    pub held: &'a Progress,
    /// The table's columns there.
    pub schema: &'a SchemaRef,
    /// Values of some columns. The rows that have them are wanted, or with `None` all; others may come too.
    pub among: Option<&'a RecordBatch>,
    pub between: Option<&'a Between>,
}

/// A source table whose rows can be read as they are now.
pub trait Reread: Send {
    /// Returns false, having read nothing, if the table has other columns by now or cannot be read at once.
    fn read(&self, wanted: &Rereading<'_>, on_batch: OnBatch<'_>, stop: &Stop) -> Result<bool>;
}

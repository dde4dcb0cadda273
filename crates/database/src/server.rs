//! What one kind of database has to supply.

use std::fmt::Display;
use std::time::Duration;

use arrow_schema::SchemaRef;
use tenon_core::settings::SourceTable;
use tenon_core::{Acknowledge, Error, Gauge, LogCoordinate, OnBatch, Result, SourceColumn, Stop};

use crate::{Among, Follower, Table};

/// A place in a log, which stands for all the transactions before it.
pub trait Point: Clone + Display + Send + Sync + Sized {
    fn load(stored: &LogCoordinate) -> Result<Self>;

    fn store(&self) -> LogCoordinate;

    fn covers(&self, other: &Self) -> bool;

    /// The transactions that both cover.
    #[must_use]
    fn intersection(&self, other: &Self) -> Self;

    #[must_use]
    fn union(&self, other: &Self) -> Self;
}

/// A table's columns at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub columns: Vec<SourceColumn>,
    /// The character set that new columns get.
    pub charset: Option<String>,
    /// This and the rest are known only when it comes from the catalog.
    pub primary_key: Vec<String>,
    /// The columns by which ranges can be read, if any, each with its collation or an empty text.
    pub order: Vec<(String, String)>,
    /// The columns that would not be null in the rows from before they were added.
    pub filled: Vec<String>,
}

/// How a table's columns changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alteration {
    pub definition: Definition,
    /// For each column, its place before, unless it is new.
    pub lineage: Vec<Option<usize>>,
    /// The columns whose values in the rows that were there may have changed, with no word of it in the log.
    pub rewritten: Vec<usize>,
    /// Whether the rows themselves may be others.
    pub replaced: bool,
}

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
}

pub trait RangeReader: Send {
    /// The key of the row that is `rows` into the range, if it has that many.
    fn key_at(&mut self, range: &Range<'_>, rows: u64) -> Result<Option<Key>>;

    /// Returns the last key if the range ended `AfterRows`, and how many values were written as null.
    fn read(&mut self, range: &Range<'_>, on_batch: OnBatch<'_>) -> Result<(Option<Key>, u64)>;

    fn definition(&mut self, table: &Table) -> Result<Definition>;

    /// Leaves an exact snapshot, after which each read sees the table as it then is.
    fn release(&mut self) -> Result<()>;
}

/// The start of a copy. Its readers see every transaction before `point`. It is exact, and they see no other change of
/// the table, if that is appended or has others beside it.
pub struct Snapshot<S: Server> {
    pub point: S::Point,
    pub definition: Definition,
    pub readers: Vec<S::Reader>,
}

pub trait Server: Send + Sync + Sized {
    type Point: Point;
    type Reader: RangeReader;

    /// How often the catalog is read, if the log does not report every change to it.
    const CATALOG_INTERVAL: Option<Duration>;

    /// Finds a table and all that would keep it from being captured. Returns it with its warnings.
    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)>;

    /// Readies the server for a run. Fails if it cannot carry on from what a target holds.
    fn prepare(&mut self, tables: &[(&Table, Option<&Self::Point>)], stop: &Stop) -> Result<()>;

    /// A point that covers all that is committed, and that the log will reach without more writes.
    fn now(&self, stop: &Stop) -> Result<Self::Point>;

    /// What the catalog says now. A later `now` covers the change that made it so.
    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition>;

    /// Whether no statement is needed to account for the catalog.
    fn agree(tracked: &Definition, catalog: &Definition) -> bool;

    /// Fails if the catalog shows that the log has a gap, so that nothing past it is delivered.
    fn check_unbroken(_tracked: &Definition, _catalog: &Definition) -> Result<()> {
        Ok(())
    }

    /// Accounts for a difference from the catalog that the log has not explained.
    fn reconcile(tracked: &Definition, catalog: Definition) -> Result<Alteration>;

    /// Whether comparing the column with a value that was read from it finds that row.
    fn is_searchable(_column: &SourceColumn) -> bool {
        true
    }

    /// The first reader can read the tables `beside` it too, as they were at the same moment.
    fn snapshot(&self, table: &Table, beside: &[&Table], readers: usize, stop: &Stop) -> Result<Snapshot<Self>>;

    /// A reader of the table as it is now, with the columns that it sees.
    fn reader(&self, table: &Table, stop: &Stop) -> Result<(Definition, Self::Reader)>;

    /// From the server's statistics.
    fn estimate_rows(&self, table: &Table, stop: &Stop) -> Option<u64>;

    fn retained_log(&self) -> Option<Gauge> {
        None
    }

    /// A reader that sees all of the table's changes before `held`, with the columns that it sees. It is `None` if making
    /// sure of that would take long, since commits are waiting.
    fn reader_after(
        &self,
        table: &Table,
        held: &Self::Point,
        stop: &Stop,
    ) -> Result<Option<(Definition, Self::Reader)>>;

    /// Opens the log at `follower.changes.seen()`, and has the follower read it.
    fn follow(&self, follower: &mut Follower<'_, Self>) -> Result<()>;

    fn acknowledger(&self) -> Option<Acknowledge> {
        None
    }
}

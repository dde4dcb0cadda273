//! What one kind of database has to supply.

use std::time::Duration;

use arrow_schema::Schema;
use tenon_core::catalog::Catalog;
use tenon_core::collation::Collation;
use tenon_core::settings::SourceTable;
use tenon_core::{Acknowledge, Error, Gauge, Reference, Result, Stop};

use crate::{Alteration, Changes, Definition, ForeignKey, Point, RangeReader, SourceColumn, Table, Tracked};

/// The start of a copy. Its readers see every transaction before `point`. It is exact, and they see no other change of
/// the table, if that is appended or has others beside it.
pub struct Snapshot<P: Point, R> {
    pub point: P,
    pub landmark: Option<P::Landmark>,
    pub definition: Definition,
    pub readers: Vec<R>,
}

/// A table at the start of an attempt, with its position unless it is to be copied.
pub type Standing<'a, P> = (&'a Table, Option<&'a mut Tracked<P>>);

pub trait LogReader<P: Point> {
    /// Takes in the next piece of the log, or returns after a moment of silence.
    fn read(&mut self, changes: &mut Changes<'_, P>) -> Result<()>;

    fn is_between_transactions(&self) -> bool;
}

pub type ReadLog<'a, P> = &'a mut dyn FnMut(&mut dyn LogReader<P>) -> Result<()>;

pub trait Server: Send + Sync + Sized {
    type Point: Point;
    type Reader: RangeReader;

    /// Whether it can have `foreign_keys`.
    const HIDES_CASCADES: bool;

    /// How often the catalog is read, if the log does not report every change to it.
    const CATALOG_INTERVAL: Option<Duration>;

    /// Finds a table and all that would keep it from being captured. Returns it with its warnings.
    fn describe(&mut self, settings: &SourceTable) -> Result<(Table, Vec<Error>)>;

    /// Fails with every problem of the server as a whole, given whether any target holds something. Returns advice.
    fn check(&mut self, is_held: bool, stop: &Stop) -> Result<Vec<Error>>;

    /// Readies the server for a run. Fails if it cannot carry on from what a target holds, and else renews the landmarks.
    fn prepare(&mut self, tables: &mut [Standing<'_, Self::Point>], stop: &Stop) -> Result<()>;

    /// Fails if the log, which is about to be opened, has lost what these tables hold since `prepare`.
    fn check_history(&self, _tables: &[Tracked<Self::Point>], _stop: &Stop) -> Result<()> {
        Ok(())
    }

    /// As `Source::hold_log_for`, from the next `prepare` on.
    fn hold_log_for(&mut self, _paused: Vec<Option<Self::Point>>) {}

    /// As `Source::close`. `is_resumable` says whether the targets keep positions at all.
    fn close(&mut self, _is_resumable: bool) -> Option<String> {
        None
    }

    /// Lets the next connection be to any server that the address leads to.
    fn start_afresh(&mut self);

    /// Those of a table's foreign keys whose actions the log lacks. `None` if there is no such table.
    fn foreign_keys(&self, _table: &[String; 2], _stop: &Stop) -> Result<Option<Vec<ForeignKey>>> {
        Ok(None)
    }

    /// A point that covers all that is committed, and that the log will reach without more writes.
    fn now(&self, stop: &Stop) -> Result<Self::Point>;

    /// What the catalog says now. A later `now` covers the change that made it so.
    fn definition(&self, table: &Table, stop: &Stop) -> Result<Definition>;

    /// For each table, what changes whenever its definition does. Only asked of a server with a `CATALOG_INTERVAL`.
    fn stamps(&self, tables: &[Tracked<Self::Point>], _stop: &Stop) -> Result<Vec<Option<String>>> {
        Ok(vec![None; tables.len()])
    }

    /// Whether no statement is needed to account for the catalog.
    fn agree(tracked: &Definition, catalog: &Definition) -> bool;

    /// Whether a query of these columns means by them what the log does.
    fn reads_alike(tracked: &Definition, catalog: &Definition, _columns: &Schema) -> bool {
        Self::agree(tracked, catalog)
    }

    /// Fails if the catalog shows that the log has a gap, so that nothing past it is delivered.
    fn check_unbroken(_tracked: &Tracked<Self::Point>, _catalog: &Definition) -> Result<()> {
        Ok(())
    }

    /// Accounts for a difference from the catalog that the log has not explained.
    fn reconcile(&self, tracked: &Tracked<Self::Point>, catalog: Definition, stop: &Stop) -> Result<Alteration>;

    /// Whether comparing the column with a value that was read from it finds that row.
    fn is_searchable(_column: &SourceColumn) -> bool {
        true
    }

    /// Whether a user's query gives the column's values as a copy does.
    fn is_read_alike_by_queries(_column: &SourceColumn) -> bool {
        true
    }

    fn quote(identifier: &str) -> String;

    /// The table as a FROM clause has it.
    fn spell(&self, table: &Table, stop: &Stop) -> Result<String>;

    /// An expression that compares as a column of this collation does.
    fn collate(expression: &str, collation: &Collation) -> String;

    /// On a connection of its own, with the settings that a user's would have.
    fn catalog(&self, stop: &Stop) -> Result<Box<dyn Catalog>>;

    /// A statement of Tenon's own, in which a value that its type cannot hold is null.
    fn query(&self, sql: &str, stop: &Stop) -> Box<dyn Reference>;

    /// The first reader can read the tables `beside` it too, as they were at the same moment.
    fn snapshot(
        &self,
        table: &Table,
        beside: &[&Table],
        readers: usize,
        stop: &Stop,
    ) -> Result<Snapshot<Self::Point, Self::Reader>>;

    /// Keeps a reader that has been released for the next snapshot.
    fn give_back(&self, reader: Self::Reader);

    /// Closes the connections that only snapshots need.
    fn end_copies(&self);

    fn has_more_rows_than(&self, table: &Table, rows: u64, stop: &Stop) -> Result<bool>;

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

    /// Returns once the reader sees what these transactions have committed.
    fn await_commits(
        &self,
        reader: &mut Self::Reader,
        transactions: &[<Self::Point as Point>::Transaction],
        stop: &Stop,
    ) -> Result<()>;

    /// Opens the log after `from`, and lends it to `read`.
    fn follow(&self, from: &Self::Point, stop: &Stop, read: ReadLog<'_, Self::Point>) -> Result<()>;

    fn acknowledger(&self) -> Option<Acknowledge> {
        None
    }
}

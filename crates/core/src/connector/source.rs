use std::sync::Arc;

use crate::catalog::Catalog;
use crate::settings::{Retention, SourceTable, WriteMode};
use crate::{
    Edits, Error, Event, Group, JoinedStep, Origins, Progress, Reference, Replay, Reread, Result, Shape, Share, Stop,
};

/// What a source knows about one of its tables before it reads any row.
#[derive(Clone, Debug)]
pub struct Stream {
    pub shape: Shape,
    /// Empty if there is none.
    pub primary_key: Vec<String>,
    /// Whether it can carry updates and deletes.
    pub has_changes: bool,
    /// Whether it goes on until it is stopped.
    pub endless: bool,
    /// Whether it can be read again from a stored position. Standard input cannot.
    pub replayable: bool,
    /// Whether its columns come from its records' schemas, so that each run begins by saying which it has by then.
    pub gains_columns: bool,
    /// Set for topics.
    pub retention: Option<Retention>,
    pub warnings: Vec<Error>,
}

/// Where to take up one table.
#[derive(Clone, Debug)]
pub struct Start {
    /// What the target already holds; `None` if it keeps no position and is written afresh.
    pub progress: Option<Progress>,
    pub mode: WriteMode,
    /// `None` if this run reads all of it.
    pub share: Option<Share>,
    /// Set if a source that can read its rows again is to send them all, over those that the target holds. It is the
    /// columns that they will get, by which the source knows a copy that it has begun already.
    pub sends_all_again: Option<Origins>,
    /// Whether the target's rows no longer fit their table, so that the source has to replace them with a copy.
    pub is_outgrown: bool,
    /// For a topic with no progress: the time of its first message that is needed, in milliseconds.
    pub from_time: Option<i64>,
}

impl Start {
    pub fn alone(progress: Option<Progress>, mode: WriteMode) -> Self {
        Self { progress, mode, share: None, sends_all_again: None, is_outgrown: false, from_time: None }
    }

    /// `None` if the target has nothing yet.
    pub fn held(&self) -> Option<&Progress> {
        self.progress.as_ref().filter(|held| !held.is_nothing())
    }
}

/// The rows that an upsert target holds at the start of an attempt.
pub struct Recall<'a> {
    pub held: &'a Progress,
    pub rows: &'a mut dyn Replay,
    /// The columns that steps have written, which therefore need not be the source's.
    pub written: Vec<String>,
    /// The source's columns that the target lacks, though its rows depend on them.
    pub hidden: Vec<String>,
    /// Whether a repair may give the target rows that the source has not sent since.
    pub regains_rows: bool,
    /// Whether a step may have kept rows out.
    pub drops_rows: bool,
}

/// Where a source puts its events. `send` blocks while the pipeline is full.
pub trait Feed: Send {
    fn send(&mut self, table: usize, event: Event) -> Result<()>;

    /// For a table that cannot go on, and of which nothing more is sent. Succeeds if the others may go on without it.
    fn fail(&mut self, _table: usize, error: Error) -> Result<()> {
        Err(error)
    }

    fn gate(&self) -> Gate {
        Box::new(|_| ())
    }
}

/// Waits until a table's target has taken most of what it was sent. A snapshot that does so leaves room for the log.
pub type Gate = Box<dyn Fn(usize) + Send + Sync>;

pub trait Source: Send {
    /// Describes a table and adds it to those that `run` reads. Tables are numbered in the order of these calls.
    fn add_table(&mut self, table: &SourceTable) -> Result<Stream>;

    /// Lets go of all other tables, and numbers these anew. Only a source that can describe tables is asked to.
    fn keep_tables(&mut self, _ascending: &[usize]) {}

    /// Has its server keep the log for paused tables, which are not among its own. `None` is a progress that is unknown.
    fn hold_log_for(&mut self, _paused: &[Option<Progress>]) {}

    /// Fails with all that would keep a run from starting, given whether any target holds something. Returns advice.
    fn check(&mut self, _is_held: bool, _stop: &Stop) -> Result<Vec<Error>> {
        Ok(Vec::new())
    }

    /// Comes before each `run`, for a source that has to know which rows a target holds.
    fn recall(&mut self, _table: usize, _recall: Recall<'_>, _stop: &Stop) -> Result<()> {
        Ok(())
    }

    /// Gives back what no later run needs of the server. Says what stays there, and how to remove that.
    fn close(&mut self) -> Option<String> {
        None
    }

    /// Sends one ordered stream across all tables. It returns at a checkpoint if it can, when `stop` is
    /// raised or there is no more to read, and may be called again after a transient error.
    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()>;

    /// Sends what one table holds now, from its beginning, and leaves no trace on the server.
    fn scan(&mut self, table: usize, mode: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()>;

    /// Notes where its log ends now, which the next `run` would otherwise do as it begins. Changes before that point are
    /// older than any reference that is loaded afterwards.
    fn mark_backlog(&mut self, _stop: &Stop) -> Result<()> {
        Ok(())
    }

    /// What to call after each commit, if the source keeps a record of its readers.
    fn acknowledger(&mut self) -> Result<Option<Acknowledge>> {
        Ok(None)
    }

    /// Set if several workers may divide this source.
    fn group(&self) -> Option<Arc<dyn Group>> {
        None
    }

    /// A rough count of the rows that a first read of the table would give, if one comes cheap.
    fn estimate_rows(&mut self, _table: usize, _stop: &Stop) -> Option<u64> {
        None
    }

    /// Set if the server keeps its log for this pipeline.
    fn retained_log(&self) -> Option<Gauge> {
        None
    }

    /// Set if it can tell where its partitions end now.
    fn end_gauge(&self, _stop: &Stop) -> Option<EndGauge> {
        None
    }

    /// What `columnFilter` has gained and lost since a target came to hold this, if the source keeps track of that.
    /// The renames are those of a followed or queried table that lie in the log after it, and that the spec has taken up.
    fn edits(&self, _table: usize, _held: &Progress) -> Result<Edits> {
        Ok(Edits::default())
    }

    /// Whether it has let go of something that a target with this progress was sent, such as a file or old messages.
    fn has_lost_part_of(&mut self, _table: usize, _held: &Progress, _stop: &Stop) -> Result<bool> {
        Ok(false)
    }

    /// Whether a new target gets only what comes from now on.
    fn starts_at_the_end(&self) -> bool {
        false
    }

    /// Set if its server can answer for a table as it does for a query.
    fn as_reference(&self, _table: usize, _stop: &Stop) -> Result<Option<Box<dyn Reference>>> {
        Ok(None)
    }

    /// Set if its server can run these joins. The result has the table's columns, the selected ones, and last the
    /// number of the first step that drops the row, if any does.
    fn joined(&self, _table: usize, _steps: &[JoinedStep], _stop: &Stop) -> Result<Option<Box<dyn Reference>>> {
        Ok(None)
    }

    /// Set if it is a database.
    fn catalog(&self, _stop: &Stop) -> Result<Option<Box<dyn Catalog>>> {
        Ok(None)
    }

    /// Set if its server can run a query of these tables, and would give their values as it sends them.
    fn answer(&self, _tables: &[usize], _sql: &str, _stop: &Stop) -> Option<Box<dyn Reference>> {
        None
    }

    /// Set if its rows can be read again by their values.
    fn rereader(&self, _table: usize) -> Option<Box<dyn Reread>> {
        None
    }
}

/// Takes a table's number and the progress that its target has committed.
pub type Acknowledge = Box<dyn FnMut(usize, &Progress) + Send>;

/// Asks a server for a number of bytes.
pub type Gauge = Box<dyn FnMut(&Stop) -> Result<Option<u64>> + Send>;

/// Asks a server for the progress that a reader would have if it were caught up.
pub type EndGauge = Box<dyn FnMut() -> Result<Progress> + Send>;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::settings::{SourceTable, WriteMode};
use crate::{
    Batch, Contract, Count, Error, Group, Headers, Message, Progress, Repairable, Reread, Result, Shape, Share, Stop,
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
}

impl Start {
    pub fn alone(progress: Option<Progress>, mode: WriteMode) -> Self {
        Self { progress, mode, share: None }
    }
}

#[derive(Debug)]
pub enum Event {
    Changes(Batch),
    Truncate,
    /// The rows that follow have other columns.
    Reshape(Reshape),
    /// A copy follows, which takes the place of all that the target holds.
    Replace,
    /// Everything sent for the table so far is whole, and may be committed with this progress.
    Checkpoint(Progress),
    Rejected(BadRecord),
    /// Records or values that were left out on purpose, for the summary.
    Counted {
        reason: Count,
        count: u64,
    },
    /// A finite table has been read to its end, or a live reference to the end that it had at the start.
    Complete,
}

impl Event {
    pub fn memory_size(&self) -> usize {
        match self {
            Self::Changes(batch) => batch.memory_size(),
            Self::Rejected(record) => record.bytes.len(),
            _ => 0,
        }
    }
}

/// A table's columns from here on, and how they came about from those before.
#[derive(Clone, Debug)]
pub struct Reshape {
    /// The source's columns as it sends this, and the output's once it has passed the joins.
    pub schema: SchemaRef,
    pub added: Vec<String>,
    pub dropped: Vec<String>,
    /// From and to, all at once, so that two names can change places.
    pub renamed: Vec<(String, String)>,
}

impl Reshape {
    /// Says what the columns are, and that none has changed.
    pub fn to(schema: SchemaRef) -> Self {
        Self { schema, added: Vec::new(), dropped: Vec::new(), renamed: Vec::new() }
    }
}

/// A record that could not be decoded.
#[derive(Debug)]
pub struct BadRecord {
    /// Such as `orders.csv, line 7`.
    pub position: String,
    pub error: Error,
    pub bytes: Vec<u8>,
    /// Its key and headers, if it was a message.
    pub key: Option<Vec<u8>>,
    pub headers: Headers,
}

impl BadRecord {
    /// As it came, with headers that say what was wrong and where.
    pub fn to_message(&self, topic: &str) -> Message {
        let mut headers = self.headers.clone();
        headers.push(b"tenon.error", Some(self.error.to_string().as_bytes()));
        headers.push(b"tenon.position", Some(self.position.as_bytes()));
        Message {
            topic: topic.to_owned(),
            key: self.key.clone(),
            value: self.bytes.clone(),
            headers,
            ..Default::default()
        }
    }
}

/// Where a source puts its events. `send` blocks while the pipeline is full.
pub trait Feed: Send {
    fn send(&mut self, table: usize, event: Event) -> Result<()>;
}

pub trait Source: Send {
    /// Describes a table and adds it to those that `run` reads. Tables are numbered in the order of these calls.
    fn add_table(&mut self, table: &SourceTable) -> Result<Stream>;

    /// Sends one ordered stream across all tables. It returns at a checkpoint if it can, when `stop` is
    /// raised or there is no more to read, and may be called again after a transient error.
    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()>;

    /// Sends what one table holds now, from its beginning, and leaves no trace on the server.
    fn scan(&mut self, table: usize, mode: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()>;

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

    /// Only a database has one.
    fn rereader(&self, _table: usize) -> Option<Box<dyn Reread>> {
        None
    }
}

/// Takes a table's number and the progress that its target has committed.
pub type Acknowledge = Box<dyn FnMut(usize, &Progress) + Send>;

/// Asks a server for a number of bytes.
pub type Gauge = Box<dyn FnMut(&Stop) -> Result<Option<u64>> + Send>;

/// The columns that joins need of a reference.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    All,
    Named(Vec<String>),
}

impl Wanted {
    pub fn includes(&self, column: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.iter().any(|name| name == column),
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Named(names), Self::Named(more)) => Self::Named([names, more].concat()),
            _ => Self::All,
        }
    }
}

pub type OnBatch<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

pub trait Reference: Send {
    /// The columns that it has. `load` yields at least the wanted ones among them.
    fn describe(&mut self, wanted: &Wanted) -> Result<SchemaRef>;

    /// A rough count of its rows, if one comes cheap.
    fn estimate_rows(&mut self) -> Option<u64> {
        None
    }

    /// Reads the whole reference, and gives up as soon as `on_batch` fails. Rows past `row_limit` are not needed.
    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()>;
}

/// What a sink is asked to hold.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    pub shape: Shape,
    pub contract: Contract,
    /// How many of the first columns are a database's, and so can be others at the stored position.
    pub changing_columns: usize,
    /// The source's primary key, in either mode.
    pub key: Vec<String>,
    /// Whether each row says in `_op` what happened to it.
    pub marks_ops: bool,
    /// Whether the source goes on until it is stopped.
    pub endless: bool,
    pub create: bool,
}

/// One target. What `write` accepts is not durable, or visible, until `commit` returns.
pub trait Sink: Send {
    /// Finds what would stop `recover`, and changes nothing.
    fn check(&mut self) -> Result<()>;

    /// Stores `Progress::resync` under the present contract, in place of `recover`. Rows stay as they are.
    /// It returns false if the target keeps no position.
    fn request_resync(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Creates what a source or a reference of the same pipeline may be waiting for.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends what an earlier run left open. It is called on all sinks before any `recover`, which might wait for that.
    /// With a share, all that follows is about those partitions; with an empty one, nothing follows.
    fn fence(&mut self, _share: Option<&Share>) -> Result<()> {
        Ok(())
    }

    /// Discards whatever is uncommitted, becomes the only writer of its share and returns what the target holds,
    /// or `None` if it keeps no position. It is called again after a transient error.
    fn recover(&mut self) -> Result<Option<Progress>>;

    fn write(&mut self, batch: &Batch) -> Result<()>;

    /// Sends changes and truncations that add up to what a mirror holds, right after `recover`.
    fn replay(&mut self, _on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        Err(Error::failed("this sink cannot be read back"))
    }

    fn repairable(&mut self) -> Result<&mut dyn Repairable> {
        Err(Error::failed("this sink cannot be repaired"))
    }

    /// Adds a message to the commit. Only a Kafka sink can.
    fn send(&mut self, message: &Message) -> Result<()> {
        Err(Error::failed(format!("this sink cannot send to the topic {}", message.topic)))
    }

    /// Empties an upsert target. An append target loses nothing.
    fn truncate(&mut self) -> Result<()>;

    /// Takes other columns from here on. A sink whose records each name their own has nothing to do.
    fn reshape(&mut self, _change: &Reshape) -> Result<()> {
        Ok(())
    }

    /// Gives up all that the target holds for the copy that follows, as far as it can.
    fn replace(&mut self) -> Result<()> {
        self.truncate()
    }

    /// Stores the rows and the progress together. It returns false if it holds them back for a later call.
    fn commit(&mut self, progress: &Progress) -> Result<bool>;

    /// Looks after the target, while nothing is uncommitted. It returns soon, unless it is to finish all that is due.
    fn maintain(&mut self, _to_the_end: bool) -> Result<()> {
        Ok(())
    }

    /// What it has counted since the last call, for the summary.
    fn take_counts(&mut self) -> Vec<(Count, u64)> {
        Vec::new()
    }

    /// Follows the last commit of a finite table, and returns whether that made rows visible.
    fn complete(&mut self) -> Result<bool> {
        Ok(false)
    }
}

pub trait DeadLetter: Send {
    fn write(&mut self, record: &BadRecord) -> Result<()>;

    /// Makes what was written durable.
    fn flush(&mut self) -> Result<()>;
}

/// A topic that is written outside any transaction, and so at least once.
pub trait Outbox: Send + Sync {
    /// Creates the topic if it is missing.
    fn prepare(&self) -> Result<()>;

    /// Returns once they are durable.
    fn publish(&self, messages: &[Message]) -> Result<()>;
}

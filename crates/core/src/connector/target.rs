//! A target, and the writer that holds it for one attempt.
//!
//! The types give the order of the calls: a [`Target`] is fenced, what is [`Fenced`] is opened, and only that yields a
//! [`Writer`]. After any error the writer is dropped, and the next attempt fences the target again.

use arrow_schema::{FieldRef, Schema, SchemaRef};

use crate::settings::Retention;
use crate::{
    BadRecord, Batch, Contract, Counter, Error, Event, Message, OnBatch, Progress, Reshape, Result, Revisit, Shape,
    Share,
};

/// What a target is asked to hold.
#[derive(Clone)]
pub struct TargetPlan {
    pub name: String,
    /// The table, the first topic or the files that it is written from.
    pub source: String,
    pub shape: Shape,
    pub contract: Contract,
    /// How many of the first columns are a database's, and so can be others at the stored position.
    pub changing_columns: usize,
    /// The columns whose types can change too: those from followed tables, and all of a query's history.
    pub followed_columns: Vec<String>,
    /// As its `Stream` says.
    pub gains_columns: bool,
    pub retention: Option<Retention>,
    /// The source's primary key, in either mode.
    pub key: Vec<String>,
    /// Whether each row says in `_op` what happened to it.
    pub marks_ops: bool,
    /// Whether the source goes on until it is stopped.
    pub endless: bool,
    pub create: bool,
    pub counter: Counter,
}

impl TargetPlan {
    /// Whether a database decides a column's type, and not the spec.
    pub fn follows_type_of(&self, column: &str) -> bool {
        let place = self.shape.columns().and_then(|columns| columns.index_of(column).ok());
        (self.changing_columns > 0 && place.is_none_or(|place| place < self.changing_columns))
            || self.followed_columns.iter().any(|name| name == column)
    }
}

/// A table, a topic or a file, for the length of a run.
pub trait Target: Send {
    /// Finds what would keep it from opening, and changes nothing. Returns what it holds, if it has columns to edit.
    fn check(&mut self) -> Result<Option<Holding>>;

    /// Creates what a source or a reference of the same pipeline may be waiting for.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends what an earlier writer left open. All targets are fenced before any is opened, which might wait for that.
    /// With a share, all that follows is about those partitions; with an empty one, it is not opened.
    fn fence(&mut self, share: Option<&Share>) -> Result<Fenced<'_>>;

    /// Stores `Progress::resync` under the present contract. Rows stay as they are.
    fn request_resync(&mut self) -> Result<Resync>;

    /// Opens it beside the run that may be writing it, if its sink can revisit rows. The writer fences nothing and stores
    /// no position, and its commit fails as transient if any other has come first.
    fn open_as_guest(&mut self) -> Result<Opened<'_>> {
        declared(None)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Holding {
    pub progress: Progress,
    /// Empty if it has no schema to ask.
    pub columns: Vec<String>,
    /// Those of them whose types Tenon handles.
    pub readable: Vec<FieldRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resync {
    Requested,
    /// It keeps no position, so every run writes it afresh.
    Needless,
}

pub struct Fenced<'a>(Box<dyn FnOnce() -> Result<Opened<'a>> + Send + 'a>);

impl<'a> Fenced<'a> {
    pub fn new(open: impl FnOnce() -> Result<Opened<'a>> + Send + 'a) -> Self {
        Self(Box::new(open))
    }

    /// Discards whatever is uncommitted, and makes this run the only writer of its share.
    pub fn open(self) -> Result<Opened<'a>> {
        self.0()
    }
}

pub struct Opened<'a> {
    pub writer: Box<dyn Writer + 'a>,
    /// What the target holds, or `None` if it keeps no position.
    pub progress: Option<Progress>,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Rows(&'a Batch),
    /// Empties an upsert target. An append target loses nothing.
    Truncate,
    /// The rows that follow have other columns.
    Reshape(&'a Reshape),
    /// Gives up all that the target holds for the copy that follows, as far as it can.
    Replace,
}

#[derive(Clone, Copy)]
pub enum Boundary<'a> {
    /// All that was written lies before this.
    Checkpoint(&'a Progress),
    /// A finite table has ended, and its last checkpoint has been offered.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// The rows and their progress are durable and visible, together.
    Stored,
    /// They wait for a later boundary.
    HeldBack,
    /// At the end: nothing had been held back.
    Needless,
}

/// One thread at a time calls it, in the order of the source. It offers the further traits that its sink has declared.
pub trait Writer: Send {
    /// What it accepts is neither durable nor visible until a commit says `Stored`.
    fn write(&mut self, change: Change<'_>) -> Result<()>;

    /// After an error, the commit may or may not have happened. The next opening tells which.
    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit>;

    /// The rows that `write` has left out since the last call, because the target cannot take them.
    fn take_refused(&mut self) -> Vec<BadRecord> {
        Vec::new()
    }

    /// Ends what is uncommitted, if that would hold up others until the target is fenced again.
    fn abandon(&mut self) {}

    fn as_replay(&mut self) -> Option<&mut dyn Replay> {
        None
    }

    fn as_revisit(&mut self) -> Option<&mut dyn Revisit> {
        None
    }

    fn as_publish(&mut self) -> Option<&mut dyn Publish> {
        None
    }

    fn as_maintain(&mut self) -> Option<&mut dyn Maintain> {
        None
    }
}

/// An upsert target or a mirror, while nothing is uncommitted.
pub trait Replay {
    /// Sends changes and truncations that add up to what it holds. A wanted column that it lacks is absent or null.
    fn replay(&mut self, wanted: &SchemaRef, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()>;

    /// Whether it has let go of rows that its readers may still have.
    fn has_forgotten(&mut self) -> Result<bool> {
        Ok(false)
    }
}

pub trait Publish {
    /// Adds a message for another topic to the next commit.
    fn publish(&mut self, message: &Message) -> Result<()>;
}

pub trait Maintain {
    /// Looks after the target, while nothing is uncommitted.
    fn maintain(&mut self, effort: Effort) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// It returns soon, since the stream is waiting.
    Brief,
    AllThatIsDue,
}

/// Reads a sink's targets as any other reader would, and changes nothing.
pub trait Scan {
    /// Hands over the live rows until `on_rows` fails. Returns their columns: all of the target's, or those of
    /// the `wanted` ones that it has.
    fn scan(&self, target: &str, wanted: Option<&Schema>, on_rows: OnBatch<'_>) -> Result<SchemaRef>;
}

/// One of a writer's further traits, which the plan has made sure of.
pub fn declared<T>(further: Option<T>) -> Result<T> {
    further.ok_or_else(|| {
        Error::failed("its sink lacks a capability that it declares").with_help("this is a bug in Tenon")
    })
}

//! What every other crate agrees on: batches of changes, positions, errors and the connector traits.
//!
//! The traits are synchronous. Each stage of a pipeline owns a thread and hands over whole batches, so
//! there is nothing for an async executor to multiplex. The price is that a connector built on an async
//! client keeps a small runtime of its own.

mod batch;
mod builder;
pub mod catalog;
pub mod collation;
mod connector;
mod count;
mod details;
pub mod durable;
mod error;
mod event;
pub mod json;
mod keys;
mod message;
pub mod nested;
mod position;
mod rows;
pub mod saved;
mod secret;
pub mod settings;
mod share;
pub mod sql;
mod stop;
pub mod text;
mod threads;
pub mod types;
mod value;

pub use batch::{Batch, Data, JsonObjects, OnBatch, Op, Shape};
pub use builder::{ColumnBuilder, StructMembers};
pub use connector::{
    Acknowledge, Boundary, Change, Chore, Commit, DeadLetter, Directory, Effort, EndGauge, Estate, Feed, Fenced,
    Finder, Gate, Gauge, Holding, Identity, JoinedKey, JoinedStep, JoinedTable, Link, Maintain, Mend, NOT_CREATED,
    Opened, Outbox, Outline, Publish, Recall, Reference, Replay, Reread, Rereading, Resync, Revisit, Scan, Search,
    Selected, SinkCustody, Source, SourceCustody, Start, Stream, Stretch, TableName, Target, TargetPlan, Wanted,
    Writer, declared,
};
pub use count::{Count, Counter, KEY_BY_PRIMARY_KEY, counted, separated};
pub use details::{Detail, Details, DetailsBuilder, Recopy, now_micros, now_millis};
pub use error::{Context, Error, ErrorKind, Located, Name, Result, ServerCode, Span, ignore_stop, suggest};
pub use event::{BadRecord, Edits, Event, Reshape};
pub use keys::Keys;
pub use message::{Headers, Message, Resend};
pub use position::{Bookmark, Contract, Epoch, Origins, Position, Progress, RESYNC, TopicProgress, rename_from};
pub use rows::{BATCH_BYTES, BATCH_ROWS, RowsBuilder};
pub use secret::Secret;
pub use share::{Group, Partitions, Share};
pub use stop::{Backoff, Stop};
pub use threads::{lock, on_threads};
pub use value::Value;

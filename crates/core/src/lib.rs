//! What every other crate agrees on: batches of changes, positions, errors and the connector traits.
//!
//! The traits are synchronous. Each stage of a pipeline owns a thread and hands over whole batches, so
//! there is nothing for an async executor to multiplex. The price is that a connector built on an async
//! client keeps a small runtime of its own.

mod address;
mod batch;
mod builder;
mod connector;
mod count;
mod details;
mod error;
pub mod json;
mod keys;
mod message;
mod position;
mod repair;
pub mod settings;
mod share;
mod stop;
pub mod text;
mod tls;
pub mod types;

pub use address::{Address, Secret, TlsMode};
pub use batch::{BATCH_BYTES, BATCH_ROWS, Batch, Data, Op, Shape};
pub use builder::{ColumnBuilder, RowsBuilder, Value};
pub use connector::{
    Acknowledge, BadRecord, DeadLetter, Event, Feed, Gauge, OnBatch, Outbox, Reference, Reshape, Sink, Source, Start,
    Stream, Target, Wanted,
};
pub use count::{Count, KEY_BY_PRIMARY_KEY};
pub use details::{Detail, Details, DetailsBuilder, now_micros, now_millis};
pub use error::{Context, Error, ErrorKind, Located, Result, Span, ignore_stop, suggest};
pub use keys::Keys;
pub use message::{Headers, Message, Resend};
pub use position::{
    ColumnOrigin, Contract, CopyProgress, Epoch, LogCoordinate, Position, Progress, RESYNC, SourceColumn, TopicProgress,
};
pub use repair::{Mend, Repairable, Reread, Rereading, Search};
pub use share::{Group, Partitions, Share};
pub use stop::{Backoff, Stop};

//! What a connector implements, for the engine to run.

mod custody;
mod directory;
mod joined;
mod reference;
mod repair;
mod side;
mod source;
mod target;

pub use custody::{Chore, Estate, Identity, NOT_CREATED, SinkCustody, SourceCustody};
pub use directory::{Directory, Link, Outline, TableName};
pub use joined::{JoinedKey, JoinedStep, JoinedTable, Selected};
pub use reference::{Finder, Reference, Wanted};
pub use repair::{Mend, Reread, Rereading, Revisit, Search, Stretch};
pub use side::{DeadLetter, Outbox};
pub use source::{Acknowledge, EndGauge, Feed, Gate, Gauge, Recall, Source, Start, Stream};
pub use target::{
    Boundary, Change, Commit, Effort, Fenced, Holding, Maintain, Opened, Publish, Replay, Resync, Scan, Target,
    TargetPlan, Writer, declared,
};

//! What a connector implements, for the engine to run.

mod joined;
mod reference;
mod repair;
mod side;
mod source;
mod target;

pub use joined::{JoinedKey, JoinedStep, JoinedTable, Selected};
pub use reference::{Finder, Reference, Wanted};
pub use repair::{Mend, Reread, Rereading, Revisit, Search, Stretch};
pub use side::{DeadLetter, Outbox};
pub use source::{Acknowledge, EndGauge, Feed, Gauge, Recall, Source, Start, Stream};
pub use target::{
    Boundary, Change, Commit, Effort, Fenced, Holding, Maintain, Opened, Publish, Replay, Resync, Scan, Target,
    TargetPlan, Writer, declared,
};

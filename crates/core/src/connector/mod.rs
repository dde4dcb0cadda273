//! What a connector implements, for the engine to run.

mod reference;
mod repair;
mod side;
mod source;
mod target;

pub use reference::{Reference, Wanted};
pub use repair::{Mend, Reread, Rereading, Revisit, Search};
pub use side::{DeadLetter, Outbox};
pub use source::{Acknowledge, Feed, Gauge, Source, Start, Stream};
pub use target::{
    Boundary, Change, Commit, Effort, Fenced, Maintain, Opened, Publish, Replay, Resync, Scan, Target, TargetPlan,
    Writer, declared,
};

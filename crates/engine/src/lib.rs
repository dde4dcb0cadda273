//! Plans a pipeline against live schemas, and runs it.
//!
//! Three threads (read, join, deliver) are linked by queues bounded in bytes, and each reference has a thread
//! that reloads it. Recovery has one path: after a passing fault, as after a crash, uncommitted work is thrown
//! away and the source is read again from what the sinks say they hold. The price is some repeated reading.

mod attempt;
mod chain;
mod checks;
mod deliver;
mod follow;
mod idle;
mod infer;
mod inspect;
mod live;
mod metadata;
mod monitor;
mod outlet;
mod plan;
mod queue;
mod references;
mod refresh;
mod rejects;
mod repair;
mod run;
mod slot;
mod stage;
mod step;
mod summary;

pub use inspect::{Comparison, Difference, Preview, ReadTarget, StepPreview, Verdict, preview, verify};
pub use monitor::{Load, Monitor, Phase, ReferenceStatus, Status, StepStatus, TargetStatus};
pub use plan::{Connectors, Pipeline};
pub use references::Connected;
pub use summary::Counts;
pub use tenon_join::{Cause, Miss};

#[cfg(test)]
mod tests;

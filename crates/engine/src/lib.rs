//! Binds a plan to live schemas, and runs it.
//!
//! One thread reads, one joins, and a few deliver, table by table. Queues that are bounded in bytes link them, and each
//! reference has a thread that reloads it. Recovery has one path: after a transient error, as after a crash,
//! uncommitted work is thrown away and the source is read again from what the targets say they hold.
//! The price is some repeated reading.

mod assemble;
mod by_key;
mod convert;
mod custody;
mod deliver;
mod edit;
mod guard;
mod infer;
mod inspect;
mod landed;
mod lane;
mod message;
mod patience;
mod per_table;
mod pipeline;
mod queue;
mod reference;
mod rejects;
mod repair;
mod run;
mod status;
mod table;

pub use assemble::{expand, request_resync};
pub use custody::{Chores, plan_drop, plan_rename};
pub use infer::guess_columns;
pub use inspect::{Comparison, Difference, Inspected, Preview, StepPreview, Verdict, Verification, preview, verify};
pub use pipeline::Pipeline;
pub use status::{Counts, Load, Monitor, Pause, Phase, ReferenceStatus, Status, StepStatus, TargetStatus, Trouble};
pub use tenon_ops::{Cause, Miss};

#[cfg(test)]
mod tests;

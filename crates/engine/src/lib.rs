//! Binds a plan to live schemas, and runs it.
//!
//! Three threads (read, join, deliver) are linked by queues bounded in bytes, and each reference has a thread
//! that reloads it. Recovery has one path: after a passing fault, as after a crash, uncommitted work is thrown
//! away and the source is read again from what the targets say they hold. The price is some repeated reading.

mod assemble;
mod by_key;
mod convert;
mod deliver;
mod edit;
mod infer;
mod inspect;
mod landed;
mod lane;
mod message;
mod patience;
mod pipeline;
mod queue;
mod reference;
mod rejects;
mod repair;
mod run;
mod status;
mod table;

pub use assemble::request_resync;
pub use inspect::{Comparison, Difference, Preview, StepPreview, Verdict, Verification, preview, verify};
pub use pipeline::Pipeline;
pub use status::{Counts, Load, Monitor, Phase, ReferenceStatus, Status, StepStatus, TargetStatus};
pub use tenon_ops::{Cause, Miss};

#[cfg(test)]
mod tests;

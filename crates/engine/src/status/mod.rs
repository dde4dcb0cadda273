//! How a run is doing, and what it delivered.

mod counts;
mod monitor;
mod pause;
mod pausing;
mod summary;

pub use counts::Counts;
pub(crate) use monitor::Meter;
pub use monitor::{Load, Monitor, Phase, ReferenceStatus, Status, StepStatus, TargetStatus};
pub use pause::{Pause, Trouble};

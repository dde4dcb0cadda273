//! Looks at what a pipeline would deliver now. Nothing is sent or created, and only a fix writes.

mod expected;
mod fix;
mod groups;
mod layout;
mod look;
mod preview;
mod scan;
mod verify;

pub use layout::Verdict;
pub use look::Difference;
pub use preview::{Preview, StepPreview, preview};
pub use scan::Inspected;
pub use verify::{Comparison, Verification, verify};

//! Looks at what a pipeline would deliver now. Nothing is written, sent or created.

mod groups;
mod layout;
mod preview;
mod scan;
mod verify;

pub use layout::Verdict;
pub use preview::{Preview, StepPreview, preview};
pub use verify::{Comparison, Difference, verify};

//! What happens to a batch between its source and its target.
//!
//! A spec's keys are read into [`Step`]s, and a step that is bound to its input's columns is an [`Operator`]. Every
//! output row belongs to one input row, so an operator keeps nothing between batches, and the same [`run`] serves the
//! stream, a repair, a preview and a verification. The price is that no operator can multiply or group rows.

mod annotate;
mod compare;
mod deriver;
mod lineage;
pub mod lookup;
mod needs;
mod operator;
mod outcome;
pub mod query;
mod rejoin;
mod step;
mod tally;

pub use compare::differing_rows;
pub use deriver::Deriver;
pub use lineage::Lineage;
pub use needs::Needs;
pub use operator::{LookAhead, Operator, Pass, View, run};
pub use outcome::{Cause, Miss, Outcome};
pub use rejoin::{Recalled, Rejoin, Stored};
pub use step::{Binding, Line, Loading, Origin, ReferenceShape, ReferenceUse, Step, StepKind, WindowUse};
pub use tally::Tally;

/// In the order in which a table applies them.
pub const STEP_KINDS: &[StepKind] = &[lookup::ENRICH, annotate::METADATA];

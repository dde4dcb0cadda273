//! The columns that say something about a change itself: those of `metadata`, and `_op`.

mod fact;
mod operator;
mod step;

pub use step::METADATA;

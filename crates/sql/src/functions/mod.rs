//! The operators and functions. Each takes bound arguments, and gives the expression that its dialect means by them.

mod arithmetic;
mod calendar;
mod cast;
mod coerce;
mod compare;
mod date_format;
mod dates;
mod digest;
mod intervals;
mod json;
mod library;
mod like;
mod logic;
mod names;
mod numbers;
mod reading;
mod text;
mod zone;

pub use compare::Comparison;
pub use json::Path;
pub use library::Library;
pub use logic::{all_of, any_of, case, is_present, is_true, negated};
pub use text::Ends;

//! The operators and functions. Each takes bound arguments, and gives the expression that its dialect means by them.

mod aggregates;
mod arithmetic;
mod building;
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
mod network;
mod numbers;
mod order;
mod reading;
mod text;
mod zone;

pub use calendar::{write_date, write_time};
pub use json::Path;
pub use library::Library;
pub use logic::{all_of, any_of, case, is_present, is_true, negated};
pub use order::{Ordinal, float_of_ordinal, ordinal_type};
pub use text::Ends;

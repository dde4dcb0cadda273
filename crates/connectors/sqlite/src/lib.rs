//! A query on a SQLite file as a reference.
//!
//! SQLite lets any column hold any value. A column takes its declared type, or, if it is an expression, that of
//! its values at the start; a value of another type then fails the load instead of being converted.

mod connector;
mod reference;
mod values;

pub use connector::CONNECTOR;

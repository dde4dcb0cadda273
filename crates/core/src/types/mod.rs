//! Tenon's column types: Iceberg's names, held as Arrow types.

mod columns;
mod merge;
mod names;
mod shapes;

pub use columns::{TextKind, find_column, no_such_column};
pub use merge::{are_compatible, merged, widens};
pub use names::{name, parse};
pub use shapes::{
    MAX_DEPTH, TIME, TIMESTAMP, UNSIGNED_LONG, UUID, decimal, key_and_value, list, map, structure, timestamptz,
    with_leaves,
};

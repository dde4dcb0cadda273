//! What the database sources share: copying tables, handing over to the log, and following changes of columns.
//!
//! A table's columns are part of its position, and the log moves both forward. So each row is decoded as it was
//! written, and no history is kept anywhere else. What the log cannot say, such as the values that a new column
//! gave to old rows, is settled by copying the table again. The price is that copy.

mod address;
mod bookmark;
mod changes;
mod copy;
mod definition;
mod follow;
mod group;
mod joined;
mod kept;
pub mod keys;
mod point;
mod query;
mod range;
mod reread;
mod server;
mod socket;
mod source;
mod table;
mod tls;
mod tracked;
mod waiting;

pub use address::{Address, TlsMode};
pub use bookmark::held_point;
pub use changes::Changes;
pub use copy::CopySettings;
pub use definition::{Alteration, ColumnOrigin, Definition, SourceColumn, Swap};
pub use kept::Kept;
pub use point::Point;
pub use query::Query;
pub use range::{End, Key, Range, RangeReader};
pub use server::{LogReader, ReadLog, Server, Snapshot};
pub use socket::Socket;
pub use source::DatabaseSource;
pub use table::Table;
pub use tracked::Tracked;

/// A reference has no line of its own in the summary for them.
pub fn warn_of_unheld(count: u64) {
    if count > 0 {
        tracing::warn!("a reference query had {count} {}", tenon_core::Count::UnheldValues);
    }
}

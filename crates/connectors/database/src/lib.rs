//! What the database sources share: copying tables, handing over to the log, and following changes of columns.
//!
//! A table's columns are part of its position, and the log moves both forward. So each row is decoded as it was
//! written, and no history is kept anywhere else. What the log cannot say, such as the values that a new column
//! gave to old rows, is settled by copying the table again. The price is that copy.

mod address;
mod blame;
mod bookmark;
mod capture;
mod cascade;
mod certificate;
mod changes;
mod copiers;
mod copy;
mod definition;
mod follow;
mod gathered;
mod group;
mod joined;
mod kept;
pub mod keys;
mod live;
mod pin;
mod point;
mod pool;
mod present;
mod query;
mod range;
mod reread;
mod server;
mod socket;
mod source;
mod table;
mod tls;
mod tracked;
mod unfit;
mod waiting;

pub use address::{Address, ChannelBinding, Parameter, Scheme, TlsMode};
pub use blame::{Blame, check_all};
pub use bookmark::held_point;
pub use cascade::{Action, ForeignKey, Watched};
pub use changes::{Changes, Logged, Mark, Redefinition};
pub use copy::CopySettings;
pub use definition::{Alteration, ColumnOrigin, Contents, Definition, Hidden, Part, SourceColumn, Swap};
pub use kept::Kept;
pub use pin::Pin;
pub use point::Point;
pub use pool::Pool;
pub use query::Query;
pub use range::{End, Key, OnRows, Range, RangeReader};
pub use server::{LogReader, ReadLog, Server, Snapshot, Standing};
pub use socket::Socket;
pub use source::DatabaseSource;
pub use table::Table;
pub use tracked::Tracked;
pub use unfit::Unfits;

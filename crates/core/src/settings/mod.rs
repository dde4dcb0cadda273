//! The parts of a checked spec that connectors and joins are built from.

mod file;
mod iceberg;
mod join;
mod kafka;
mod table;

pub use file::{CsvOptions, FileOptions, Format, HeaderLine};
pub use iceberg::{CatalogSettings, IcebergSettings, Maintenance, PartitionField, RestSettings};
pub use join::{JoinSettings, JoinType, KeyPair, MESSAGE_KEY, Merge, OnChange, Select};
pub use kafka::{Cluster, StartFrom};
pub use table::{Column, CopySettings, EpochUnit, Role, SourceTable, TimeFormat, WriteMode};

pub type Name = crate::Located<String>;

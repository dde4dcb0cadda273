use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use tenon_core::{Name, Secret};

/// How Iceberg tables are written.
#[derive(Clone, Copy, Debug)]
pub struct IcebergSettings {
    /// The least that a table has.
    pub format_version: u8,
    /// Absent if it is the table's own.
    pub target_file_size: Option<usize>,
    pub maintenance: Option<Maintenance>,
}

#[derive(Clone, Copy, Debug)]
pub struct Maintenance {
    pub compact: bool,
    pub expire: bool,
    /// This and the next are the table's own if absent.
    pub keep_snapshots: Option<usize>,
    pub keep_for: Option<Duration>,
    /// How many of Tenon's snapshots stay if nothing says for how long.
    pub most_snapshots: usize,
    pub delete_after: Duration,
    pub orphans_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionField {
    pub column: Name,
    /// As Iceberg spells it, such as `day` or `bucket[16]`.
    pub transform: String,
}

#[derive(Clone, Debug)]
pub enum CatalogSettings {
    Embedded { folder: PathBuf },
    Rest(RestSettings),
}

pub type SecretProperties = BTreeMap<String, Secret>;

#[derive(Clone, Debug, Default)]
pub struct RestSettings {
    pub uri: String,
    pub warehouse: Option<String>,
    pub prefix: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
    pub token: Option<Secret>,
    /// The token endpoint, if it is not the catalog's own.
    pub token_uri: Option<String>,
    pub properties: SecretProperties,
}

use std::path::PathBuf;
use std::time::Duration;

use tenon_core::settings::{CatalogSettings, Column, FileOptions, JoinSettings, Name, SourceTable};
use tenon_core::{Address, Error, Located};

/// A pipeline that passed every check that needs no server. Its paths no longer depend on the spec's folder.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub source: Located<SourceSpec>,
    pub sink: Located<SinkSpec>,
    pub commit_interval: Duration,
    pub dead_letter: Option<PathBuf>,
    pub tables: Vec<TableSpec>,
    pub warnings: Vec<Error>,
}

#[derive(Clone, Debug)]
pub enum SourceSpec {
    Mysql { address: Address, server_id: Option<u32>, chunk_rows: u64 },
    File { folder: PathBuf, options: FileOptions },
}

#[derive(Clone, Debug)]
pub enum SinkSpec {
    Iceberg { catalog: CatalogSettings, namespace: Option<String> },
    File { folder: PathBuf, options: FileOptions },
}

#[derive(Clone, Debug)]
pub struct TableSpec {
    pub source: SourceTable,
    /// For Iceberg, with its namespace.
    pub target: Name,
    pub create: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub join: JoinSettings,
    pub reference: Located<ReferenceSpec>,
    pub loading: Loading,
    pub cold_start: ColdStart,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReferenceSpec {
    Mysql { address: Address, query: String },
    Postgres { address: Address, query: String },
    Sqlite { path: PathBuf, query: String },
    File { path: PathBuf, options: FileOptions, columns: Option<Vec<Column>> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loading {
    pub min_rows: usize,
    pub max_rows: usize,
    pub refresh: Duration,
}

/// What happens to a batch that arrives before the reference's first load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColdStart {
    Wait,
    /// After this long, batches are all misses. `pass` is a wait of zero.
    WaitAtMost(Duration),
    Drop,
}

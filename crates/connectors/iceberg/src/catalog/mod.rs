mod connect;
mod embedded;
mod http;
pub mod metadata_file;
mod reply;
mod rest;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use iceberg::spec::{FormatVersion, Schema, SnapshotRef, SnapshotReference};
use iceberg::spec::{TableMetadata, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use tenon_core::{Error, Result};
use uuid::Uuid;

pub use self::connect::connect;
pub use self::embedded::Embedded;
use crate::properties::{Lookup, Properties};
use crate::storage::{Storage, file_name, is_within};

pub const DELETES_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";
pub const DATA_PATHS: [&str; 3] = ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
pub const METADATA_PATH: &str = "write.metadata.path";

/// A table as it stood when it was loaded.
#[derive(Clone)]
pub struct Table {
    pub metadata: Arc<TableMetadata>,
    pub storage: Storage,
}

impl Table {
    fn folder(&self, properties: &[&str], usual: &str) -> String {
        let chosen = self.metadata.properties().first_of(properties).map(|path| path.trim_end_matches('/').to_owned());
        chosen.unwrap_or_else(|| self.own_folder(usual))
    }

    /// In the table's location, wherever its properties send new files.
    pub fn own_folder(&self, name: &str) -> String {
        format!("{}/{name}", self.metadata.location().trim_end_matches('/'))
    }

    pub fn data_path(&self, file: &str) -> String {
        format!("{}/{file}", self.folder(&DATA_PATHS, "data"))
    }

    pub fn metadata_path(&self, file: &str) -> String {
        format!("{}/{file}", self.folder(&[METADATA_PATH], "metadata"))
    }

    /// All that its files are written to, now or by default.
    pub fn folders(&self) -> BTreeSet<String> {
        let chosen = [self.folder(&DATA_PATHS, "data"), self.folder(&[METADATA_PATH], "metadata")];
        ["data", "metadata"].map(|name| self.own_folder(name)).into_iter().chain(chosen).collect()
    }

    /// Files that were imported are not the table's to delete, and a folder outside its location may be shared.
    pub fn owns(&self, location: &str) -> bool {
        let is_ours = || self.wrote(location) || location.ends_with(".metadata.json");
        is_within(location, self.metadata.location())
            || (is_ours() && self.folders().iter().any(|folder| is_within(location, folder)))
    }

    /// Its first half is taken from both ends of the table's UUID, which marks a file as Tenon's and as this table's.
    pub fn new_file_id(&self) -> Uuid {
        let (start, end) = self.metadata.uuid().as_u64_pair();
        Uuid::from_u64_pair(start & !0xffff | end & 0xffff, Uuid::new_v4().as_u64_pair().1)
    }

    /// The start of a UUID may be only a time, which is too little where tables share a folder.
    pub fn wrote(&self, location: &str) -> bool {
        let name = file_name(location);
        let uuid = self.metadata.uuid().to_string();
        let end = if is_within(location, self.metadata.location()) { "" } else { &uuid[32..] };
        name.contains(&format!("{}{end}", &uuid[..14])) && !name.contains(&uuid)
    }
}

pub struct NewTable {
    pub schema: Schema,
    pub partitioning: UnboundPartitionSpec,
    pub format: FormatVersion,
    pub properties: Properties,
}

/// A snapshot, and then those before it that have not expired.
pub fn ancestors_of(metadata: &TableMetadata, id: Option<i64>) -> impl Iterator<Item = &SnapshotRef> {
    let parent = |snapshot: &&SnapshotRef| metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
    std::iter::successors(id.and_then(|id| metadata.snapshot_by_id(id)), parent).take(metadata.snapshots().len())
}

pub type References = HashMap<String, SnapshotReference>;

/// The branches and tags, which the `iceberg` crate shows only in its JSON.
pub fn references(metadata: &TableMetadata) -> Result<References> {
    #[derive(serde::Deserialize)]
    struct Part {
        refs: Option<References>,
    }
    let part = serde_json::to_vec(metadata).and_then(|json| serde_json::from_slice::<Part>(&json));
    Ok(part.map_err(Error::failed)?.refs.unwrap_or_default())
}

pub enum Committed {
    Landed(Box<TableMetadata>),
    /// A requirement no longer held, as far as the catalog's reason can be trusted.
    Conflict(String),
}

/// Tables go by their full names, with dots between the levels.
pub trait Catalog: Send + Sync {
    fn load(&self, name: &str) -> Result<Option<Table>>;

    /// Creates the namespace too. It is no fault if someone else got there first.
    fn create(&self, name: &str, table: &NewTable) -> Result<()>;

    /// After a transient error, the commit may or may not have happened.
    fn commit(&self, name: &str, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<Committed>;

    /// None if there is no such namespace.
    fn list(&self, namespace: &str) -> Result<Vec<String>>;

    /// With its files. It is no fault if it is gone already.
    fn remove(&self, name: &str) -> Result<()>;
}

pub fn split_name(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// `a`, then `a.b`, for the namespace `a.b`.
fn ancestors(namespace: &str) -> impl Iterator<Item = &str> {
    namespace.match_indices('.').map(|(at, _)| &namespace[..at]).chain([namespace])
}

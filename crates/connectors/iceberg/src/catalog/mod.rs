mod connect;
mod embedded;
mod http;
mod rest;

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{FormatVersion, MAIN_BRANCH, Schema, SnapshotRef, SnapshotReference, SnapshotRetention};
use iceberg::spec::{TableMetadata, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use tenon_core::{Error, Result};
use uuid::Uuid;

pub use self::connect::connect;
use crate::storage::{Properties, Storage, file_name};

pub const DELETES_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";

/// A table as it stood when it was loaded.
#[derive(Clone)]
pub struct Table {
    pub metadata: Arc<TableMetadata>,
    pub storage: Storage,
}

impl Table {
    pub fn path(&self, folder: &str, file: &str) -> String {
        format!("{}/{folder}/{file}", self.metadata.location().trim_end_matches('/'))
    }

    /// It starts as the table's own UUID does, which marks a file as Tenon's and as this table's.
    pub fn new_file_id(&self) -> Uuid {
        const RANDOM: u128 = (1 << 80) - 1;
        Uuid::from_u128(self.metadata.uuid().as_u128() & !RANDOM | Uuid::new_v4().as_u128() & RANDOM)
    }

    pub fn wrote(&self, location: &str) -> bool {
        let name = file_name(location);
        let uuid = self.metadata.uuid().to_string();
        name.contains(&uuid[..14]) && !name.contains(&uuid)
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

/// The branches and tags, which the `iceberg` crate shows only in its JSON.
pub fn references(metadata: &TableMetadata) -> Result<HashMap<String, SnapshotReference>> {
    let mut json = serde_json::to_value(metadata).map_err(Error::failed)?;
    serde_json::from_value::<Option<_>>(json["refs"].take()).map(Option::unwrap_or_default).map_err(Error::failed)
}

pub fn retention_of_main(metadata: &TableMetadata) -> Result<SnapshotRetention> {
    let main = references(metadata)?.remove(MAIN_BRANCH);
    Ok(main.map_or(SnapshotRetention::branch(None, None, None), |main| main.retention))
}

/// Tables go by their full names, with dots between the levels.
pub trait Catalog: Send + Sync {
    fn load(&self, name: &str) -> Result<Option<Table>>;

    /// Creates the namespace too. It is no fault if someone else got there first.
    fn create(&self, name: &str, table: &NewTable) -> Result<()>;

    /// `None` if a requirement no longer held. After a transient error, the commit may or may not have happened.
    fn commit(
        &self,
        name: &str,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>>;
}

fn split_name(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// `a`, then `a.b`, for the namespace `a.b`.
fn ancestors(namespace: &str) -> impl Iterator<Item = &str> {
    namespace.match_indices('.').map(|(at, _)| &namespace[..at]).chain([namespace])
}

//! Takes old snapshots out of the table's metadata, and leaves a note by which their files are deleted later.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use iceberg::TableUpdate;
use iceberg::spec::{SnapshotRef, TableMetadata};
use tenon_core::{Result, now_millis};

use super::notes::{self, Note, Notes};
use super::retention::{Due, due};
use crate::catalog::{ancestors_of, references};
use crate::open::Open;
use crate::position;
use crate::properties::Lookup;
use crate::remote::{Outcome, Remote};
use crate::settings::Maintenance;

/// Snapshots come of age without any commit.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(60);

pub fn is_allowed(metadata: &TableMetadata) -> bool {
    metadata.properties().flag("gc.enabled").unwrap_or(true)
}

/// Returns the table as it is afterwards, unless nothing seemed due.
pub fn expire(remote: &Remote, open: &Open, settings: &Maintenance, notes: &Notes) -> Result<Option<TableMetadata>> {
    if due(&open.table.metadata, &open.references, settings, now_millis()).is_empty() {
        return Ok(None);
    }
    // A tag may have been set since the last commit, and no requirement would catch that.
    let Some(table) = remote.load()? else { return Ok(None) };
    let metadata = &table.metadata;
    let due = due(metadata, &references(metadata)?, settings, now_millis());
    let is_as_we_left_it = metadata.current_snapshot_id() == open.table.metadata.current_snapshot_id();
    if due.is_empty() || !is_allowed(metadata) || !is_as_we_left_it {
        return Ok(Some(Arc::unwrap_or_clone(table.metadata)));
    }
    if !due.snapshots.is_empty() && table.storage.may_delete(metadata.location()) {
        notes.write(&table, note(metadata, &due.snapshots))?;
    }
    let (Outcome::Landed(now) | Outcome::Overtaken { now, .. }) = remote.publish(metadata, &updates(metadata, due))?;
    Ok(Some(now))
}

fn note(metadata: &TableMetadata, ids: &BTreeSet<i64>) -> Note {
    let (expired, stayed): (Vec<_>, Vec<_>) = metadata.snapshots().partition(|one| ids.contains(&one.snapshot_id()));
    let newest = expired.iter().map(|snapshot| snapshot.sequence_number()).max();
    let line = ancestors_of(metadata, metadata.current_snapshot_id());
    let mut later = Vec::from_iter(line.take_while(|snapshot| Some(snapshot.sequence_number()) > newest));
    later.pop();
    let implied: HashSet<i64> =
        later.iter().filter(|one| position::is_ours(one)).map(|one| one.snapshot_id()).collect();
    let list = |snapshot: &SnapshotRef| snapshot.manifest_list().to_owned();
    Note {
        version: notes::VERSION,
        table: metadata.uuid().to_string(),
        expired_at: now_millis(),
        snapshots: expired.into_iter().map(|snapshot| (snapshot.snapshot_id(), list(snapshot))).collect(),
        stayed: stayed.into_iter().filter(|snapshot| !implied.contains(&snapshot.snapshot_id())).map(list).collect(),
    }
}

fn updates(metadata: &TableMetadata, Due { snapshots, references }: Due) -> Vec<TableUpdate> {
    let mut updates =
        Vec::from_iter(references.into_iter().map(|ref_name| TableUpdate::RemoveSnapshotRef { ref_name }));
    for &snapshot_id in &snapshots {
        updates.extend(
            metadata.statistics_for_snapshot(snapshot_id).map(|_| TableUpdate::RemoveStatistics { snapshot_id }),
        );
        let of_partitions = metadata.partition_statistics_for_snapshot(snapshot_id);
        updates.extend(of_partitions.map(|_| TableUpdate::RemovePartitionStatistics { snapshot_id }));
        // Some catalogs take only one id in each update.
        updates.push(TableUpdate::RemoveSnapshots { snapshot_ids: vec![snapshot_id] });
    }
    let removals = position::unneeded_properties(metadata, |snapshot| !snapshots.contains(&snapshot.snapshot_id()));
    updates.extend((!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals }));
    updates
}

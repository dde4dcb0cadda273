//! Takes old snapshots out of the table's metadata, and leaves a note by which their files are deleted later.

use std::collections::HashSet;

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef, TableMetadata};
use serde::{Deserialize, Serialize};
use tenon_core::settings::Maintenance;
use tenon_core::{Error, Result, now_millis};

use crate::catalog::{ancestors_of, references};
use crate::open::Open;
use crate::remote::{Outcome, Remote};

const DEFAULT_KEPT: usize = 100;
pub const NOTES: &str = "metadata/tenon-expired";
pub const NOTE_VERSION: u32 = 1;

/// Written before the expiry, so it counts only if its snapshots are gone. Tables hold these, so they are a stored format.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub version: u32,
    pub table: String,
    /// When, in milliseconds since 1970.
    pub expired_at: i64,
    /// Each with its manifest list.
    pub snapshots: Vec<(i64, String)>,
    /// The list of the oldest snapshot of `main` that stayed.
    pub successor: String,
}

pub fn is_allowed(metadata: &TableMetadata) -> bool {
    metadata.properties().get("gc.enabled").is_none_or(|enabled| enabled.eq_ignore_ascii_case("true"))
}

/// Those that are due, if there are enough to be worth a commit.
fn due<'a>(metadata: &'a TableMetadata, settings: &Maintenance) -> Result<Vec<&'a SnapshotRef>> {
    let property = |name: &str| metadata.properties().get(name)?.parse::<u64>().ok();
    let kept = settings.keep_snapshots.or(property("history.expire.min-snapshots-to-keep").map(|count| count as usize));
    let age = settings.keep_for.map(|age| age.as_millis() as u64).or(property("history.expire.max-snapshot-age-ms"));
    let (kept, cutoff) = (kept.unwrap_or(DEFAULT_KEPT).max(1), now_millis().saturating_sub_unsigned(age.unwrap_or(0)));

    let mut due = Vec::from_iter(metadata.snapshots());
    due.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.sequence_number()));
    due.drain(..kept.min(due.len()));
    due.retain(|snapshot| snapshot.timestamp_ms() <= cutoff);
    if due.len() < kept.div_ceil(10) {
        return Ok(Vec::new());
    }
    // The position is found through the history of `main`, so that is never cut above its newest.
    let on_main = Vec::from_iter(ancestors_of(metadata, metadata.current_snapshot_id()));
    let mut needed: HashSet<i64> = on_main.iter().take(kept).map(|snapshot| snapshot.snapshot_id()).collect();
    for (name, reference) in references(metadata)? {
        let depth = if reference.is_branch() && name != MAIN_BRANCH { usize::MAX } else { 1 };
        let shared = |snapshot: &&SnapshotRef| on_main.iter().any(|main| main.snapshot_id() == snapshot.snapshot_id());
        needed.insert(reference.snapshot_id);
        needed.extend(
            ancestors_of(metadata, Some(reference.snapshot_id))
                .take(depth)
                .take_while(|one| !shared(one))
                .map(|one| one.snapshot_id()),
        );
    }
    due.retain(|snapshot| !needed.contains(&snapshot.snapshot_id()));
    Ok(if due.len() < kept.div_ceil(10) { Vec::new() } else { due })
}

/// Returns whether it expired any.
pub fn expire(remote: &Remote, open: &mut Open, settings: &Maintenance) -> Result<bool> {
    if due(&open.table.metadata, settings)?.is_empty() {
        return Ok(false);
    }
    // A tag may have been set since the last commit, and no requirement would catch that.
    let Some(fresh) = remote.load()? else { return Ok(false) };
    open.rebase(remote, std::sync::Arc::unwrap_or_clone(fresh.metadata))?;
    let metadata = open.table.metadata.clone();
    let due = due(&metadata, settings)?;
    let ids = Vec::from_iter(due.iter().map(|snapshot| snapshot.snapshot_id()));
    let staying = ancestors_of(&metadata, metadata.current_snapshot_id())
        .take_while(|snapshot| !ids.contains(&snapshot.snapshot_id()));
    let Some(successor) = staying.last().filter(|_| !ids.is_empty() && is_allowed(&metadata)) else { return Ok(false) };

    let note = Note {
        version: NOTE_VERSION,
        table: metadata.uuid().to_string(),
        expired_at: now_millis(),
        snapshots: due.iter().map(|snapshot| (snapshot.snapshot_id(), snapshot.manifest_list().to_owned())).collect(),
        successor: successor.manifest_list().to_owned(),
    };
    let location = open.table.path(NOTES, &format!("{:015}-{}.json", note.expired_at, open.table.new_file_id()));
    open.table.storage.write(&location, &serde_json::to_vec(&note).map_err(Error::failed)?)?;

    let described = ids.iter().filter(|id| metadata.statistics_for_snapshot(**id).is_some());
    let mut updates = Vec::from_iter(described.map(|&snapshot_id| TableUpdate::RemoveStatistics { snapshot_id }));
    // Some catalogs take only one id in each update.
    updates.extend(ids.iter().map(|id| TableUpdate::RemoveSnapshots { snapshot_ids: vec![*id] }));
    let (Outcome::Landed(now) | Outcome::Overtaken { now, .. }) = remote.publish(&metadata, &updates)?;
    open.rebase(remote, now).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_1_is_read_and_written_to_the_letter() {
        let json = r#"{"version":1,"table":"u","expiredAt":7,"snapshots":[[1,"s3://b/snap-1.avro"]],"successor":"s3://b/snap-2.avro"}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Note>(json).unwrap()).unwrap(), json);
    }
}

//! Takes old snapshots out of the table's metadata, and leaves a note by which their files are deleted later.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef, SnapshotRetention, TableMetadata};
use serde::{Deserialize, Serialize};
use tenon_core::{Error, Result, now_millis};

use crate::catalog::{ancestors_of, references, retention_of_main};
use crate::open::Open;
use crate::remote::{Outcome, Remote};
use crate::settings::Maintenance;

/// Snapshots come of age without any commit.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_KEPT: usize = 100;
pub const NOTES: &str = "metadata/tenon-expired";
pub const NOTE_VERSION: u32 = 1;

/// Written before the expiry, so it counts only if its snapshots are gone. A stored format.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub version: u32,
    pub table: String,
    /// When, in milliseconds since 1970.
    pub expired_at: i64,
    /// Each with its manifest list.
    pub snapshots: Vec<(i64, String)>,
    /// The lists of the oldest snapshot of `main` that stayed, and of all that stayed outside its history.
    pub stayed: Vec<String>,
}

pub fn is_allowed(metadata: &TableMetadata) -> bool {
    metadata.properties().get("gc.enabled").is_none_or(|enabled| enabled.eq_ignore_ascii_case("true"))
}

/// Those that are due, if there are enough to be worth a commit.
fn due<'a>(
    metadata: &'a TableMetadata,
    main: &SnapshotRetention,
    settings: &Maintenance,
) -> Result<Vec<&'a SnapshotRef>> {
    let (main_count, main_age) = match *main {
        SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, .. } => {
            (min_snapshots_to_keep.map(i64::from), max_snapshot_age_ms)
        }
        SnapshotRetention::Tag { .. } => (None, None),
    };
    let of_table = |of_main: Option<i64>, name: &str| {
        u64::try_from(of_main.or_else(|| metadata.properties().get(name)?.parse().ok())?).ok()
    };
    let kept = settings
        .keep_snapshots
        .or(of_table(main_count, "history.expire.min-snapshots-to-keep").map(|count| count as usize));
    let age = settings
        .keep_for
        .map(|age| age.as_millis() as u64)
        .or(of_table(main_age, "history.expire.max-snapshot-age-ms"));
    let kept = kept.unwrap_or(DEFAULT_KEPT).max(1);
    let cutoff = now_millis().saturating_sub_unsigned(age.unwrap_or(0));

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

/// Returns the table as it is afterwards, unless nothing seemed due.
pub fn expire(remote: &Remote, open: &Open, settings: &Maintenance) -> Result<Option<TableMetadata>> {
    if due(&open.table.metadata, &open.retention, settings)?.is_empty() {
        return Ok(None);
    }
    // A tag may have been set since the last commit, and no requirement would catch that.
    let Some(table) = remote.load()? else { return Ok(None) };
    let metadata = &table.metadata;
    let due = due(metadata, &retention_of_main(metadata)?, settings)?;
    let is_as_we_left_it = metadata.current_snapshot_id() == open.table.metadata.current_snapshot_id();
    if due.is_empty() || !is_allowed(metadata) || !is_as_we_left_it {
        return Ok(Some(Arc::unwrap_or_clone(table.metadata)));
    }
    let ids = BTreeSet::from_iter(due.iter().map(|snapshot| snapshot.snapshot_id()));
    let stays = |snapshot: &&SnapshotRef| !ids.contains(&snapshot.snapshot_id());
    let line = ancestors_of(metadata, metadata.current_snapshot_id()).take_while(stays);
    let mut above_oldest = Vec::from_iter(line.map(|snapshot| snapshot.snapshot_id()));
    above_oldest.pop();
    let stayed = metadata.snapshots().filter(stays).filter(|snapshot| !above_oldest.contains(&snapshot.snapshot_id()));

    let note = Note {
        version: NOTE_VERSION,
        table: metadata.uuid().to_string(),
        expired_at: now_millis(),
        snapshots: due.iter().map(|snapshot| (snapshot.snapshot_id(), snapshot.manifest_list().to_owned())).collect(),
        stayed: stayed.map(|snapshot| snapshot.manifest_list().to_owned()).collect(),
    };
    let location = table.path(NOTES, &format!("{:015}-{}.json", note.expired_at, table.new_file_id()));
    table.storage.write(&location, &serde_json::to_vec(&note).map_err(Error::failed)?)?;

    let described = ids.iter().filter(|id| metadata.statistics_for_snapshot(**id).is_some());
    let mut updates = Vec::from_iter(described.map(|&snapshot_id| TableUpdate::RemoveStatistics { snapshot_id }));
    // Some catalogs take only one id in each update.
    updates.extend(ids.iter().map(|id| TableUpdate::RemoveSnapshots { snapshot_ids: vec![*id] }));
    let (Outcome::Landed(now) | Outcome::Overtaken { now, .. }) = remote.publish(metadata, &updates)?;
    Ok(Some(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_1_is_read_and_written_to_the_letter() {
        let json = r#"{"version":1,"table":"u","expiredAt":7,"snapshots":[[1,"/1.avro"]],"stayed":["/2.avro"]}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Note>(json).unwrap()).unwrap(), json);
    }
}

//! Deletes the files of expired snapshots, and orphans. Each step can be repeated after a crash.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use iceberg::spec::{SnapshotRef, TableMetadata};
use tenon_core::{Result, Stop, now_millis};

use super::expiry::{NOTE_VERSION, NOTES, Note};
use crate::catalog::{Table, ancestors_of};
use crate::contents::{Contents, Manifest, parse_list};
use crate::storage::{file_name, is_within};
use crate::{in_parallel, position};

/// Reads the table as it is now.
pub type Load<'a> = &'a dyn Fn() -> Result<Table>;

/// The manifests and the files that some snapshots need.
#[derive(Default)]
struct Reach {
    manifests: HashSet<String>,
    files: HashSet<String>,
}

impl Reach {
    /// Adds a snapshot, except for the manifests that `beside` has. One that is expired may be partly deleted.
    fn add(&mut self, table: &Table, list: &str, is_expired: bool, known: &Contents, beside: &Reach) -> Result<()> {
        let read = |location: &str| {
            if is_expired { table.storage.read_if_present(location) } else { table.storage.read(location).map(Some) }
        };
        let mut listed = read(list)?.map_or(Ok(Vec::new()), |bytes| parse_list(list, &bytes))?;
        listed.retain(|manifest| {
            !beside.manifests.contains(&manifest.manifest_path) && self.manifests.insert(manifest.manifest_path.clone())
        });
        let paths =
            |manifest: &Manifest| Vec::from_iter(manifest.entries.iter().map(|entry| entry.file.path().to_owned()));
        let files = in_parallel(listed, |listing| {
            match known.manifests.iter().find(|known| known.listing.manifest_path == listing.manifest_path) {
                Some(known) => Ok(paths(known)),
                None => read(&listing.manifest_path)?
                    .map_or(Ok(Vec::new()), |bytes| Ok(paths(&Manifest::parse(&listing, &bytes)?))),
            }
        })?;
        self.files.extend(files.into_iter().flatten());
        Ok(())
    }
}

/// A file is live over one unbroken stretch of our history. So of those snapshots, the two ends stand for all.
fn witnesses(metadata: &TableMetadata) -> impl Iterator<Item = &SnapshotRef> {
    let line = Vec::from_iter(ancestors_of(metadata, metadata.current_snapshot_id()));
    let between: HashSet<i64> =
        line.iter().take(line.len().saturating_sub(1)).skip(1).map(|snapshot| snapshot.snapshot_id()).collect();
    metadata
        .snapshots()
        .filter(move |snapshot| !between.contains(&snapshot.snapshot_id()) || !position::is_ours(snapshot))
}

/// This table's, oldest first, each with its location. Those that `is_wanted` refuses by their time are not read.
fn notes(table: &Table, mut is_wanted: impl FnMut(i64) -> bool) -> Result<Vec<(String, Note)>> {
    let mut locations = Vec::from_iter(
        table.storage.list(table.path(NOTES, "").trim_end_matches('/'))?.into_iter().map(|(location, _)| location),
    );
    locations.sort();
    locations.retain(|location| {
        table.wrote(location)
            && file_name(location).split('-').next().and_then(|time| time.parse().ok()).is_some_and(&mut is_wanted)
    });
    let read = in_parallel(locations, |location| {
        // One that a crash cut short was never followed by its expiry.
        let note =
            table.storage.read_if_present(&location)?.and_then(|json| serde_json::from_slice::<Note>(&json).ok());
        Ok(note
            .filter(|note| note.version == NOTE_VERSION && note.table == table.metadata.uuid().to_string())
            .map(|note| (location, note)))
    })?;
    Ok(read.into_iter().flatten().collect())
}

fn delete(table: &Table, locations: impl IntoIterator<Item = String>, stop: &Stop) -> Result<()> {
    // Files that were imported from elsewhere are not the table's to delete.
    let own = Vec::from_iter(locations.into_iter().filter(|location| is_within(location, table.metadata.location())));
    in_parallel(own, |location| stop.check().and_then(|()| table.storage.delete(&location))).map(drop)
}

/// Acts on the notes that are `delay` old. Returns how long it is until the next one is.
pub fn delete_expired(load: Load<'_>, known: &Contents, delay: Duration, stop: &Stop) -> Result<Option<Duration>> {
    let (cutoff, mut next) = (now_millis() - delay.as_millis() as i64, None);
    let notes = notes(&load()?, |time| {
        next = next.or((time > cutoff).then(|| Duration::from_millis((time - cutoff) as u64)));
        time <= cutoff
    })?;
    let Some((_, last)) = notes.last() else { return Ok(next) };
    let (table, nothing, mut kept, mut dead) = (load()?, Reach::default(), Reach::default(), Reach::default());
    witnesses(&table.metadata)
        .try_for_each(|snapshot| kept.add(&table, snapshot.manifest_list(), false, known, &nothing))?;
    // It stands for the snapshots that have expired more lately.
    kept.add(&table, &last.successor, true, known, &nothing)?;

    let expired = notes
        .iter()
        .flat_map(|(_, note)| &note.snapshots)
        .filter(|(id, _)| table.metadata.snapshot_by_id(*id).is_none());
    let lists = Vec::from_iter(expired.map(|(_, list)| list.clone()).filter(|list| *list != last.successor));
    lists.iter().try_for_each(|list| stop.check().and_then(|()| dead.add(&table, list, true, known, &kept)))?;
    let needed: HashSet<&str> = kept.files.iter().chain(&kept.manifests).map(|location| file_name(location)).collect();
    for locations in [
        Vec::from_iter(dead.files),
        Vec::from_iter(dead.manifests),
        lists,
        notes.iter().map(|(location, _)| location.clone()).collect(),
    ] {
        delete(&table, locations.into_iter().filter(|location| !needed.contains(file_name(location))), stop)?;
    }
    Ok(next)
}

/// This writer has nothing uncommitted when this starts, and what any writer begins later is too young.
pub fn delete_orphans(load: Load<'_>, known: &Contents, age: Duration, stop: &Stop) -> Result<()> {
    let (cutoff, table) = (SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH), load()?);
    let mut orphans = Vec::new();
    for folder in ["data", "metadata"] {
        let files = table.storage.list(table.path(folder, "").trim_end_matches('/'))?;
        orphans.extend(
            files
                .into_iter()
                .filter(|(location, time)| *time < cutoff && table.wrote(location))
                .map(|(location, _)| location),
        );
    }
    // Read after the listing, so that it has every commit of a listed file.
    let (table, nothing, mut reach) = (load()?, Reach::default(), Reach::default());
    let kept = table.metadata.snapshots().map(|snapshot| (snapshot.manifest_list().to_owned(), false));
    let expired =
        notes(&table, |_| true)?.into_iter().flat_map(|(_, note)| note.snapshots).map(|(_, list)| (list, true));
    let lists = Vec::from_iter(kept.chain(expired));
    lists.iter().try_for_each(|(list, is_expired)| {
        stop.check().and_then(|()| reach.add(&table, list, *is_expired, known, &nothing))
    })?;
    let named = reach.files.iter().chain(&reach.manifests).chain(lists.iter().map(|(list, _)| list));
    let named: HashSet<&str> = named.map(|location| file_name(location)).collect();
    orphans.retain(|location| !named.contains(file_name(location)));
    if !orphans.is_empty() {
        tracing::info!("{}: deleting {} orphan files", table.metadata.location(), orphans.len());
    }
    delete(&table, orphans, stop)
}

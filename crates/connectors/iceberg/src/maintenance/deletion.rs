//! Deletes the files of expired snapshots, and orphans. Each step can be repeated after a crash.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use iceberg::spec::{ManifestFile, SnapshotRef, TableMetadata};
use tenon_core::{Result, Stop, now_millis};

use super::expiry::{LOOK_INTERVAL, is_allowed};
use super::notes::Notes;
use crate::catalog::Table;
use crate::contents::{Contents, Manifest, parse_list};
use crate::storage::file_name;
use crate::{in_parallel, position};

/// Reads the table as it is now.
pub type Load<'a> = &'a dyn Fn() -> Result<Table>;

/// The manifests and the files that some snapshots need.
#[derive(Default)]
struct Reach {
    manifests: HashSet<String>,
    files: HashSet<String>,
}

/// The files of an expired snapshot may be partly deleted.
fn read(table: &Table, location: &str, is_expired: bool) -> Result<Option<Bytes>> {
    if is_expired { table.storage.read_if_present(location) } else { table.storage.read(location).map(Some) }
}

fn read_list(table: &Table, list: &str, is_expired: bool) -> Result<Vec<ManifestFile>> {
    read(table, list, is_expired)?.map_or(Ok(Vec::new()), |bytes| parse_list(list, &bytes))
}

impl Reach {
    fn add_list(&mut self, table: &Table, list: &str, is_expired: bool, known: &Contents) -> Result<()> {
        self.add(table, read_list(table, list, is_expired)?, is_expired, known)
    }

    fn add(&mut self, table: &Table, mut listed: Vec<ManifestFile>, is_expired: bool, known: &Contents) -> Result<()> {
        listed.retain(|manifest| self.manifests.insert(manifest.manifest_path.clone()));
        let paths =
            |manifest: &Manifest| Vec::from_iter(manifest.entries.iter().map(|entry| entry.file.path().to_owned()));
        let files = in_parallel(listed, |listing| {
            match known.manifests.iter().find(|known| known.listing.manifest_path == listing.manifest_path) {
                Some(known) => Ok(paths(known)),
                None => read(table, &listing.manifest_path, is_expired)?
                    .map_or(Ok(Vec::new()), |bytes| Ok(paths(&Manifest::parse(&listing, &bytes)?))),
            }
        })?;
        self.files.extend(files.into_iter().flatten());
        Ok(())
    }
}

/// The snapshots that between them have every kept file that was added by the sequence number `added_by`.
/// A later commit of ours only takes such files away, so its parent stands for it.
fn witnesses(metadata: &TableMetadata, added_by: i64) -> impl Iterator<Item = &SnapshotRef> {
    metadata.snapshots().filter(move |snapshot| {
        let has_parent = snapshot.parent_snapshot_id().is_some_and(|id| metadata.snapshot_by_id(id).is_some());
        !(has_parent && position::is_ours(snapshot) && snapshot.sequence_number() > added_by)
    })
}

pub fn delete(table: &Table, locations: impl IntoIterator<Item = String>, stop: &Stop) -> Result<()> {
    let own = Vec::from_iter(locations.into_iter().filter(|location| table.owns(location)));
    in_parallel(own, |location| stop.check().and_then(|()| table.storage.delete(&location))).map(drop)
}

/// Acts on the notes that are `delay` old. Returns how long it is until the next one is.
pub fn delete_expired(
    load: Load<'_>,
    kept_notes: &Notes,
    known: &Contents,
    delay: Duration,
    stop: &Stop,
) -> Result<Option<Duration>> {
    let cutoff = now_millis() - delay.as_millis() as i64;
    let mut next = None;
    let mut notes = kept_notes.read(&load()?, |time| {
        let is_first_young = time > cutoff && next.is_none();
        next = next.or(is_first_young.then(|| Duration::from_millis((time - cutoff) as u64)));
        time <= cutoff || is_first_young
    })?;
    // An expiry that failed is followed by another of the same snapshots, from which the delay counts.
    let retried =
        notes.pop_if(|(_, note)| note.expired_at > cutoff).map(|(_, note)| note.snapshots).unwrap_or_default();
    let Some((_, last)) = notes.last() else { return Ok(next) };
    let table = load()?;
    if !is_allowed(&table.metadata) {
        return Ok(Some(LOOK_INTERVAL));
    }
    let (spared, expired): (Vec<_>, Vec<_>) =
        notes.iter().flat_map(|(_, note)| &note.snapshots).partition(|snapshot| {
            table.metadata.snapshot_by_id(snapshot.0).is_some()
                || retried.contains(snapshot)
                || last.stayed.contains(&snapshot.1)
        });
    let lists = Vec::from_iter(expired.into_iter().map(|(_, list)| list.clone()));
    let mut manifests = in_parallel(Vec::from_iter(&lists), |list| read_list(&table, list, true))?.concat();
    let added_by = manifests.iter().map(|manifest| manifest.sequence_number).max().unwrap_or(0);

    let mut kept = Reach::default();
    let mut dead = Reach::default();
    for snapshot in witnesses(&table.metadata, added_by) {
        stop.check().and_then(|()| kept.add_list(&table, snapshot.manifest_list(), false, known))?;
    }
    // These stand for the snapshots that have expired more lately.
    for list in last.stayed.iter().chain(spared.iter().map(|(_, list)| list)) {
        kept.add_list(&table, list, true, known)?;
    }
    manifests.retain(|manifest| !kept.manifests.contains(&manifest.manifest_path));
    dead.add(&table, manifests, true, known)?;
    let needed: HashSet<&str> = kept.files.iter().chain(&kept.manifests).map(|location| file_name(location)).collect();
    for locations in [Vec::from_iter(dead.files), Vec::from_iter(dead.manifests), lists] {
        delete(&table, locations.into_iter().filter(|location| !needed.contains(file_name(location))), stop)?;
    }
    notes.iter().try_for_each(|(location, _)| kept_notes.remove(&table, location))?;
    Ok(next)
}

/// This writer has nothing uncommitted when this starts, and what any other has is too young.
pub fn delete_orphans(load: Load<'_>, notes: &Notes, known: &Contents, age: Duration, stop: &Stop) -> Result<()> {
    let cutoff = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
    let table = load()?;
    let mut orphans = Vec::new();
    for folder in table.folders() {
        let files = table.storage.list(&folder)?;
        orphans.extend(
            files
                .into_iter()
                .filter(|(location, time)| *time < cutoff && table.wrote(location))
                .map(|(location, _)| location),
        );
    }
    // Read after the listing, so that it has every commit of a listed file.
    let table = load()?;
    let mut reach = Reach::default();
    if !is_allowed(&table.metadata) {
        return Ok(());
    }
    let kept = table.metadata.snapshots().map(|snapshot| (snapshot.manifest_list().to_owned(), false));
    let expired =
        notes.read(&table, |_| true)?.into_iter().flat_map(|(_, note)| note.snapshots).map(|(_, list)| (list, true));
    let lists = Vec::from_iter(kept.chain(expired));
    lists.iter().try_for_each(|(list, is_expired)| {
        stop.check().and_then(|()| reach.add_list(&table, list, *is_expired, known))
    })?;
    let named = reach.files.iter().chain(&reach.manifests).chain(lists.iter().map(|(list, _)| list));
    let named: HashSet<&str> = named.map(|location| file_name(location)).collect();
    orphans.retain(|location| !named.contains(file_name(location)));
    if !orphans.is_empty() {
        tracing::info!("{}: deleting {} orphan files", table.metadata.location(), orphans.len());
    }
    delete(&table, orphans, stop)
}

//! Reads and writes the manifests of a snapshot.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, FormatVersion, Manifest, ManifestEntry, ManifestFile, ManifestList};
use iceberg::spec::{ManifestListWriter, ManifestWriter, ManifestWriterBuilder, Operation, Snapshot};
use iceberg::spec::{SchemaRef, SnapshotSummaryCollector, Summary};
use tenon_core::{Context, Result, now_millis};
use uuid::Uuid;

use crate::catalog::Table;
use crate::changes::Delta;
use crate::{block_on, failure};

/// Each total in a snapshot's summary, with the counts that raise and lower it.
const TOTALS: [(&str, &str, &str); 6] = [
    ("total-records", "added-records", "deleted-records"),
    ("total-data-files", "added-data-files", "deleted-data-files"),
    ("total-delete-files", "added-delete-files", "removed-delete-files"),
    ("total-files-size", "added-files-size", "removed-files-size"),
    ("total-position-deletes", "added-position-deletes", "removed-position-deletes"),
    ("total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"),
];

/// The current snapshot's manifests that list any live file.
pub fn manifests(table: &Table) -> Result<Vec<ManifestFile>> {
    let Some(snapshot) = table.metadata.current_snapshot() else { return Ok(Vec::new()) };
    let list = ManifestList::parse_with_version(&table.storage.read(snapshot.manifest_list())?, FormatVersion::V2);
    let manifests = list.map_err(failure).within(snapshot.manifest_list())?.consume_entries().into_iter();
    Ok(manifests.filter(|manifest| manifest.has_added_files() || manifest.has_existing_files()).collect())
}

/// With the sequence numbers that they inherit from their manifests.
pub fn live_entries(table: &Table, manifests: &[ManifestFile]) -> Result<Vec<ManifestEntry>> {
    let mut entries = Vec::new();
    for manifest in manifests {
        let path = &manifest.manifest_path;
        let parsed = Manifest::parse_avro(&table.storage.read(path)?).map_err(failure).within(path)?;
        for entry in parsed.entries().iter().filter(|entry| entry.is_alive()) {
            let mut entry = ManifestEntry::clone(entry);
            entry.sequence_number.get_or_insert(manifest.sequence_number);
            entry.file_sequence_number.get_or_insert(manifest.sequence_number);
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// Writes the files of the snapshot that follows the table's current one.
pub fn write(table: &Table, schema: &SchemaRef, delta: &Delta, own_summary: (String, String)) -> Result<Snapshot> {
    let metadata = &table.metadata;
    let (commit, sequence_number) = (Uuid::new_v4(), metadata.next_sequence_number());
    let id = (commit.as_u64_pair().0 ^ commit.as_u64_pair().1) as i64 & i64::MAX;
    let mut carried = manifests(table)?;
    let removed = if delta.truncates { live_entries(table, &std::mem::take(&mut carried))? } else { Vec::new() };

    let partitioning = metadata.default_partition_spec();
    let (mut written, mut counts) = (Vec::new(), SnapshotSummaryCollector::default());
    for (is_data, added) in [(true, &delta.data), (false, &delta.deletes)] {
        let removed: Vec<_> =
            removed.iter().filter(|entry| (entry.content_type() == DataContentType::Data) == is_data).collect();
        if added.is_empty() && removed.is_empty() {
            continue;
        }
        let output = table.storage.output(&table.path("metadata", &format!("{commit}-m{}.avro", written.len())))?;
        let builder = ManifestWriterBuilder::new(output, Some(id), schema.clone(), (**partitioning).clone());
        let mut manifest: ManifestWriter = if is_data { builder.build_v2_data() } else { builder.build_v2_deletes() };
        for file in added {
            counts.add_file(file, schema.clone(), partitioning.clone());
            // With no sequence number of its own, it inherits the snapshot's.
            manifest.add_file(file.clone(), -1).map_err(failure)?;
        }
        for entry in removed {
            counts.remove_file(&entry.data_file, schema.clone(), partitioning.clone());
            let sequence_number = entry.sequence_number.unwrap_or_default();
            manifest
                .add_delete_file(entry.data_file.clone(), sequence_number, entry.file_sequence_number)
                .map_err(failure)?;
        }
        written.push(block_on(async { manifest.write_manifest_file().await.map_err(failure) })?);
    }

    let list_location = table.path("metadata", &format!("snap-{id}-0-{commit}.avro"));
    let output = table.storage.output(&list_location)?;
    block_on(async {
        let writer = output.writer().await.map_err(failure)?;
        let mut list = ManifestListWriter::v2(writer, id, metadata.current_snapshot_id(), sequence_number);
        list.add_manifests(written.into_iter().chain(carried)).map_err(failure)?;
        list.close().await.map_err(failure)
    })?;
    table.storage.seal(&list_location)?;

    let mut properties = with_totals(counts.build(), metadata.current_snapshot().map(|parent| parent.summary()));
    properties.extend([own_summary]);
    let operation = match (delta.data.is_empty(), delta.deletes.is_empty() && !delta.truncates) {
        (_, true) => Operation::Append,
        (true, false) => Operation::Delete,
        (false, false) => Operation::Overwrite,
    };
    Ok(Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(metadata.current_snapshot_id())
        .with_sequence_number(sequence_number)
        .with_timestamp_ms(now_millis().max(metadata.last_updated_ms()))
        .with_manifest_list(list_location)
        .with_summary(Summary { operation, additional_properties: properties })
        .with_schema_id(schema.schema_id())
        .build())
}

/// A total that the parent does not state is not known, and is left out.
fn with_totals(mut counts: HashMap<String, String>, parent: Option<&Summary>) -> HashMap<String, String> {
    let number = |properties: &HashMap<String, String>, name: &str| properties.get(name)?.parse::<u64>().ok();
    for (total, added, removed) in TOTALS {
        if let Some(before) = parent.map_or(Some(0), |parent| number(&parent.additional_properties, total)) {
            let [added, removed] = [added, removed].map(|name| number(&counts, name).unwrap_or(0));
            counts.insert(total.to_owned(), (before + added).saturating_sub(removed).to_string());
        }
    }
    counts
}

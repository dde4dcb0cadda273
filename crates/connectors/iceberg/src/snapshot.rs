//! Writes the manifests of the next snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFile, DataFileFormat, FormatVersion, Literal, ManifestContentType, ManifestFile,
    ManifestWriter,
};
use iceberg::spec::{ManifestListWriter, ManifestWriterBuilder, Operation, PrimitiveLiteral, PrimitiveType, Snapshot};
use iceberg::spec::{PartitionField, PartitionSpec, Schema, StructType, Summary, TableMetadata};
use tenon_core::{Error, Result, now_millis};

use crate::catalog::Table;
use crate::contents::{Contents, Entry, File, Manifest};
use crate::ledger::Delta;
use crate::properties::Properties;
use crate::{block_on, failure, in_parallel};

/// A manifest this small is merged into any other of its kind.
const FEW_ENTRIES: usize = 16;
/// Each is written again whenever one of its files is removed, so they are kept modest.
const MOST_ENTRIES: usize = 500;

/// What one new manifest lists.
#[derive(Default)]
struct Draft<'a> {
    added: Vec<&'a File>,
    existing: Vec<&'a Entry>,
    removed: Vec<&'a Entry>,
}

pub struct Written {
    pub snapshot: Snapshot,
    /// Its list and its new manifests.
    pub locations: Vec<String>,
}

/// `staged` has the schemas and partitionings that the same commit adds. `merges` gathers small manifests.
pub fn write(
    table: &Table,
    staged: &TableMetadata,
    contents: &Contents,
    delta: &Delta,
    merges: bool,
    own_summary: Properties,
) -> Result<Written> {
    let metadata = &table.metadata;
    let commit = table.new_file_id();
    let id = commit.as_u64_pair().1 as i64 & i64::MAX;
    let (drafts, carried) = plan(contents, delta, merges);
    let numbered = Vec::from_iter(drafts.into_iter().enumerate());
    let written = in_parallel(numbered, |(number, ((is_data, spec_id), draft))| {
        write_manifest(
            table,
            staged,
            &table.metadata_path(&format!("{commit}-m{number}.avro")),
            id,
            (is_data, spec_id),
            &draft,
        )
    })?;
    let list = table.metadata_path(&format!("snap-{id}-0-{commit}.avro"));
    let locations = written.iter().map(|manifest| manifest.manifest_path.clone()).chain([list.clone()]).collect();

    let parent = metadata.current_snapshot_id();
    let sequence = metadata.next_sequence_number();
    let first_row = metadata.next_row_id();
    let next_row = through_memory(table, &list, async |output| {
        let writer = output.writer().await?;
        let mut list = match metadata.format_version() {
            FormatVersion::V3 => ManifestListWriter::v3(writer, id, parent, sequence, Some(first_row)),
            _ => ManifestListWriter::v2(writer, id, parent, sequence),
        };
        list.add_manifests(written.into_iter().chain(carried.into_iter().map(|manifest| manifest.listing.clone())))?;
        let next_row = list.next_row_id();
        list.close().await.map(|_| next_row)
    })?;

    let mut summary = summarize(contents, delta);
    summary.additional_properties.extend(own_summary);
    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(parent)
        .with_sequence_number(sequence)
        .with_timestamp_ms(now_millis().max(metadata.last_updated_ms()))
        .with_manifest_list(list)
        .with_summary(summary)
        .with_schema_id(staged.current_schema_id());
    let snapshot = match next_row {
        Some(next_row) => snapshot.with_row_range(first_row, next_row - first_row).build(),
        None => snapshot.build(),
    };
    Ok(Written { snapshot, locations })
}

/// Whether a manifest lists data, and its partitioning.
type Kind = (bool, i32);

/// Returns the manifests to write, and those that stay. They are merged by size, so that their number grows
/// slowly and an entry is written again only a few times.
fn plan<'a>(contents: &'a Contents, delta: &'a Delta, merges: bool) -> (Vec<(Kind, Draft<'a>)>, Vec<&'a Manifest>) {
    let mut drafts = BTreeMap::<Kind, Draft<'_>>::new();
    delta.added.iter().for_each(|file| drafts.entry((file.is_data(), file.spec_id)).or_default().added.push(file));
    let kind = |manifest: &Manifest| {
        (manifest.listing.content == ManifestContentType::Data, manifest.listing.partition_spec_id)
    };
    let is_removed = |entry: &&Entry| !delta.removed.is_empty() && delta.removed.contains(&entry.file.id());
    let mut carried = Vec::from_iter(contents.manifests.iter().map(Arc::as_ref));
    carried.retain(|manifest| {
        let (removed, existing): (Vec<_>, Vec<_>) = manifest.entries.iter().partition(is_removed);
        if !removed.is_empty() {
            let draft = drafts.entry(kind(manifest)).or_default();
            draft.existing.extend(existing);
            draft.removed.extend(&removed);
        }
        removed.is_empty()
    });
    carried.sort_by_key(|manifest| manifest.entries.len());
    carried.retain(|manifest| {
        let (Some(draft), more) = (drafts.get_mut(&kind(manifest)).filter(|_| merges), manifest.entries.len()) else {
            return true;
        };
        let size = draft.added.len() + draft.existing.len();
        let fits = more <= FEW_ENTRIES.max(size * 2) && size + more <= MOST_ENTRIES;
        draft.existing.extend(manifest.entries.iter().filter(|_| fits));
        !fits
    });
    let mut cut = Vec::new();
    for (kind, mut draft) in drafts {
        while draft.added.len() + draft.existing.len() > MOST_ENTRIES {
            let existing = draft.existing.split_off(draft.existing.len().saturating_sub(MOST_ENTRIES));
            let added = draft.added.split_off(draft.added.len() - (MOST_ENTRIES - existing.len()));
            cut.push((kind, Draft { added, existing, removed: Vec::new() }));
        }
        cut.push((kind, draft));
    }
    (cut, carried)
}

fn write_manifest(
    table: &Table,
    staged: &TableMetadata,
    location: &str,
    snapshot_id: i64,
    (is_data, spec_id): Kind,
    draft: &Draft<'_>,
) -> Result<ManifestFile> {
    let spec = staged.partition_spec_by_id(spec_id).ok_or_else(|| Error::transient("its partitioning has changed"))?;
    let schema = Arc::new(schema_for(spec, staged)?);
    let types = spec.partition_type(&schema).map_err(failure)?;
    through_memory(table, location, async |output| {
        let builder = ManifestWriterBuilder::new(output, Some(snapshot_id), schema.clone(), (**spec).clone());
        let mut manifest = manifest_writer(builder, table.metadata.format_version(), is_data);
        // With no sequence number of its own, a file inherits the snapshot's.
        draft.added.iter().try_for_each(|file| manifest.add_file(widened(file, &types), -1))?;
        for Entry { file, snapshot_id, sequence, file_sequence } in &draft.existing {
            manifest.add_existing_file(widened(file, &types), *snapshot_id, *sequence, Some(*file_sequence))?;
        }
        for Entry { file, sequence, file_sequence, .. } in &draft.removed {
            manifest.add_delete_file(widened(file, &types), *sequence, Some(*file_sequence))?;
        }
        manifest.write_manifest_file().await
    })
}

pub fn manifest_writer(builder: ManifestWriterBuilder, format: FormatVersion, is_data: bool) -> ManifestWriter {
    match (format, is_data) {
        (FormatVersion::V3, true) => builder.build_v3_data(),
        (FormatVersion::V3, false) => builder.build_v3_deletes(),
        (_, true) => builder.build_v2_data(),
        (_, false) => builder.build_v2_deletes(),
    }
}

/// The present schema, since bounds are read in its types, with the dropped columns that an old partitioning is of.
fn schema_for(spec: &PartitionSpec, metadata: &TableMetadata) -> Result<Schema> {
    let current = metadata.current_schema();
    let mut fields = current.as_struct().fields().to_vec();
    for id in BTreeSet::from_iter(spec.fields().iter().map(|field| field.source_id)) {
        let holders =
            metadata.schemas_iter().filter(|old| current.field_by_id(id).is_none() && old.field_by_id(id).is_some());
        fields.extend(holders.max_by_key(|old| old.schema_id()).and_then(|old| old.field_by_id(id)).cloned());
    }
    // A later column may have taken the name of a dropped one, or of a partition.
    for (at, field) in fields.iter_mut().enumerate() {
        let clashes = |partition: &PartitionField| partition.name == field.name && partition.source_id != field.id;
        if at >= current.as_struct().fields().len() || spec.fields().iter().any(clashes) {
            Arc::make_mut(field).name = format!("{}_{}", field.name, field.id);
        }
    }
    let schema = Schema::builder().with_schema_id(current.schema_id()).with_fields(fields);
    schema.with_identifier_field_ids(current.identifier_field_ids()).build().map_err(failure)
}

/// With its partition in the types that its columns have been widened to since.
fn widened(file: &File, types: &StructType) -> DataFile {
    let values = file.listing.partition().iter().zip(types.fields()).map(|(value, field)| {
        match (value, field.field_type.as_primitive_type()) {
            (Some(Literal::Primitive(PrimitiveLiteral::Int(number))), Some(PrimitiveType::Long)) => {
                Some(Literal::long(*number))
            }
            (Some(Literal::Primitive(PrimitiveLiteral::Float(number))), Some(PrimitiveType::Double)) => {
                Some(Literal::double(number.0))
            }
            _ => value.cloned(),
        }
    });
    File::rebuilt(&file.listing, |listing| listing.partition(values.collect())).unwrap_or_else(|_| file.listing.clone())
}

/// The `iceberg` crate's writers take only its own storage, so they write to memory first.
pub fn through_memory<T>(
    table: &Table,
    location: &str,
    write: impl AsyncFnOnce(iceberg::io::OutputFile) -> iceberg::Result<T>,
) -> Result<T> {
    let memory = FileIO::new_with_memory();
    let (outcome, bytes) = block_on(async {
        let written =
            async { Ok((write(memory.new_output(location)?).await?, memory.new_input(location)?.read().await?)) };
        written.await.map_err(failure)
    })?;
    table.storage.write(location, &bytes).map(|()| outcome)
}

/// The names under which a file's count and its rows are summed when it is added, removed or live.
fn counters(listing: &DataFile) -> [[&'static str; 3]; 2] {
    let delete_files = ["added-delete-files", "removed-delete-files", "total-delete-files"];
    match listing.content_type() {
        DataContentType::Data => [
            ["added-data-files", "deleted-data-files", "total-data-files"],
            ["added-records", "deleted-records", "total-records"],
        ],
        DataContentType::PositionDeletes => {
            [delete_files, ["added-position-deletes", "removed-position-deletes", "total-position-deletes"]]
        }
        DataContentType::EqualityDeletes => {
            [delete_files, ["added-equality-deletes", "removed-equality-deletes", "total-equality-deletes"]]
        }
    }
}

fn summarize(contents: &Contents, delta: &Delta) -> Summary {
    const ADDED: usize = 0;
    const REMOVED: usize = 1;
    const LIVE: usize = 2;
    let totals = [
        "total-data-files",
        "total-records",
        "total-delete-files",
        "total-position-deletes",
        "total-equality-deletes",
        "total-files-size",
    ];
    let mut counts = HashMap::from(totals.map(|name| (name, 0)));
    let existing = contents
        .entries()
        .map(|entry| (&entry.file, if delta.removed.contains(&entry.file.id()) { REMOVED } else { LIVE }));
    for (file, state) in existing.chain(delta.added.iter().flat_map(|file| [(file, ADDED), (file, LIVE)])) {
        let listing = &file.listing;
        let [files, rows] = counters(&file.listing);
        let is_vector = listing.file_format() == DataFileFormat::Puffin;
        let bytes = listing
            .content_size_in_bytes()
            .filter(|_| is_vector)
            .map_or(listing.file_size_in_bytes(), |bytes| bytes as u64);
        let sums = [
            (files, 1),
            (rows, listing.record_count()),
            (["added-files-size", "removed-files-size", "total-files-size"], bytes),
        ];
        sums.into_iter().for_each(|(names, amount)| *counts.entry(names[state]).or_default() += amount);
    }
    let deletes_rows = ["added-delete-files", "deleted-data-files"].iter().any(|name| counts.contains_key(name));
    let operation = match (counts.contains_key("added-data-files"), deletes_rows) {
        _ if delta.is_rewrite => Operation::Replace,
        (_, false) => Operation::Append,
        (false, true) => Operation::Delete,
        (true, true) => Operation::Overwrite,
    };
    Summary {
        operation,
        additional_properties: counts.into_iter().map(|(name, count)| (name.to_owned(), count.to_string())).collect(),
    }
}

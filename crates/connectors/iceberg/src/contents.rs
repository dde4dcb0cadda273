//! The live files of a snapshot, as its manifests list them.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, FormatVersion, ManifestFile, ManifestList};
use tenon_core::{Context, Error, Result};

use crate::storage::Storage;
use crate::{failure, in_parallel, opaque};

/// A path, and an offset if it is one of several deletion vectors there.
pub type FileId = (String, Option<i64>);

/// A data file or a delete file, with the partitioning that its partition belongs to.
#[derive(Debug)]
pub struct File {
    pub listing: DataFile,
    pub spec_id: i32,
}

impl File {
    pub fn id(&self) -> FileId {
        (self.path().to_owned(), self.listing.content_offset())
    }

    pub fn path(&self) -> &str {
        self.listing.file_path()
    }

    pub fn is_data(&self) -> bool {
        self.listing.content_type() == DataContentType::Data
    }

    /// For changing a field, which a listing has no way to do.
    pub fn rebuilt(
        listing: &DataFile,
        change: impl FnOnce(&mut DataFileBuilder) -> &mut DataFileBuilder,
    ) -> Result<DataFile> {
        let mut builder = DataFileBuilder::default();
        builder
            .content(listing.content_type())
            .file_path(listing.file_path().to_owned())
            .file_format(listing.file_format())
            .partition(listing.partition().clone())
            .record_count(listing.record_count())
            .file_size_in_bytes(listing.file_size_in_bytes())
            .column_sizes(listing.column_sizes().clone())
            .value_counts(listing.value_counts().clone())
            .null_value_counts(listing.null_value_counts().clone())
            .nan_value_counts(listing.nan_value_counts().clone())
            .lower_bounds(listing.lower_bounds().clone())
            .upper_bounds(listing.upper_bounds().clone())
            .key_metadata(listing.key_metadata().map(<[u8]>::to_vec))
            .split_offsets(listing.split_offsets().map(<[i64]>::to_vec))
            .equality_ids(listing.equality_ids())
            .first_row_id(listing.first_row_id())
            .referenced_data_file(listing.referenced_data_file())
            .content_offset(listing.content_offset())
            .content_size_in_bytes(listing.content_size_in_bytes());
        if let Some(order) = listing.sort_order_id() {
            builder.sort_order_id(order);
        }
        change(&mut builder).build().map_err(Error::failed)
    }
}

/// With all that it inherits from its manifest.
#[derive(Clone, Debug)]
pub struct Entry {
    pub file: Arc<File>,
    pub snapshot_id: i64,
    pub sequence: i64,
    pub file_sequence: i64,
}

pub struct Manifest {
    pub listing: ManifestFile,
    pub entries: Vec<Entry>,
}

impl Manifest {
    pub fn parse(listing: &ManifestFile, bytes: &[u8]) -> Result<Self> {
        let parsed = parse_manifest(&listing.manifest_path, bytes)?;
        let mut next_row_id = listing.first_row_id.map(|first| first as i64);
        let entries =
            parsed.into_parts().0.into_iter().filter(|entry| entry.is_alive()).map(Arc::unwrap_or_clone).map(|entry| {
                let mut file = entry.data_file;
                if let (None, Some(next)) = (file.first_row_id(), &mut next_row_id) {
                    file = File::rebuilt(&file, |file| file.first_row_id(Some(*next)))?;
                    *next = next.saturating_add_unsigned(file.record_count());
                }
                Ok(Entry {
                    file: Arc::new(File { listing: file, spec_id: listing.partition_spec_id }),
                    snapshot_id: entry.snapshot_id.unwrap_or(listing.added_snapshot_id),
                    sequence: entry.sequence_number.unwrap_or(listing.sequence_number),
                    file_sequence: entry.file_sequence_number.unwrap_or(listing.sequence_number),
                })
            });
        Ok(Self { listing: listing.clone(), entries: entries.collect::<Result<_>>()? })
    }
}

pub fn parse_manifest(location: &str, bytes: &[u8]) -> Result<iceberg::spec::Manifest> {
    iceberg::spec::Manifest::parse_avro(&opaque::readable_manifest(bytes)).map_err(failure).within(location)
}

/// A list of an earlier format reads as one of the latest, with its new fields absent.
pub fn parse_list(location: &str, bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let list = ManifestList::parse_with_version(bytes, FormatVersion::V3).map_err(failure).within(location)?;
    Ok(list.consume_entries().into_iter().collect())
}

#[derive(Clone, Default)]
pub struct Contents {
    /// Only those that list a live file.
    pub manifests: Vec<Arc<Manifest>>,
}

impl Contents {
    /// Those of another manifest list. Only the manifests that these lack are read.
    pub fn moved_to(&self, storage: &Storage, list: Option<&str>) -> Result<Self> {
        let mut listed = list.map_or(Ok(Vec::new()), |list| parse_list(list, &storage.read(list)?))?;
        listed.retain(|manifest| manifest.has_added_files() || manifest.has_existing_files());
        let known: HashMap<_, _> =
            self.manifests.iter().map(|manifest| (&manifest.listing.manifest_path, manifest)).collect();
        // An upgrade to format 3 gives row ids to the manifests that were there.
        let cached = |listing: &ManifestFile| {
            known.get(&listing.manifest_path).filter(|known| known.listing.first_row_id == listing.first_row_id)
        };
        let missing = Vec::from_iter(listed.iter().filter(|listing| cached(listing).is_none()));
        let read = in_parallel(missing, |listing| Manifest::parse(listing, &storage.read(&listing.manifest_path)?))?;
        let kept = listed.iter().filter_map(cached).map(|known| Arc::clone(known));
        Ok(Self { manifests: read.into_iter().map(Arc::new).chain(kept).collect() })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.manifests.iter().flat_map(|manifest| &manifest.entries)
    }
}

//! Has a warehouse that was moved or copied use its own files.
//!
//! Iceberg stores whole paths, in its metadata, manifests and delete files. All of those are written again under new
//! names, and one change of the catalog then takes them up, so a crash leaves a table as it was. Data files stay.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use iceberg::spec::{
    DataContentType, DataFile, DataFileFormat, FormatVersion, ManifestContentType, ManifestFile, ManifestListWriter,
    ManifestStatus, ManifestWriterBuilder, Snapshot,
};
use serde_json::{Value, json};
use tenon_core::{Context, Error, Result, Stop};

use crate::catalog::{DATA_PATHS, Embedded, METADATA_PATH, Table, metadata_file};
use crate::contents::{Contents, File, FileId, parse_list, parse_manifest};
use crate::deletes;
use crate::maintenance::deletion;
use crate::maintenance::notes::{self, Notes};
use crate::snapshot::{manifest_writer, through_memory};
use crate::storage::{Storage, local_path};

/// A table that fails does not hold up the others.
pub fn adopt(folder: &Path, report: &mut dyn FnMut(String)) -> Result<()> {
    let catalog = Embedded::new(folder)?;
    let mut problems = Vec::new();
    for (name, location) in catalog.tables()? {
        match adopt_table(&catalog, &name, &location) {
            Ok(Some(from)) => report(format!("{name}: adopted from {}", from.display())),
            Ok(None) => report(format!("{name}: already uses this warehouse's files")),
            Err(error) => problems.push(error.within(name)),
        }
    }
    Error::all(problems)
}

/// Returns the warehouse that it was in.
fn adopt_table(catalog: &Embedded, name: &str, location: &str) -> Result<Option<PathBuf>> {
    let began = Instant::now();
    let storage = Storage::default();
    let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).map_err(Error::failed).within(location);
    if let Ok(Some(json)) = metadata_file::read_json(&storage, location)
        && catalog.contains(parse(&json)?["location"].as_str().unwrap_or_default())?
    {
        return Ok(None);
    }
    let moved = Move::of(location, catalog.folder()?)?;
    let mut json = parse(&metadata_file::read_json(&storage, &moved.location(location))?.unwrap_or_default())?;
    moved.repoint(&mut json)?;
    let table_of = |json: &Value| {
        Ok::<_, Error>(Table {
            metadata: metadata_file::parse(json.to_string().as_bytes())?.into(),
            storage: storage.clone(),
        })
    };
    let table = table_of(&json)?;
    if table.metadata.format_version() == FormatVersion::V1 {
        return Err(
            Error::failed("it has format 1, which Tenon does not write").with_help("move it with its own engine")
        );
    }

    table.folders().iter().try_for_each(|folder| moved.check_apart(folder))?;

    let mut rewriter = Rewriter { table: &table, moved: &moved, manifests: HashMap::new(), deletes: HashMap::new() };
    let mut snapshots = Vec::from_iter(table.metadata.snapshots());
    snapshots.sort_by_key(|snapshot| snapshot.sequence_number());
    let lists = snapshots.iter().map(|snapshot| Ok((snapshot.snapshot_id(), rewriter.list(snapshot)?)));
    let lists = lists.collect::<Result<HashMap<_, _>>>()?;
    for snapshot in json.get_mut("snapshots").and_then(Value::as_array_mut).into_iter().flatten() {
        snapshot["manifest-list"] = json!(snapshot["snapshot-id"].as_i64().and_then(|id| lists.get(&id)));
    }
    let adopted = table_of(&json)?;
    let superseded = superseded_files(&adopted)?;
    if !catalog.replace(name, location, &adopted)? {
        return Err(Error::failed("it was changed meanwhile").with_help("run this again"));
    }
    let stop = Stop::default();
    deletion::delete(&adopted, superseded, &stop)?;
    deletion::delete_orphans(&|| Ok(adopted.clone()), &Notes::default(), &Contents::default(), began.elapsed(), &stop)?;
    Ok(Some(moved.from))
}

/// Its metadata files and its notes of expiries, which all name the old place. Another table may share the folder.
fn superseded_files(table: &Table) -> Result<Vec<String>> {
    let notes = table.storage.list(&notes::folder(table))?.into_iter().map(|(location, _)| location);
    let mut files = Vec::from_iter(notes.filter(|location| table.wrote(location)));
    let uuid = table.metadata.uuid().to_string();
    for (location, _) in table.storage.list(table.metadata_path("").trim_end_matches('/'))? {
        if location.ends_with(".metadata.json")
            && let Some(json) = metadata_file::read_json(&table.storage, &location)?
            && serde_json::from_slice::<Value>(&json).is_ok_and(|json| json["table-uuid"] == uuid)
        {
            files.push(location);
        }
    }
    Ok(files)
}

/// From one warehouse's folder to another's.
struct Move {
    from: PathBuf,
    to: PathBuf,
}

impl Move {
    /// It is found from where in `to` the table's metadata file is.
    fn of(location: &str, to: PathBuf) -> Result<Self> {
        let path = local_path(location).unwrap_or(Path::new(""));
        let is_copied = |from: &&Path| path.strip_prefix(from).is_ok_and(|rest| to.join(rest).is_file());
        let Some(from) = path.ancestors().filter(is_copied).last().map(Path::to_owned) else {
            return Err(Error::failed(format!("{} has no copy of {location}", to.display()))
                .with_help("copy the whole warehouse, while nothing writes to it"));
        };
        let moved = Self { from, to };
        moved.check_apart(&moved.location(location)).map(|()| moved)
    }

    /// Fails if a file or folder of the copy is the original's.
    fn check_apart(&self, location: &str) -> Result<()> {
        let Some(rest) = local_path(location).and_then(|path| path.strip_prefix(&self.to).ok()) else { return Ok(()) };
        match [&self.from, &self.to].map(|warehouse| warehouse.join(rest).canonicalize()) {
            [Ok(original), Ok(copy)] if original == copy => {
                Err(Error::failed(format!("a link leads from {location} to the original's files"))
                    .with_help("copy the files themselves, as `cp -aL` does"))
            }
            _ => Ok(()),
        }
    }

    fn path(&self, location: &str) -> Option<PathBuf> {
        Some(self.to.join(local_path(location)?.strip_prefix(&self.from).ok()?))
    }

    /// A file that was imported from elsewhere stays there.
    fn location(&self, location: &str) -> String {
        self.path(location).map_or_else(|| location.to_owned(), |path| format!("file://{}", path.display()))
    }

    /// All of the metadata but its manifest lists.
    fn repoint(&self, metadata: &mut Value) -> Result<()> {
        let properties = DATA_PATHS.iter().chain([&METADATA_PATH]).map(|name| format!("/properties/{name}"));
        for pointer in properties.chain(["/location".to_owned()]) {
            let Some(Value::String(folder)) = metadata.pointer_mut(&pointer) else { continue };
            if self.path(folder).is_none() {
                return Err(Error::failed(format!(
                    "it has files in {folder}, which a copy would share with the original"
                ))
                .with_help("fill the new warehouse by running the pipeline into an empty folder"));
            }
            *folder = self.location(folder);
        }
        for kind in ["statistics", "partition-statistics"] {
            for file in metadata.get_mut(kind).and_then(Value::as_array_mut).into_iter().flatten() {
                file["statistics-path"] = self.location(file["statistics-path"].as_str().unwrap_or_default()).into();
            }
        }
        metadata["metadata-log"] = json!([]);
        Ok(())
    }
}

/// Writes each file again once, however many snapshots have it.
struct Rewriter<'a> {
    /// At its new place.
    table: &'a Table,
    moved: &'a Move,
    manifests: HashMap<String, ManifestFile>,
    deletes: HashMap<FileId, Vec<DataFile>>,
}

impl Rewriter<'_> {
    fn list(&mut self, snapshot: &Snapshot) -> Result<String> {
        let old = self.moved.location(snapshot.manifest_list());
        let listed = parse_list(&old, &self.table.storage.read(&old)?)?;
        let manifests = listed.into_iter().map(|listing| self.listing(listing)).collect::<Result<Vec<_>>>()?;
        let id = snapshot.snapshot_id();
        let parent = snapshot.parent_snapshot_id();
        let location = self.table.metadata_path(&format!("snap-{id}-0-{}.avro", self.table.new_file_id()));
        through_memory(self.table, &location, async |output| {
            let output = output.writer().await?;
            let mut list = match snapshot.first_row_id() {
                None => ManifestListWriter::v2(output, id, parent, snapshot.sequence_number()),
                first_row => ManifestListWriter::v3(output, id, parent, snapshot.sequence_number(), first_row),
            };
            list.add_manifests(manifests.into_iter())?;
            list.close().await.map(drop)
        })?;
        Ok(location)
    }

    fn listing(&mut self, old: ManifestFile) -> Result<ManifestFile> {
        let new = match self.manifests.get(&old.manifest_path) {
            Some(new) => new.clone(),
            None => self.manifest(&old)?,
        };
        self.manifests.insert(old.manifest_path, new.clone());
        Ok(ManifestFile {
            sequence_number: old.sequence_number,
            min_sequence_number: old.min_sequence_number,
            first_row_id: old.first_row_id,
            ..new
        })
    }

    fn manifest(&mut self, listing: &ManifestFile) -> Result<ManifestFile> {
        let old = self.moved.location(&listing.manifest_path);
        let (entries, header) = parse_manifest(&old, &self.table.storage.read(&old)?)?.into_parts();
        let mut moved = Vec::new();
        for entry in &entries {
            let file = File { listing: entry.data_file.clone(), spec_id: listing.partition_spec_id };
            moved.extend(self.file(file, entry.is_alive())?.into_iter().map(|file| (entry, file)));
        }
        let location = self.table.metadata_path(&format!("{}-m0.avro", self.table.new_file_id()));
        through_memory(self.table, &location, async |output| {
            let added_by = listing.added_snapshot_id;
            let builder = ManifestWriterBuilder::new(output, Some(added_by), header.schema, header.partition_spec);
            let mut manifest =
                manifest_writer(builder, header.format_version, header.content == ManifestContentType::Data);
            for (entry, file) in moved {
                let sequence = entry.sequence_number.unwrap_or(listing.sequence_number);
                let file_sequence = entry.file_sequence_number.or(Some(listing.sequence_number));
                match entry.status {
                    ManifestStatus::Added => manifest.add_file(file, sequence),
                    ManifestStatus::Existing => {
                        manifest.add_existing_file(file, entry.snapshot_id.unwrap_or(added_by), sequence, file_sequence)
                    }
                    ManifestStatus::Deleted => manifest.add_delete_file(file, sequence, file_sequence),
                }?;
            }
            manifest.write_manifest_file().await
        })
    }

    /// A delete file becomes one for each data file that it is about. One that is no longer live may be gone.
    fn file(&mut self, old: File, is_live: bool) -> Result<Vec<DataFile>> {
        let at = |location: &str| {
            let listing = File::rebuilt(&old.listing, |listing| listing.file_path(self.moved.location(location)))?;
            Ok::<_, Error>(File { listing, spec_id: old.spec_id })
        };
        if let Some(written) = self.deletes.get(&old.id()) {
            return Ok(written.clone());
        }
        let copy = at(old.path())?;
        self.moved.check_apart(copy.path())?;
        if is_live && self.moved.path(old.path()).is_some_and(|path| !path.is_file()) {
            return Err(Error::failed(format!("{} is missing", copy.path()))
                .with_help("copy the whole warehouse, while nothing writes to it"));
        }
        if !is_live || old.listing.content_type() != DataContentType::PositionDeletes {
            return Ok(vec![copy.listing]);
        }
        let mut written = Vec::new();
        for (data, positions) in deletes::read(self.table, &copy)? {
            let files = match old.listing.file_format() {
                DataFileFormat::Puffin => deletes::write_vectors(self.table, &[(Arc::new(at(&data)?), positions)])?,
                _ => vec![deletes::write_parquet(self.table, &at(&data)?, &positions)?],
            };
            written.extend(files.into_iter().map(|file| file.listing));
        }
        self.deletes.insert(old.id(), written.clone());
        Ok(written)
    }
}

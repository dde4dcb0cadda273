//! Files in a spec.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenon_codec::FileOptions;
use tenon_core::settings::{Column, Format, SourceTable};
use tenon_core::{Detail, ErrorKind, Name, Result, SinkCustody, Source, Stop, Target, TargetPlan};
use tenon_spec::{
    About, Connected, Connector, Form, Key, Overview, ReferenceKind, ReferenceSpec, Section, SinkCapabilities,
    SinkKind, SinkSpec, SourceCapabilities, SourceKind, SourceSpec, TableOverview, TargetSpec, Value, columns,
};

use crate::keys::{self, INPUT, OPTIONS};
use crate::listing::InputFolder;
use crate::mmdb::NetworkFile;
use crate::naming::{STANDARD_STREAM, extension, format_of, output_format};
use crate::reference::FileReference;
use crate::sink::{FolderCustody, Mirror, file_target, mirror_name};
use crate::source::FileSource;

const FOLDER: Key = Key::new("uri", Form::Text, "The folder of the files.").or_else("the spec's folder");
const ABOUT: About = About { name: "file", title: "files", called: "a file", uris: &[], keys: &[] };

pub const CONNECTOR: Connector = Connector {
    sources: &[SourceKind {
        about: About { called: "a file source", keys: &[&[FOLDER], OPTIONS, INPUT], ..ABOUT },
        can: SourceCapabilities::NONE,
        read: |source| Some(Arc::new(Folder::read(source, keys::input_options(source))?)),
    }],
    references: &[ReferenceKind {
        about: About { uris: &["", "file://"], keys: &[&[columns::KEY], OPTIONS, INPUT], ..ABOUT },
        read: read_reference,
    }],
    sinks: &[SinkKind {
        about: About { called: "a file sink", keys: &[&[FOLDER], OPTIONS], ..ABOUT },
        commit_interval: "10s",
        table_keys: &[],
        can: SinkCapabilities { take_documents: true, ..SinkCapabilities::NONE },
        read: |sink| Some(Arc::new(Folder::read(sink, keys::options(sink))?)),
    }],
};

#[derive(Clone)]
struct Folder {
    path: PathBuf,
    options: FileOptions,
}

impl Folder {
    fn read(section: &Section<'_>, options: FileOptions) -> Option<Self> {
        let path = section.get("uri").map_or_else(|| Some(section.reader().resolve(".")), Value::path)?;
        Some(Self { path, options })
    }
}

impl SourceSpec for Folder {
    fn table_names(&self, value: Value<'_>) -> Option<Vec<Name>> {
        value.name().map(|name| vec![name])
    }

    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(Box::new(FileSource::new(self.path.clone(), self.options.clone(), &overview.written_files, stop)))
    }

    fn format_of(&self, table: &SourceTable) -> Option<Format> {
        format_of(&table.name, &self.options).ok()
    }
}

impl SinkSpec for Folder {
    fn target(&self, name: Value<'_>, _: &Section<'_>) -> Option<(Name, Arc<dyn TargetSpec>)> {
        let name = name.name()?;
        Some((name.clone(), Arc::new(OutputFile { folder: self.clone(), name: name.value })))
    }

    fn address(&self) -> String {
        std::path::absolute(&self.path).unwrap_or_default().display().to_string()
    }

    fn mirror(&self, _: &str, target: &str, step: &str) -> Option<(String, Arc<dyn TargetSpec>)> {
        let name = mirror_name(target, step)?;
        let kept_at = (target != STANDARD_STREAM).then(|| self.path.join(&name));
        Some((name.display().to_string(), Arc::new(MirrorPath(kept_at))))
    }

    /// A name never leads out of its folder, nor to a hidden file or to standard output.
    fn fit_name(&self, name: &str) -> String {
        let is_special = |at, c: char| c == '/' || c == '\\' || c.is_control() || (at == 0 && (c == '.' || c == '-'));
        name.char_indices().map(|(at, c)| if is_special(at, c) { '_' } else { c }).collect()
    }

    fn custody(&self, _: &Overview, _: &Stop) -> Result<Box<dyn SinkCustody>> {
        Ok(Box::new(FolderCustody(self.path.clone())))
    }
}

/// `None` beside standard output, which keeps no position.
struct MirrorPath(Option<PathBuf>);

impl TargetSpec for MirrorPath {
    fn connect(&self, plan: TargetPlan, _: &TableOverview<'_>, _: &Overview, _: &Stop) -> Result<Box<dyn Target>> {
        Ok(Box::new(Mirror::new(self.0.clone(), plan.contract)))
    }
}

struct OutputFile {
    folder: Folder,
    /// As the spec has it, and so only good for its extension.
    name: String,
}

impl OutputFile {
    fn format(&self, table: &TableOverview<'_>) -> Result<Format> {
        output_format(&self.name, &self.folder.options, table.format)
    }
}

impl TargetSpec for OutputFile {
    fn connect(&self, plan: TargetPlan, table: &TableOverview<'_>, _: &Overview, _: &Stop) -> Result<Box<dyn Target>> {
        let Folder { path, options } = &self.folder;
        let target = self.format(table).and_then(|format| file_target(path, format, &options.csv, plan));
        // Nothing has been opened yet, so whatever is wrong is wrong in the spec.
        target.map_err(|error| error.with_kind(ErrorKind::Spec))
    }

    fn records_operations(&self, table: &TableOverview<'_>, _: &Overview) -> bool {
        self.format(table).is_ok_and(|format| format == Format::Debezium)
    }

    fn needs_columns(&self) -> bool {
        matches!(format_of(&self.name, &self.folder.options), Ok(Format::Csv | Format::Tsv | Format::Parquet))
    }

    fn details(&self) -> Vec<Detail> {
        Vec::from_iter((self.folder.options.format == Some(Format::Debezium)).then_some(Detail::Before))
    }

    fn file(&self, target: &str) -> Option<PathBuf> {
        Some(self.folder.path.join(target))
    }
}

#[derive(PartialEq)]
struct ReferenceFile {
    /// The spec's, whose name gives no columns.
    folder: PathBuf,
    path: PathBuf,
    options: FileOptions,
    columns: Option<Vec<Column>>,
}

fn read_reference(reference: &Section<'_>) -> Option<Arc<dyn ReferenceSpec>> {
    let columns = reference.read("columns", columns::read);
    let options = keys::input_options(reference);
    Some(Arc::new(ReferenceFile {
        folder: reference.reader().resolve(""),
        path: reference.read("uri", Value::path)?,
        options,
        columns,
    }))
}

impl ReferenceSpec for ReferenceFile {
    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Connected> {
        let Self { folder, path, options, columns } = self;
        if extension(&path.to_string_lossy()) == "mmdb" {
            return Ok(Connected::Refreshed(Box::new(NetworkFile::new(path.clone(), columns.clone(), stop))));
        }
        let pattern = path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
        let folder = InputFolder::new(folder.clone(), &overview.written_files);
        Ok(Connected::Refreshed(Box::new(FileReference::new(folder, pattern, options.clone(), columns.clone(), stop))))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

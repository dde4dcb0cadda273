//! The one place that knows which connectors there are.

use std::path::PathBuf;
use std::sync::Arc;

use tenon_core::settings::{FileOptions, Format};
use tenon_core::{DeadLetter, Error, ErrorKind, Reference, Result, Sink, Source, Stop, Target};
use tenon_engine::Connectors;
use tenon_formats::{DeadLetterFile, FileReference, FileSource};
use tenon_iceberg::{Catalog, IcebergSink};
use tenon_mysql::{MysqlReference, MysqlSource, SourceOptions};
use tenon_postgres::PostgresReference;
use tenon_spec::{ReferenceSpec, SinkSpec, SourceSpec, Spec, TableSpec};
use tenon_sqlite::SqliteReference;

pub struct BuiltIn<'a> {
    spec: &'a Spec,
    once: bool,
    destination: Destination<'a>,
}

enum Destination<'a> {
    Catalog(Arc<dyn Catalog>),
    Folder(&'a PathBuf, &'a FileOptions),
}

impl<'a> BuiltIn<'a> {
    pub fn new(spec: &'a Spec, once: bool) -> Result<Self> {
        let destination = match &*spec.sink {
            SinkSpec::Iceberg { catalog, .. } => Destination::Catalog(tenon_iceberg::connect(catalog)?),
            SinkSpec::File { folder, options } => Destination::Folder(folder, options),
        };
        Ok(Self { spec, once, destination })
    }

    fn written_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.spec.dead_letter.clone());
        if let Destination::Folder(folder, _) = self.destination {
            files.extend(self.spec.tables.iter().map(|table| folder.join(&*table.target)));
        }
        files
    }

    fn output_format(&self, table: &TableSpec, options: &FileOptions) -> Result<Format> {
        let input = match &*self.spec.source {
            SourceSpec::File { options, .. } => tenon_formats::format_of(&table.source.name, options).ok(),
            SourceSpec::Mysql { .. } => None,
        };
        tenon_formats::output_format(&table.target, options, input)
    }

    fn check_spares_references(&self, target: PathBuf) -> Result<()> {
        let Ok(target) = target.canonicalize() else { return Ok(()) };
        let is_target = |step: &tenon_spec::Step| match &*step.reference {
            ReferenceSpec::File { path, .. } | ReferenceSpec::Sqlite { path, .. } => {
                path.canonicalize().is_ok_and(|path| path == target)
            }
            _ => false,
        };
        match self.spec.tables.iter().flat_map(|table| &table.steps).find(|step| is_target(step)) {
            Some(step) => Err(Error::failed(format!("it would overwrite the reference {}", step.join.table))
                .with_help("choose another target")),
            None => Ok(()),
        }
    }
}

impl Connectors for BuiltIn<'_> {
    fn source(&self, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(match self.spec.source.value.clone() {
            SourceSpec::Mysql { address, server_id, chunk_rows } => {
                let options =
                    SourceOptions { address, server_id, pipeline: self.spec.name.clone(), chunk_rows, once: self.once };
                Box::new(MysqlSource::connect(options, stop)?)
            }
            SourceSpec::File { folder, options } => {
                Box::new(FileSource::new(folder, options, &self.written_files(), stop))
            }
        })
    }

    fn reference(&self, reference: &ReferenceSpec, stop: &Stop) -> Box<dyn Reference> {
        match reference.clone() {
            ReferenceSpec::Mysql { address, query } => Box::new(MysqlReference::new(address, query, stop)),
            ReferenceSpec::Postgres { address, query } => Box::new(PostgresReference::new(address, query, stop)),
            ReferenceSpec::Sqlite { path, query } => Box::new(SqliteReference::new(path, query)),
            ReferenceSpec::File { path, options, columns } => Box::new(FileReference::new(path, options, columns)),
        }
    }

    fn sink(&self, table: &TableSpec, target: Target) -> Result<Box<dyn Sink>> {
        match &self.destination {
            Destination::Catalog(catalog) => Ok(Box::new(IcebergSink::new(catalog.clone(), target)?)),
            Destination::Folder(folder, options) => {
                let sink = self.check_spares_references(folder.join(&target.name)).and_then(|()| {
                    tenon_formats::file_sink(folder, self.output_format(table, options)?, &options.csv, target)
                });
                // Nothing has been opened yet, so whatever is wrong is wrong in the spec.
                sink.map_err(|error| error.with_kind(ErrorKind::Spec))
            }
        }
    }

    fn records_operations(&self, table: &TableSpec) -> bool {
        let Destination::Folder(_, options) = self.destination else { return false };
        self.output_format(table, options).is_ok_and(|format| format == Format::Debezium)
    }

    fn dead_letter(&self) -> Option<Box<dyn DeadLetter>> {
        Some(Box::new(DeadLetterFile::new(self.spec.dead_letter.clone()?)))
    }
}

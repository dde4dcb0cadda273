//! The one place that knows which connectors there are.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use tenon_core::settings::{
    CatalogSettings, Cluster, FileOptions, Format, IcebergSettings, Maintenance, SourceTable, StartFrom,
};
use tenon_core::{DeadLetter, Error, ErrorKind, Outbox, Result, Sink, Source, Stop, Target};
use tenon_database::DatabaseSource;
use tenon_engine::{Connected, Connectors};
use tenon_formats::{DeadLetterFile, FileReference, FileSource};
use tenon_iceberg::{Catalog, IcebergSink};
use tenon_kafka::{KafkaSink, KafkaSource, Publisher, Role};
use tenon_mysql::{Mysql, MysqlReference};
use tenon_postgres::{Postgres, PostgresReference};
use tenon_spec::{DeadLetterSpec, ReferenceSpec, SinkSpec, SourceSpec, Spec, TableSpec};
use tenon_sqlite::SqliteReference;

pub struct BuiltIn<'a> {
    spec: &'a Spec,
    once: bool,
    destination: Destination<'a>,
}

enum Destination<'a> {
    Catalog(Arc<dyn Catalog>, IcebergSettings),
    Folder(&'a PathBuf, &'a FileOptions),
    Kafka { cluster: &'a Cluster, enveloped: bool },
}

impl<'a> BuiltIn<'a> {
    pub fn new(spec: &'a Spec, once: bool) -> Result<Self> {
        let destination = match &*spec.sink {
            SinkSpec::Iceberg { catalog, settings, .. } => {
                let mut settings = **settings;
                if let Some(Maintenance { orphans_after: Some(age), .. }) =
                    settings.maintenance.as_mut().filter(|_| spec.can_be_shared())
                {
                    // Another worker's files wait this long for their commit.
                    *age += spec.commit_interval;
                }
                Destination::Catalog(tenon_iceberg::connect(catalog)?, settings)
            }
            SinkSpec::File { folder, options } => Destination::Folder(folder, options),
            SinkSpec::Kafka { cluster, enveloped } => Destination::Kafka { cluster, enveloped: *enveloped },
        };
        let connectors = Self { spec, once, destination };
        connectors.check_files_are_distinct().map(|()| connectors)
    }

    fn written_files(&self) -> Vec<PathBuf> {
        let mut files =
            if let Some(DeadLetterSpec::File(path)) = &self.spec.dead_letter { vec![path.clone()] } else { Vec::new() };
        if let Destination::Folder(folder, _) = self.destination {
            files.extend(self.spec.tables.iter().map(|table| folder.join(&*table.target)));
        }
        files
    }

    /// The source's consumer group.
    fn group(&self) -> String {
        let named = if let SourceSpec::Kafka { group, .. } = &*self.spec.source { group.as_ref() } else { None };
        named.unwrap_or(&self.spec.name).clone()
    }

    /// What the workers of one pipeline have in common, even while tables are added to its spec.
    fn destination(&self) -> String {
        let place = match &*self.spec.sink {
            SinkSpec::Kafka { cluster, .. } => cluster.brokers.clone(),
            SinkSpec::Iceberg { catalog: CatalogSettings::Rest(rest), .. } => {
                format!("{} {:?}", rest.uri, rest.warehouse)
            }
            SinkSpec::Iceberg { catalog: CatalogSettings::Embedded { folder }, .. } | SinkSpec::File { folder, .. } => {
                std::path::absolute(folder).unwrap_or_default().display().to_string()
            }
        };
        format!("{} {place} {}", self.spec.name, self.spec.tables.first().map_or("", |table| &table.target))
    }

    /// Where notifications and dead letters go, unless only a reference has a cluster.
    fn side_cluster(&self) -> Option<&Cluster> {
        self.spec.sink.cluster().or(self.spec.source.cluster())
    }

    fn side_topics(&self, table: &TableSpec) -> Vec<String> {
        table.side_topics(self.spec.dead_letter.as_ref()).cloned().collect()
    }

    fn kafka_source(
        &self,
        cluster: Cluster,
        enveloped: bool,
        start_from: StartFrom,
        role: Role,
        stop: &Stop,
    ) -> Result<Box<dyn Source>> {
        let is_written = self.spec.sink.cluster().is_some_and(|sink| sink.brokers == cluster.brokers);
        let written = self.spec.tables.iter().filter(|table| is_written && table.create);
        let created_topics =
            written.flat_map(|table| [vec![table.target.value.clone()], self.side_topics(table)].concat()).collect();
        let options = tenon_kafka::SourceOptions {
            cluster,
            enveloped,
            start_from,
            group: self.group(),
            destination: self.destination(),
            role,
            created_topics,
        };
        Ok(Box::new(KafkaSource::connect(options, stop)?))
    }

    fn output_format(&self, table: &TableSpec, options: &FileOptions) -> Result<Format> {
        let input = match &*self.spec.source {
            SourceSpec::File { options, .. } => tenon_formats::format_of(&table.source.name, options).ok(),
            SourceSpec::Kafka { enveloped: true, .. } => Some(Format::Debezium),
            _ => None,
        };
        tenon_formats::output_format(&table.target, options, input)
    }

    /// No file may be written twice, or written and used as a reference.
    fn check_files_are_distinct(&self) -> Result<()> {
        let references =
            self.spec.tables.iter().flat_map(|table| &table.steps).filter_map(|step| match &*step.reference {
                ReferenceSpec::File { path, .. } | ReferenceSpec::Sqlite { path, .. } => Some(path),
                _ => None,
            });
        let resolve = |path: &PathBuf| {
            path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.clone())
        };
        let mut taken: HashSet<PathBuf> = references.map(resolve).collect();
        match self.written_files().into_iter().find(|path| !taken.insert(resolve(path))) {
            None => Ok(()),
            Some(path) => Err(Error::new(
                ErrorKind::Spec,
                format!("the pipeline would overwrite {}, which it also uses for something else", path.display()),
            )
            .with_help("give each target, reference and the dead letter a file of its own")),
        }
    }
}

impl Connectors for BuiltIn<'_> {
    fn source(&self, stop: &Stop) -> Result<Box<dyn Source>> {
        Ok(match self.spec.source.value.clone() {
            SourceSpec::Mysql { address, server_id, copy } => {
                let server = Mysql::connect(address, server_id, &self.spec.name, stop)?;
                Box::new(DatabaseSource::new(server, copy, self.once))
            }
            SourceSpec::Postgres { address, slot, publication, copy } => {
                let server = Postgres::connect(address, slot, publication, &self.spec.name, stop)?;
                Box::new(DatabaseSource::new(server, copy, self.once))
            }
            SourceSpec::Kafka { cluster, enveloped, start_from, .. } => {
                let (feeds_kafka, is_shared) =
                    (self.spec.sink.cluster().is_some(), !self.once && self.spec.can_be_shared());
                self.kafka_source(
                    cluster,
                    enveloped,
                    start_from,
                    Role::Stream { once: self.once, feeds_kafka, is_shared },
                    stop,
                )?
            }
            SourceSpec::File { folder, options } => {
                Box::new(FileSource::new(folder, options, &self.written_files(), stop))
            }
        })
    }

    fn reference(&self, reference: &ReferenceSpec, stop: &Stop) -> Result<Connected> {
        Ok(Connected::Refreshed(match reference.clone() {
            ReferenceSpec::Topic { cluster, topic, enveloped, columns } => {
                let source = self.kafka_source(cluster, enveloped, StartFrom::Earliest, Role::Reference, stop)?;
                return Ok(Connected::Live(
                    source,
                    Box::new(SourceTable { name: topic, columns, ..Default::default() }),
                ));
            }
            ReferenceSpec::Followed(name) => return Err(Error::failed(format!("{name} is read by the source"))),
            ReferenceSpec::Mysql { address, query } => Box::new(MysqlReference::new(address, query, stop)),
            ReferenceSpec::Postgres { address, query } => Box::new(PostgresReference::new(address, query, stop)),
            ReferenceSpec::Sqlite { path, query } => Box::new(SqliteReference::new(path, query)),
            ReferenceSpec::File { path, options, columns } => Box::new(FileReference::new(path, options, columns)),
        }))
    }

    fn sink(&self, table: &TableSpec, target: Target, stop: &Stop) -> Result<Box<dyn Sink>> {
        match &self.destination {
            Destination::Kafka { cluster, enveloped } => {
                let options = tenon_kafka::SinkOptions {
                    cluster: (*cluster).clone(),
                    enveloped: *enveloped && !table.source.is_followed(),
                    is_mirror: table.source.is_followed(),
                    id: table.source.id.clone(),
                    all_ids: self.spec.tables.iter().map(|table| table.source.id.clone()).collect(),
                    source_topics: table
                        .source
                        .topics()
                        .filter(|_| self.spec.source.cluster().is_some())
                        .map(|topic| topic.value.clone())
                        .collect(),
                    group: self.group(),

                    side_topics: self.side_topics(table),
                    commit_interval: self.spec.commit_interval,
                };
                Ok(Box::new(KafkaSink::connect(options, target, stop)?))
            }
            Destination::Catalog(catalog, settings) => {
                Ok(Box::new(IcebergSink::new(catalog.clone(), target, *settings, table.partition_by.clone(), stop)?))
            }
            Destination::Folder(folder, options) => {
                let sink = self
                    .output_format(table, options)
                    .and_then(|format| tenon_formats::file_sink(folder, format, &options.csv, target));
                // Nothing has been opened yet, so whatever is wrong is wrong in the spec.
                sink.map_err(|error| error.with_kind(ErrorKind::Spec))
            }
        }
    }

    fn outbox(&self, topic: &str, reference: &ReferenceSpec, stop: &Stop) -> Option<Box<dyn Outbox>> {
        let own = if let ReferenceSpec::Topic { cluster, .. } = reference { Some(cluster) } else { None };
        Some(Box::new(Publisher::new(self.side_cluster().or(own)?.clone(), topic.to_owned(), self.group(), stop)))
    }

    fn records_operations(&self, table: &TableSpec) -> bool {
        match self.destination {
            Destination::Catalog(..) => false,
            Destination::Folder(_, options) => {
                self.output_format(table, options).is_ok_and(|format| format == Format::Debezium)
            }
            // Between topics a delete stays a tombstone, unless append is asked for by name.
            Destination::Kafka { enveloped, .. } => {
                enveloped || (self.spec.source.cluster().is_some() && table.source.write_mode.is_none())
            }
        }
    }

    fn dead_letter(&self, stop: &Stop) -> Option<Box<dyn DeadLetter>> {
        Some(match self.spec.dead_letter.clone()? {
            DeadLetterSpec::File(path) => Box::new(DeadLetterFile::new(path)),
            DeadLetterSpec::Topic(topic) => {
                Box::new(Publisher::new(self.side_cluster()?.clone(), topic, self.group(), stop))
            }
        })
    }
}

//! Kafka in a spec.

use std::sync::Arc;
use std::time::Duration;

use tenon_core::settings::{Column, Format, SourceTable};
use tenon_core::{DeadLetter, Name, Outbox, Result, Source, Stop, Target, TargetPlan};
use tenon_spec::{
    About, Broker, Connected, Connector, Overview, ReferenceKind, ReferenceSpec, Section, SinkCapabilities, SinkKind,
    SinkSpec, SourceCapabilities, SourceKind, SourceSpec, TableOverview, TargetSpec, Value, columns,
};

use crate::publisher::Publisher;
use crate::settings::{Cluster, StartFrom};
use crate::sink::{KafkaSink, SinkOptions};
use crate::source::{KafkaSource, Role, SourceOptions};
use crate::spec_keys::{self, REFERENCE, SHARED, SINK, SOURCE};

const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_secs(600);
const ABOUT: About = About { name: "kafka", title: "Kafka", called: "a topic", uris: &["kafka://"], keys: &[] };

pub const CONNECTOR: Connector = Connector {
    sources: &[SourceKind {
        about: About { called: "a Kafka source", keys: &[SOURCE, SHARED], ..ABOUT },
        can: SourceCapabilities { tell_time: true, be_divided: true, carry_messages: true, ..SourceCapabilities::NONE },
        read: read_source,
    }],
    references: &[ReferenceKind { about: About { keys: &[REFERENCE, SHARED], ..ABOUT }, read: read_reference }],
    sinks: &[SinkKind {
        about: About { called: "a Kafka sink", keys: &[SINK, SHARED], ..ABOUT },
        commit_interval: "100ms",
        table_keys: &[],
        can: SinkCapabilities {
            upsert: true,
            take_documents: true,
            merge_tables: true,
            take_workers: true,
            hold_mirrors: true,
            carry_messages: true,
            ..SinkCapabilities::NONE
        },
        read: read_sink,
    }],
};

/// A cluster, and how the messages that a pipeline reads or writes there are encoded.
#[derive(Clone, PartialEq)]
struct Topics {
    cluster: Cluster,
    enveloped: bool,
}

impl Topics {
    fn read(section: &Section<'_>) -> Option<Self> {
        Some(Self { enveloped: spec_keys::enveloped(section), cluster: spec_keys::cluster(section)? })
    }

    fn source(&self, start_from: StartFrom, role: Role, overview: &Overview, stop: &Stop) -> Result<Box<dyn Source>> {
        let is_written = overview.sink_broker.as_ref() == Some(&self.cluster.brokers);
        let options = SourceOptions {
            cluster: self.cluster.clone(),
            enveloped: self.enveloped,
            start_from,
            group: overview.group.clone(),
            destination: overview.destination.clone(),
            role,
            created_topics: if is_written { overview.created_topics.clone() } else { Vec::new() },
        };
        Ok(Box::new(KafkaSource::connect(options, stop)?))
    }
}

impl Broker for Cluster {
    fn address(&self) -> &str {
        &self.brokers
    }

    fn topic_name(&self, value: Value<'_>) -> Option<Name> {
        spec_keys::topic(value)
    }

    fn outbox(&self, topic: &str, overview: &Overview, stop: &Stop) -> Arc<dyn Outbox> {
        Arc::new(Publisher::new(self.clone(), topic.to_owned(), overview.group.clone(), stop))
    }

    fn dead_letter(&self, topic: &str, overview: &Overview, stop: &Stop) -> Box<dyn DeadLetter> {
        Box::new(Publisher::new(self.clone(), topic.to_owned(), overview.group.clone(), stop))
    }
}

struct Stream {
    topics: Topics,
    start_from: StartFrom,
    group: Option<String>,
}

fn read_source(source: &Section<'_>) -> Option<Arc<dyn SourceSpec>> {
    let start_from = source.read("startFrom", spec_keys::start_from)?;
    let group = source.read("groupId", Value::text);
    Some(Arc::new(Stream { topics: Topics::read(source)?, start_from, group }))
}

impl SourceSpec for Stream {
    fn table_names(&self, value: Value<'_>) -> Option<Vec<Name>> {
        value.names_by(spec_keys::topic)
    }

    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn Source>> {
        let role = Role::Stream {
            once: overview.once,
            feeds_kafka: overview.sink_broker.is_some(),
            is_shared: overview.can_be_shared && !overview.once,
        };
        self.topics.source(self.start_from, role, overview, stop)
    }

    fn format_of(&self, _: &SourceTable) -> Option<Format> {
        self.topics.enveloped.then_some(Format::Debezium)
    }

    fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    fn broker(&self) -> Option<&dyn Broker> {
        Some(&self.topics.cluster)
    }
}

#[derive(PartialEq)]
struct ReferenceTopic {
    topics: Topics,
    name: Name,
    columns: Option<Vec<Column>>,
}

fn read_reference(reference: &Section<'_>) -> Option<Arc<dyn ReferenceSpec>> {
    let topics = Topics::read(reference);
    let columns = reference.read("columns", columns::read);
    let name = reference.read("topic", spec_keys::topic);
    Some(Arc::new(ReferenceTopic { topics: topics?, name: name?, columns }))
}

impl ReferenceSpec for ReferenceTopic {
    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Connected> {
        let table = SourceTable { name: self.name.clone(), columns: self.columns.clone(), ..Default::default() };
        Ok(Connected::Live(self.topics.source(StartFrom::Earliest, Role::Reference, overview, stop)?, table.into()))
    }

    fn topic(&self) -> Option<(&dyn Broker, &Name)> {
        Some((&self.topics.cluster, &self.name))
    }
}

fn read_sink(sink: &Section<'_>) -> Option<Arc<dyn SinkSpec>> {
    if let Some(interval) = sink.get("commitInterval")
        && interval.duration() > Some(LONGEST_COMMIT_INTERVAL)
    {
        interval.refuse::<()>("a Kafka transaction may stay open for at most 10m", "lower `commitInterval`");
    }
    Some(Arc::new(Topics::read(sink)?))
}

impl SinkSpec for Topics {
    fn target(&self, name: Value<'_>, _: &Section<'_>) -> Option<(Name, Arc<dyn TargetSpec>)> {
        Some((spec_keys::topic(name)?, Arc::new(self.clone())))
    }

    fn address(&self) -> String {
        self.cluster.brokers.clone()
    }

    fn mirror(&self, table_id: &str, _: &str, step: &str) -> Option<(String, Arc<dyn TargetSpec>)> {
        Some((format!("__tenon_mirror.{table_id}.{step}"), Arc::new(self.clone())))
    }

    fn broker(&self) -> Option<&dyn Broker> {
        Some(&self.cluster)
    }
}

impl TargetSpec for Topics {
    fn connect(
        &self,
        plan: TargetPlan,
        table: &TableOverview<'_>,
        overview: &Overview,
        stop: &Stop,
    ) -> Result<Box<dyn Target>> {
        let source_topics = table.source.topics().filter(|_| overview.source_broker.is_some());
        let options = SinkOptions {
            cluster: self.cluster.clone(),
            enveloped: self.enveloped && !table.source.is_followed(),
            is_mirror: table.source.is_followed(),
            id: table.source.id.clone(),
            all_ids: overview.table_ids.clone(),
            source_topics: source_topics.map(|topic| topic.value.clone()).collect(),
            group: overview.group.clone(),
            side_topics: table.side_topics.clone(),
            commit_interval: overview.commit_interval,
        };
        Ok(Box::new(KafkaSink::connect(options, plan, stop)?))
    }

    /// Between topics a delete stays a tombstone, unless append is asked for by name.
    fn records_operations(&self, table: &TableOverview<'_>, overview: &Overview) -> bool {
        self.enveloped || (overview.source_broker.is_some() && table.source.write_mode.is_none())
    }
}

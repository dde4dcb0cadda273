//! Kafka in a spec.

use std::sync::Arc;
use std::time::Duration;

use tenon_codec::Codec;
use tenon_core::settings::{Column, Format, SourceTable, WriteMode};
use tenon_core::{
    DeadLetter, Detail, Name, Outbox, Result, SinkCustody, Source, SourceCustody, Stop, Target, TargetPlan,
};
use tenon_spec::{
    About, Broker, Connected, Connector, Overview, ReferenceKind, ReferenceSpec, Section, SinkCapabilities, SinkKind,
    SinkSpec, SourceCapabilities, SourceKind, SourceSpec, TableOverview, TargetSpec, Value, columns,
};

use crate::admin::Admin;
use crate::badge::Badge;
use crate::group::GroupCustody;
use crate::mirror;
use crate::publisher::Publisher;
use crate::settings::{Cluster, Encoding, StartFrom};
use crate::sink::{HubCell, KafkaCustody, KafkaSink, SinkOptions};
use crate::source::{KafkaSource, Role, SourceOptions};
use crate::spec_keys::{self, REFERENCE, SHARED, SINK, SOURCE};
use crate::survey::Learned;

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
    encoding: Encoding,
}

impl Topics {
    fn read(section: &Section<'_>) -> Option<Self> {
        Some(Self { encoding: spec_keys::encoding(section), cluster: spec_keys::cluster(section)? })
    }

    fn source(
        &self,
        start_from: StartFrom,
        role: Role,
        is_partial: bool,
        overview: &Overview,
        stop: &Stop,
    ) -> Result<Box<dyn Source>> {
        let is_written = overview.sink_broker.as_ref() == Some(&self.cluster.brokers);
        let options = SourceOptions {
            cluster: self.cluster.clone(),
            encoding: self.encoding.clone(),
            is_partial,
            sink_has_registry: overview.sink_has_registry,
            start_from,
            group: overview.group.clone(),
            badge: Badge::of(overview),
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
        Arc::new(Publisher::new(self.clone(), topic, overview, stop))
    }

    fn dead_letter(&self, topic: &str, overview: &Overview, stop: &Stop) -> Box<dyn DeadLetter> {
        Box::new(Publisher::new(self.clone(), topic, overview, stop))
    }
}

struct Stream {
    topics: Topics,
    start_from: StartFrom,
    group: Option<String>,
    is_partial: bool,
}

fn read_source(source: &Section<'_>) -> Option<Arc<dyn SourceSpec>> {
    let start_from = source.read("startFrom", spec_keys::start_from)?;
    let group = source.read("groupId", Value::text);
    let is_partial = source.read("partial", Value::flag)?;
    Some(Arc::new(Stream { topics: Topics::read(source)?, start_from, group, is_partial }))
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
            takes_over: self.group.is_some(),
        };
        self.topics.source(self.start_from, role, self.is_partial, overview, stop)
    }

    fn format_of(&self, _: &SourceTable) -> Option<Format> {
        self.topics.encoding.is_debezium().then_some(Format::Debezium)
    }

    fn custody(&self, overview: &Overview, topics: &[String], stop: &Stop) -> Result<Option<Box<dyn SourceCustody>>> {
        let admin = Admin::connect(&self.topics.cluster, &overview.group, stop)?.into();
        let group = overview.group.clone();
        Ok(Some(Box::new(GroupCustody { admin, group, is_named: self.group.is_some(), topics: topics.to_vec() })))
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
    is_partial: bool,
    learned: Learned,
}

fn read_reference(reference: &Section<'_>) -> Option<Arc<dyn ReferenceSpec>> {
    let topics = Topics::read(reference);
    let columns = reference.read("columns", columns::read);
    let name = reference.read("topic", spec_keys::topic);
    let is_partial = reference.read("partial", Value::flag)?;
    Some(Arc::new(ReferenceTopic { topics: topics?, name: name?, columns, is_partial, learned: Learned::default() }))
}

impl ReferenceSpec for ReferenceTopic {
    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Connected> {
        let table = SourceTable {
            name: self.name.clone(),
            columns: self.columns.clone(),
            needs_columns: overview.needs_columns,
            ..Default::default()
        };
        let role = Role::Reference(self.learned.clone());
        Ok(Connected::Live(
            self.topics.source(StartFrom::Earliest, role, self.is_partial, overview, stop)?,
            table.into(),
        ))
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
    Some(Arc::new(Output { topics: Topics::read(sink)?, hub: HubCell::default() }))
}

#[derive(Clone)]
struct Output {
    topics: Topics,
    hub: HubCell,
}

impl SinkSpec for Output {
    fn target(&self, name: Value<'_>, _: &Section<'_>) -> Option<(Name, Arc<dyn TargetSpec>)> {
        Some((spec_keys::target(name)?, Arc::new(self.clone())))
    }

    fn address(&self) -> String {
        self.topics.cluster.brokers.clone()
    }

    fn mirror(&self, table_id: &str, _: &str, step: &str) -> Option<(String, Arc<dyn TargetSpec>)> {
        let topics = Topics { cluster: self.topics.cluster.clone(), encoding: Encoding::JSON };
        Some((mirror::name(table_id, step), Arc::new(Self { topics, hub: self.hub.clone() })))
    }

    fn fit_name(&self, name: &str) -> String {
        name.replace(|c| !spec_keys::fits_a_topic(c), "_")
    }

    fn custody(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn SinkCustody>> {
        Ok(Box::new(KafkaCustody { hub: self.hub.get(&self.topics.cluster, overview, stop)?, stop: stop.clone() }))
    }

    fn has_registry(&self) -> bool {
        self.topics.encoding.registry.is_some()
    }

    fn broker(&self) -> Option<&dyn Broker> {
        Some(&self.topics.cluster)
    }
}

impl TargetSpec for Output {
    fn connect(
        &self,
        plan: TargetPlan,
        table: &TableOverview<'_>,
        overview: &Overview,
        stop: &Stop,
    ) -> Result<Box<dyn Target>> {
        let source_topics = table.source.topics().filter(|_| overview.source_broker.is_some());
        // Debezium's changes keep their message keys, and so need no `primaryKey` to replace one another.
        let passes_changes = overview.source_broker.is_some()
            && table.format == Some(Format::Debezium)
            && table.source.write_mode.is_none();
        let options = SinkOptions {
            is_upsert: passes_changes || plan.contract.write_mode == WriteMode::Upsert,
            cluster: self.topics.cluster.clone(),
            encoding: self.topics.encoding.clone(),
            is_mirror: table.source.is_followed(),
            id: table.source.id.clone(),
            all_ids: overview.table_ids.clone(),
            source_topics: source_topics.map(|topic| topic.value.clone()).collect(),
            side_topics: table.side_topics.clone(),
            dead_letter_topic: overview.dead_letter_topic.clone(),
            resends: table.source.resends(),
            keeps_keys: !table.is_rekeyed
                && !table.shares_target
                && table.source.write_mode.as_deref() != Some(&WriteMode::Append),
            is_rekeyed: table.is_rekeyed,
            is_shared: table.shares_target,
            commit_interval: overview.commit_interval,
        };
        Ok(Box::new(KafkaSink::new(options, self.hub.get(&self.topics.cluster, overview, stop)?, plan, stop)?))
    }

    /// Between topics a delete stays a tombstone, unless append is asked for by name.
    fn records_operations(&self, table: &TableOverview<'_>, overview: &Overview) -> bool {
        self.topics.encoding.is_debezium() || (overview.source_broker.is_some() && table.source.write_mode.is_none())
    }

    fn needs_columns(&self) -> bool {
        self.topics.encoding.codec == Codec::Avro
    }

    /// A message that the topic cannot take is named by its source's.
    fn details(&self) -> Vec<Detail> {
        let before = self.topics.encoding.is_debezium().then_some(Detail::Before);
        [Detail::Topic].into_iter().chain(before).collect()
    }
}

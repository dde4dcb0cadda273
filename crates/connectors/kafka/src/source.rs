use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer as _};
use tenon_codec::{Envelope, RecordFormat, Selection, Tombstones};
use tenon_core::settings::{MessageKeying, SourceTable, WriteMode};
use tenon_core::{
    Acknowledge, Detail, EndGauge, Error, Event, Feed, Group, Progress, Reshape, Result, Source, Start, Stop, Stream,
};

use crate::admin::Admin;
use crate::badge::Badge;
use crate::client::{self, Reading};
use crate::compaction::TombstoneWatch;
use crate::follow::Follower;
use crate::member::Member;
use crate::message_keys::MessageKeys;
use crate::offsets::{Backlog, Extent, Offsets, ends, for_group, oldest};
use crate::registry::{SchemaRegistry, TopicRegistry};
use crate::settings::{Cluster, Encoding, StartFrom};
use crate::survey::{Learned, Surveyed, Surveyor};
use crate::table::TableReader;

#[derive(Clone)]
pub enum Role {
    Stream {
        /// Whether to stop on catching up.
        once: bool,
        feeds_kafka: bool,
        /// Whether to join the group and read only the partitions that it gives, rather than all.
        is_shared: bool,
        /// Whether the user has named the group, and so means to carry on from its offsets.
        takes_over: bool,
    },
    /// Says `Complete` on catching up, and reads on.
    Reference(Learned),
}

pub struct SourceOptions {
    pub cluster: Cluster,
    pub encoding: Encoding,
    /// Whether the user knows that its topics may have lost records.
    pub is_partial: bool,
    pub sink_has_registry: bool,
    pub start_from: StartFrom,
    pub group: String,
    pub badge: Badge,
    pub role: Role,
    /// Topics that may be missing at the start, because the pipeline creates them.
    pub created_topics: Vec<String>,
}

/// One consumer for all tables. It starts at the oldest of their offsets, and each skips what it holds.
pub struct KafkaSource {
    options: SourceOptions,
    /// Kept from planning for the first attempt. Later ones connect anew.
    admin: Option<Admin>,
    format: RecordFormat,
    registry: Option<Arc<SchemaRegistry>>,
    tables: Vec<Surveyed>,
    stop: Stop,
    member: Option<Arc<Member>>,
}

impl KafkaSource {
    pub fn connect(options: SourceOptions, stop: &Stop) -> Result<Self> {
        let member = matches!(options.role, Role::Stream { is_shared: true, .. })
            .then(|| Arc::new(Member::new(options.cluster.clone(), options.group.clone(), options.badge.clone())));
        let (format, registry) = options.encoding.connect()?;
        Ok(Self {
            admin: Some(Admin::connect_for(Reading::Following, &options.cluster, &options.group, stop)?),
            options,
            format,
            registry,
            tables: Vec::new(),
            stop: stop.clone(),
            member,
        })
    }

    fn measure(&mut self, tables: Range<usize>, stop: &Stop) -> Result<(Admin, Vec<Extent>)> {
        let admin = self.admin.take().map_or_else(
            || Admin::connect_for(Reading::Following, &self.options.cluster, &self.options.group, stop),
            Ok,
        )?;
        let topics: BTreeSet<&str> =
            self.tables[tables].iter().flat_map(|table| table.settings.topics()).map(|topic| topic.as_str()).collect();
        let extents = topics.iter().map(|topic| Extent::measure(&admin, topic)).collect::<Result<_>>()?;
        Ok((admin, extents))
    }

    /// A scan starts at the first message, whatever `startFrom` and the group say.
    fn reader<'a>(
        &'a self,
        number: usize,
        start: &Start,
        admin: &Admin,
        extents: &[Extent],
        is_scan: bool,
    ) -> Result<TableReader<'a>> {
        let table = &self.tables[number];
        let SourceOptions { start_from, role, is_partial, sink_has_registry, .. } = &self.options;
        let start_from =
            if is_scan { StartFrom::Earliest } else { start.from_time.map_or(*start_from, StartFrom::Time) };
        let is_seeded = !is_scan && matches!(role, Role::Stream { takes_over: true, .. });
        let selection = selection(table, role, start.mode);
        let mut progress = Progress::default();
        let mut watches = Vec::new();
        for extent in extents.iter().filter(|extent| table.settings.topics().any(|topic| topic.value == extent.name)) {
            let mut held = start.progress.as_ref().and_then(|held| held.topics.get(&extent.name)).cloned();
            // Such a reference rests while no events come, and retention may overtake it.
            for (offset, (first, _)) in held.iter_mut().flat_map(|held| &mut held.offsets).zip(&extent.bounds) {
                *offset = if table.settings.is_matched_by_time { *first.max(offset) } else { *offset };
            }
            let mut offsets = extent.resume(
                held.as_ref(),
                |partition| start.share.as_ref().is_none_or(|share| share.partitions.contains(&extent.name, partition)),
                || extent.start(admin, start_from, is_seeded),
            )?;
            let needs_deletes = selection.tombstones != Tombstones::Skip;
            if let Some(topic) = table.topics.get(&extent.name).filter(|topic| topic.compacts && needs_deletes) {
                watches.push(TombstoneWatch::new(extent, topic.tombstone_millis, *is_partial, &mut offsets));
            }
            progress.topics.insert(extent.name.clone(), offsets);
        }
        let is_reference = matches!(role, Role::Reference(_));
        let is_looked_up = table.settings.details.contains(&Detail::KeyText);
        let mut keys =
            MessageKeys::new(table.format.registry.clone(), is_looked_up, *sink_has_registry || is_reference);
        keys.identify_records = is_reference;
        let mut reader = TableReader::new(number, table, &selection, keys, progress)?;
        reader.backlog = Some(Backlog::of(extents));
        reader.is_reference = is_reference;
        reader.tombstone_watches = watches;
        Ok(reader)
    }

    fn admin(&self) -> Result<&Admin> {
        self.admin.as_ref().ok_or_else(|| Error::failed("the source is already running"))
    }
}

/// What a table's messages mean, given where they go.
fn selection(table: &Surveyed, role: &Role, mode: WriteMode) -> Selection {
    let is_upsert = mode == WriteMode::Upsert;
    let is_history = table.format.envelope == Envelope::Debezium && !is_upsert && table.settings.write_mode.is_some();
    let tombstones = match role {
        Role::Reference(_) => Tombstones::Pass,
        Role::Stream { feeds_kafka: true, .. } if !is_history => Tombstones::Pass,
        // The event before it was the delete, and the key may name some other row.
        _ if table.format.envelope == Envelope::Debezium && table.keys == MessageKeying::Other => Tombstones::Skip,
        _ if is_upsert => Tombstones::DeleteRow,
        _ => Tombstones::Skip,
    };
    let own = Selection::of(&table.settings, is_upsert);
    Selection {
        key: if matches!(role, Role::Reference(_)) { Vec::new() } else { table.primary_key.clone() },
        needs_key: is_upsert && matches!(role, Role::Stream { feeds_kafka: false, .. }),
        tombstones,
        described: table.columns.get(),
        ..own
    }
}

impl Source for KafkaSource {
    fn add_table(&mut self, table: &SourceTable) -> Result<Stream> {
        let topics = table.topics().map(|topic| topic.value.clone()).collect();
        let registry =
            self.registry.clone().map(|registry| TopicRegistry { registry, topics, has_keys: OnceLock::new() });
        let surveyor = Surveyor {
            admin: self.admin()?,
            format: &RecordFormat { registry: registry.map(|registry| Arc::new(registry) as _), ..self.format.clone() },
            registry: self.registry.as_deref(),
            learned: if let Role::Reference(learned) = &self.options.role { Some(learned) } else { None },
            is_partial: self.options.is_partial,
            created_topics: &self.options.created_topics,
            stop: &self.stop,
        };
        let (surveyed, stream) = surveyor.survey(table)?;
        self.tables.push(surveyed);
        self.member.iter().for_each(|member| table.topics().for_each(|topic| member.subscribe(topic)));
        Ok(stream)
    }

    /// A group that only happens to have the pipeline's name is not Tenon's to move.
    fn check(&mut self, is_held: bool, _: &Stop) -> Result<Vec<Error>> {
        let admin = self.admin()?;
        let is_new = !is_held && matches!(self.options.role, Role::Stream { takes_over: false, .. });
        for topic in self.tables.iter().flat_map(|table| table.settings.topics()).filter(|_| is_new) {
            if admin.topic(topic)?.is_some() && Extent::measure(admin, topic)?.has_foreign_offsets(admin)? {
                let group = &self.options.group;
                return Err(Error::failed(format!("another program has read {topic} in the consumer group `{group}`"))
                    .with_help(format!(
                        "choose another `groupId`, or write groupId: {group} to carry on where that stopped"
                    )));
            }
        }
        Ok(Vec::new())
    }

    fn scan(&mut self, table: usize, mode: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let (admin, extents) = self.measure(table..table + 1, stop)?;
        let tables = vec![self.reader(table, &Start::alone(None, mode), &admin, &extents, true)?];
        Follower::start(&admin.consumer, extents, tables, feed, stop)?.read(true)
    }

    fn has_lost_part_of(&mut self, table: usize, _: &Progress, stop: &Stop) -> Result<bool> {
        let (admin, extents) = self.measure(table..table + 1, stop)?;
        self.admin = Some(admin);
        Ok(extents.iter().flat_map(|extent| &extent.bounds).any(|(first, _)| *first > 0))
    }

    fn starts_at_the_end(&self) -> bool {
        self.options.start_from == StartFrom::Latest
    }

    fn estimate_rows(&mut self, table: usize, _: &Stop) -> Option<u64> {
        let admin = self.admin.as_ref().filter(|_| matches!(self.options.role, Role::Reference(_)))?;
        let extent = Extent::measure(admin, &self.tables[table].settings.name).ok()?;
        Some(extent.bounds.iter().map(|(first, end)| end.abs_diff(*first)).sum())
    }

    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let (admin, extents) = self.measure(0..self.tables.len(), stop)?;
        let topics = Vec::from_iter(extents.iter().map(|extent| extent.name.as_str())).join(", ");
        let tables = starts
            .iter()
            .enumerate()
            .map(|(number, start)| self.reader(number, start, &admin, &extents, false))
            .collect::<Result<_>>()?;
        for (number, table) in
            self.tables.iter().enumerate().filter(|_| matches!(self.options.role, Role::Stream { .. }))
        {
            table.columns.get().map_or(Ok(()), |columns| feed.send(number, Event::Reshape(Reshape::to(columns))))?;
        }
        let mut follower = Follower::start(&admin.consumer, extents, tables, feed, stop)?;
        match self.options.role {
            Role::Stream { once, .. } => {
                tracing::info!("reading topics {topics}");
                follower.read(once)
            }
            Role::Reference(_) => {
                follower.read(true)?;
                follower.feed.send(0, Event::Complete)?;
                follower.read(false)
            }
        }
    }

    /// Only lag tools read these offsets, so one that is lost does no harm.
    fn acknowledger(&mut self) -> Result<Option<Acknowledge>> {
        let report: Box<dyn Fn(Offsets) + Send> = match (&self.options.role, self.member.clone()) {
            (Role::Reference(_), _) => return Ok(None),
            (_, Some(member)) => Box::new(move |offsets| member.report(offsets)),
            (_, None) => {
                let consumer = client::consumer(&self.options.cluster, &self.options.group, Reading::Committed)?;
                Box::new(move |offsets| {
                    while consumer.poll(Duration::ZERO).is_some() {}
                    let _ = for_group(&offsets).map(|list| consumer.commit(&list, CommitMode::Async));
                })
            }
        };
        let mut committed = vec![Progress::default(); self.tables.len()];
        Ok(Some(Box::new(move |table, progress| {
            committed[table] = progress.clone();
            // Until then, a table may still need the offsets that the group had before.
            if committed.iter().all(|progress| !progress.topics.is_empty()) {
                report(oldest(&committed));
            }
        })))
    }

    /// It has a client of its own, since a broker answers a reader's requests only after its wait for messages.
    fn end_gauge(&self, stop: &Stop) -> Option<EndGauge> {
        let cluster = self.options.cluster.clone();
        let group = self.options.group.clone();
        let topic = self.tables.first()?.settings.name.value.clone();
        let stop = stop.clone();
        let mut kept = None;
        Some(Box::new(move || {
            let admin = kept.take().map_or_else(|| Admin::connect(&cluster, &group, &stop), Ok)?;
            while admin.consumer.poll(Duration::ZERO).is_some() {}
            let partitions = admin.partitions(&topic)?;
            ends(&admin, &topic, partitions).inspect(|_| kept = Some(admin))
        }))
    }

    fn group(&self) -> Option<Arc<dyn Group>> {
        Some(self.member.clone()?)
    }
}

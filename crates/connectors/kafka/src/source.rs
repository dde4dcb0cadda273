use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer as _};
use tenon_codec::schema_of;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{
    Acknowledge, EndGauge, Error, Event, Feed, Group, Name, Progress, Result, Shape, Source, Start, Stop, Stream,
};

use crate::admin::Admin;
use crate::client;
use crate::follow::Follower;
use crate::member::Member;
use crate::offsets::{Backlog, Extent, Offsets, ends, for_group, oldest};
use crate::settings::{Cluster, StartFrom};
use crate::table::{TableReader, Tombstones};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Stream {
        /// Whether to stop on catching up.
        once: bool,
        feeds_kafka: bool,
        /// Whether to join the group and read only the partitions that it gives, rather than all.
        is_shared: bool,
    },
    /// Says `Complete` on catching up, and reads on.
    Reference,
}

pub struct SourceOptions {
    pub cluster: Cluster,
    pub enveloped: bool,
    pub start_from: StartFrom,
    pub group: String,
    /// Tells this pipeline from another that has the same group.
    pub destination: String,
    pub role: Role,
    /// Topics that may be missing at the start, because the pipeline creates them.
    pub created_topics: Vec<String>,
}

/// One consumer for all tables. It starts at the oldest of their offsets, and each skips what it holds.
pub struct KafkaSource {
    options: SourceOptions,
    /// Kept from planning for the first attempt. Later ones connect anew.
    admin: Option<Admin>,
    tables: Vec<SourceTable>,
    member: Option<Arc<Member>>,
}

impl KafkaSource {
    pub fn connect(options: SourceOptions, stop: &Stop) -> Result<Self> {
        let member = matches!(options.role, Role::Stream { is_shared: true, .. })
            .then(|| Arc::new(Member::new(options.cluster.clone(), options.group.clone(), &options.destination)));
        Ok(Self {
            admin: Some(Admin::connect(&options.cluster, &options.group, stop)?),
            options,
            tables: Vec::new(),
            member,
        })
    }

    fn measure(&mut self, tables: Range<usize>, stop: &Stop) -> Result<(Admin, Vec<Extent>)> {
        let admin =
            self.admin.take().map_or_else(|| Admin::connect(&self.options.cluster, &self.options.group, stop), Ok)?;
        let topics: BTreeSet<&str> =
            self.tables[tables].iter().flat_map(SourceTable::topics).map(|topic| topic.as_str()).collect();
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
        let SourceOptions { enveloped, start_from, role, .. } = &self.options;
        let (start_from, is_seeded) =
            if is_scan { (StartFrom::Earliest, false) } else { (*start_from, *role != Role::Reference) };
        let mut progress = Progress::default();
        for extent in extents.iter().filter(|extent| table.topics().any(|topic| topic.value == extent.name)) {
            let offsets = extent.resume(
                start.progress.as_ref().and_then(|held| held.topics.get(&extent.name)),
                |partition| start.share.as_ref().is_none_or(|share| share.partitions.contains(&extent.name, partition)),
                || extent.start(admin, start_from, is_seeded),
            )?;
            progress.topics.insert(extent.name.clone(), offsets);
        }
        let needs_key = matches!(role, Role::Stream { feeds_kafka: false, .. }) && start.mode == WriteMode::Upsert;
        let tombstones = match role {
            Role::Reference => Tombstones::Pass,
            // The envelope before it was the delete.
            _ if *enveloped => Tombstones::Skip,
            Role::Stream { feeds_kafka: true, .. } => Tombstones::Pass,
            _ if needs_key => Tombstones::DeleteRow,
            _ => Tombstones::Skip,
        };
        let mut reader = TableReader::new(number, table, *enveloped, tombstones, needs_key, progress);
        reader.backlog = Some(Backlog::of(extents));
        reader.is_reference = *role == Role::Reference;
        Ok(reader)
    }
}

impl Source for KafkaSource {
    fn add_table(&mut self, table: &SourceTable) -> Result<Stream> {
        let admin = self.admin.as_ref().ok_or_else(|| Error::failed("the source is already running"))?;
        let check = |topic: &Name| match admin.topic(topic)? {
            None if !self.options.created_topics.contains(topic) => Err(admin.no_such_topic(topic).at(topic.span)),
            _ => Ok(()),
        };
        Error::all(table.topics().filter_map(|topic| check(topic).err()))?;
        let shape = table
            .filtered(&table.columns.as_ref().map_or(Shape::Documents, |columns| Shape::Rows(schema_of(columns))))?;
        self.tables.push(table.clone());
        self.member.iter().for_each(|member| table.topics().for_each(|topic| member.subscribe(topic)));
        let primary_key = table.declared_key().unwrap_or_default();
        Ok(Stream {
            shape,
            primary_key,
            has_changes: self.options.enveloped,
            endless: true,
            replayable: true,
            warnings: Vec::new(),
        })
    }

    fn scan(&mut self, table: usize, mode: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let (admin, extents) = self.measure(table..table + 1, stop)?;
        let tables = vec![self.reader(table, &Start::alone(None, mode), &admin, &extents, true)?];
        let mut follower = Follower { consumer: &admin.consumer, extents, tables, feed, stop };
        follower.assign()?;
        follower.read(true)
    }

    fn has_lost_part_of(&mut self, table: usize, _: &Progress, stop: &Stop) -> Result<bool> {
        let (_, extents) = self.measure(table..table + 1, stop)?;
        Ok(extents.iter().flat_map(|extent| &extent.bounds).any(|(first, _)| *first > 0))
    }

    fn estimate_rows(&mut self, table: usize, _: &Stop) -> Option<u64> {
        let admin = self.admin.as_ref().filter(|_| self.options.role == Role::Reference)?;
        let extent = Extent::measure(admin, &self.tables[table].name).ok()?;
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
        let mut follower = Follower { consumer: &admin.consumer, extents, tables, feed, stop };
        follower.assign()?;
        match self.options.role {
            Role::Stream { once, .. } => {
                tracing::info!("reading topics {topics}");
                follower.read(once)
            }
            Role::Reference => {
                follower.read(true)?;
                follower.feed.send(0, Event::Complete)?;
                follower.read(false)
            }
        }
    }

    /// Only lag tools read these offsets, so one that is lost does no harm.
    fn acknowledger(&mut self) -> Result<Option<Acknowledge>> {
        let report: Box<dyn Fn(Offsets) + Send> = match (self.options.role, self.member.clone()) {
            (Role::Reference, _) => return Ok(None),
            (_, Some(member)) => Box::new(move |offsets| member.report(offsets)),
            (_, None) => {
                let consumer = client::committed_reader(&self.options.cluster, &self.options.group)?;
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
        let topic = self.tables.first()?.name.value.clone();
        let stop = stop.clone();
        let mut kept = None;
        Some(Box::new(move || {
            let admin = kept.take().map_or_else(|| Admin::connect(&cluster, &group, &stop), Ok)?;
            while admin.consumer.poll(Duration::ZERO).is_some() {}
            let partitions = admin.topic(&topic)?.map_or(0, |topic| topic.partitions);
            ends(&admin, &topic, partitions).inspect(|_| kept = Some(admin))
        }))
    }

    fn group(&self) -> Option<Arc<dyn Group>> {
        Some(self.member.clone()?)
    }
}

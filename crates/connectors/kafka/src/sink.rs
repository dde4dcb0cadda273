//! One table's output, in transactions that also hold its side messages and its position.
//!
//! From a database or files, the transactional id is the table's, so a new run fences the old one. From topics, writers
//! fence by their claims. The broker answers a transaction that timed out in the same way, so a fenced writer looks at
//! the stored epoch before it decides that it was replaced.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;
use tenon_codec::RecordEncoder;
use tenon_core::{
    Backoff, Batch, Boundary, Change, Commit, Detail, Effort, Epoch, Error, ErrorKind, Event, Fenced, Holding,
    Maintain, Message, Op, Opened, Position, Progress, Publish, RESYNC, Replay, Result, Resync, Share, Stop, Target,
    TargetPlan, Writer,
};

use crate::admin::{Admin, BROKER_DEFAULT};
use crate::claims::Claimant;
use crate::keys::KeyEncoder;
use crate::positions::is_key_of;
use crate::producer::{Producer, Record};
use crate::replay::Replayer;
use crate::settings::Cluster;
use crate::{mirror, positions, resend};

/// A worker with nothing to write still commits this often, which is how it learns of a resync.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const TRIES_OF_A_RESYNC: u32 = 5;
/// What brokers allow by default.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(15 * 60);

pub struct SinkOptions {
    pub cluster: Cluster,
    pub enveloped: bool,
    pub is_mirror: bool,
    /// The table's id, and those of all the pipeline's tables.
    pub id: String,
    pub all_ids: Vec<String>,
    /// None, unless the source is Kafka.
    pub source_topics: Vec<String>,
    pub group: String,
    /// Where its notifications and dead letters go.
    pub side_topics: Vec<String>,
    pub commit_interval: Duration,
}

pub struct KafkaSink {
    options: SinkOptions,
    target: TargetPlan,
    admin: Admin,
    stop: Stop,
    producer: Option<Producer>,
    /// When the open transaction began.
    began: Option<Instant>,
    /// Whether the next transaction starts with a truncation. A copy may wait long for its turn.
    is_replaced: bool,
    position: Position,
    writer: String,
    epoch: Option<Epoch>,
    share: Option<Share>,
    /// The keys that the next commit removes from the positions.
    obsolete: Vec<String>,
    last_commit: Instant,
}

impl KafkaSink {
    pub fn connect(options: SinkOptions, target: TargetPlan, stop: &Stop) -> Result<Self> {
        Ok(Self {
            admin: Admin::connect(&options.cluster, &options.group, stop)?,
            stop: stop.clone(),
            producer: None,
            began: None,
            is_replaced: false,
            position: Position::new(target.contract.clone()),
            writer: Epoch::new_writer(),
            epoch: None,
            share: None,
            obsolete: Vec::new(),
            last_commit: Instant::now(),
            options,
            target,
        })
    }

    fn reads_topics(&self) -> bool {
        !self.options.source_topics.is_empty()
    }

    /// Replaces the producer with one that has fenced the last writer.
    fn take_over(&mut self) -> Result<()> {
        let SinkOptions { cluster, id, commit_interval, .. } = &self.options;
        // A new producer would fence a successor, so first see that there is none.
        if let Some(ours) = &self.epoch {
            let stored = positions::read_settled(&self.admin, |key| is_key_of(id, key), &self.stop)?;
            stored.values().try_for_each(|stored| stored.check_not_replaced(ours))?;
        }
        // A crashed run's transaction holds readers up until its timeout. A copy or a file may need the brokers' most.
        let (producer, obsolete) = if self.reads_topics() {
            let timeout = *commit_interval + Duration::from_secs(60);
            let claimant = Claimant { admin: &self.admin, cluster, id, timeout, stop: &self.stop };
            claimant.claim(self.share.as_ref().map(|share| &share.partitions))?
        } else {
            (Producer::transactional(cluster, id, LONGEST_TRANSACTION, &self.stop)?, Vec::new())
        };
        self.producer = Some(producer);
        self.obsolete = obsolete;
        Ok(())
    }

    fn end_last_writer(&mut self, share: Option<&Share>) -> Result<()> {
        self.abort();
        (self.is_replaced, self.share) = (false, share.cloned());
        if self.reads_topics() {
            self.producer = None;
        }
        let is_idle = share.is_some_and(|share| share.partitions.is_empty());
        if self.producer.is_some() || is_idle { Ok(()) } else { self.take_over() }
    }

    fn mark_for_resync(&mut self) -> Result<()> {
        self.end_last_writer(None)?;
        let stored = positions::read(&self.admin, &self.options.id, &self.stop)?;
        let contract = &self.target.contract;
        self.obsolete.extend(stored.keys().filter(|key| **key != self.options.id).cloned());
        let marked = stored.into_values().map(|part| part.into_resync(contract)).collect::<Result<Vec<_>>>()?;
        self.position = positions::combine(marked, contract)?;
        self.store(&Progress::resync())
    }

    /// Has the leader begin the copy at once, so that no other worker's rows come before its truncation.
    fn resync_among_workers(&mut self, leads: bool) -> Result<()> {
        if !leads {
            return Err(Error::transient(
                "it is to be copied afresh, which the worker that has its first partition begins",
            ));
        }
        self.is_replaced = true;
        self.store(&Progress::default())
    }

    fn store(&mut self, progress: &Progress) -> Result<()> {
        self.begin()?;
        self.position.progress.advance(progress);
        if self.reads_topics() {
            self.position.mark_shared();
        }
        let producer = self.producer()?;
        let key = positions::key_for(&self.options.id, self.share.as_ref());
        // Last, so that the transaction is open in the shared topic for as short a time as can be.
        self.obsolete.iter().try_for_each(|key| producer.send(positions::record(key, None)))?;
        producer.send(positions::record(&key, Some(&self.position.encode()?)))?;
        producer.commit()?;
        (self.began, self.obsolete, self.last_commit) = (None, Vec::new(), Instant::now());
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        match self.began {
            // Trying again would take as long.
            Some(began) if began.elapsed() > LONGEST_TRANSACTION => {
                Err(Error::failed("a copy, a file or a transaction does not fit in a Kafka transaction of 15 minutes")
                    .with_help("upsert the table, which copies it in ranges, or split the file"))
            }
            Some(_) => Ok(()),
            None => {
                self.began = Some(Instant::now());
                self.producer()?.begin()?;
                if std::mem::take(&mut self.is_replaced) { self.truncate() } else { Ok(()) }
            }
        }
    }

    /// A union's id has its first topic in it. If that has changed, starting afresh would write everything twice.
    fn check_not_renamed(&self, stored: &BTreeMap<String, Position>) -> Result<()> {
        let SinkOptions { all_ids, source_topics, .. } = &self.options;
        let shares_topics =
            |position: &Position| position.progress.topics.keys().any(|topic| source_topics.contains(topic));
        match stored
            .iter()
            .find(|(id, position)| !all_ids.iter().any(|known| is_key_of(known, id)) && shares_topics(position))
        {
            None => Ok(()),
            Some((id, _)) => {
                Err(Error::failed(format!("its position is stored under `{id}`, and its first topic is now another"))
                    .with_help("keep the topic that was first in `source` first"))
            }
        }
    }

    fn producer(&self) -> Result<&Producer> {
        self.producer.as_ref().ok_or_else(|| Error::failed("its producer has failed"))
    }

    fn recover(&mut self) -> Result<Progress> {
        let stored = positions::read(&self.admin, &self.options.id, &self.stop)?;
        self.position = positions::combine(stored.into_values(), &self.target.contract)?;
        self.epoch.as_ref().map_or(Ok(()), |ours| self.position.check_not_replaced(ours))?;
        // A copy starts with a message, so a mirror that has none was deleted, and its position is left over.
        let is_gone = self.options.is_mirror && self.admin.offsets(&self.target.name, 0)?.1 == 0;
        let epoch = self.position.epoch_for(&self.share.as_ref().map_or(self.writer.clone(), Share::writer));
        let is_new_writer = self.position.claim(&epoch);
        match &self.share {
            Some(share) if self.position.progress.resync => self.resync_among_workers(share.leads)?,
            _ if is_gone => self.store(&Progress::default())?,
            _ if is_new_writer || !self.obsolete.is_empty() => self.store(&self.position.progress.clone())?,
            _ => {}
        }
        self.epoch = Some(epoch);
        Ok(self.position.progress.clone())
    }

    fn write_rows(&mut self, batch: &Batch) -> Result<()> {
        self.begin()?;
        let producer = self.producer()?;
        let SinkOptions { enveloped, is_mirror, source_topics, .. } = &self.options;
        let values = RecordEncoder::new(batch, *enveloped)?;
        let primary_keys = KeyEncoder::new(batch, &self.target.key, *enveloped || *is_mirror)?;
        let keys = batch.details.bytes(Detail::Key);
        let headers = batch.details.bytes(Detail::Headers);
        let times = batch.details.numbers(Detail::Time);
        let mut key = Vec::new();
        let mut value = Vec::new();
        for (row, op) in batch.ops.iter().enumerate() {
            let tombstone = Record {
                topic: &self.target.name,
                key: keys(row).or_else(|| primary_keys.key(row, &mut key)),
                headers: headers(row).unwrap_or_default(),
                // A database's backlog gets new times, or retention might delete it on arrival.
                time: times(row).filter(|_| !source_topics.is_empty()),
                ..Default::default()
            };
            let is_delete = *op == Op::Delete && !self.target.marks_ops;
            if !is_delete || *enveloped {
                value.clear();
                values.write(row, &mut value);
                producer.send(Record { value: Some(&value), ..tombstone })?;
            }
            if is_delete && (tombstone.key.is_some() || !*enveloped) {
                producer.send(tombstone)?;
            }
        }
        producer.client.poll(Duration::ZERO);
        Ok(())
    }

    fn truncate(&mut self) -> Result<()> {
        if self.options.is_mirror {
            self.begin()?;
            return self.producer()?.send(mirror::truncation(&self.target.name));
        }
        if !self.options.enveloped {
            tracing::warn!(
                target = self.target.name,
                "{}: the source was truncated, which plain messages cannot say",
                self.target.name
            );
            return Ok(());
        }
        self.begin()?;
        self.producer()?.send(Record {
            topic: &self.target.name,
            key: Some(b"{}"),
            value: Some(RecordEncoder::TRUNCATE),
            ..Default::default()
        })
    }

    /// Gives up the producer too, if it cannot go on.
    fn abort(&mut self) {
        if self.began.take().is_some() {
            self.producer = self.producer.take().filter(Producer::abort);
        }
    }
}

impl Target for KafkaSink {
    fn check(&mut self) -> Result<Option<Holding>> {
        if !self.target.create && self.admin.topic(&self.target.name)?.is_none() {
            return Err(
                Error::failed("there is no such topic").with_help("create it, or remove createIfNotExists: false")
            );
        }
        let prefix = format!("{}/{}/", self.target.contract.pipeline, self.target.name);
        let stored = positions::read_settled(&self.admin, |key| key.starts_with(&prefix), &self.stop)?;
        let own = Vec::from_iter(
            stored.iter().filter(|(key, _)| is_key_of(&self.options.id, key)).map(|(_, own)| own.clone()),
        );
        if own.is_empty() {
            self.check_not_renamed(&stored).map(|()| None)
        } else {
            let progress = positions::combine(own, &self.target.contract)?.progress;
            Ok((!progress.resync).then_some(Holding { progress, ..Default::default() }))
        }
    }

    /// Running workers come back when they are fenced, and may get in first.
    fn request_resync(&mut self) -> Result<Resync> {
        self.prepare()?;
        let mut backoff = Backoff::default();
        loop {
            match self.mark_for_resync() {
                Err(error) if error.kind() == ErrorKind::Transient && backoff.attempts() < TRIES_OF_A_RESYNC => {
                    self.stop.sleep(backoff.next_wait())?
                }
                outcome => return outcome.map(|()| Resync::Requested),
            }
        }
    }

    fn prepare(&mut self) -> Result<()> {
        positions::create_topic(&self.admin)?;
        if self.options.is_mirror {
            mirror::create_topic(&self.admin, &self.target.name)?;
        }
        let mut topics = self.options.side_topics.iter().chain([&self.target.name]);
        topics.try_for_each(|topic| self.admin.ensure_topic(topic, BROKER_DEFAULT, &[]))
    }

    fn fence(&mut self, share: Option<&Share>) -> Result<Fenced<'_>> {
        self.end_last_writer(share)?;
        Ok(Fenced::new(|| Ok(Opened { progress: Some(self.recover()?), writer: Box::new(self) })))
    }
}

impl Writer for &mut KafkaSink {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => self.write_rows(batch),
            Change::Truncate => self.truncate(),
            Change::Replace => {
                self.is_replaced = true;
                Ok(())
            }
            Change::Reshape(change) => {
                match self.target.key.iter().find(|name| change.schema.index_of(name).is_err()) {
                    None => Ok(()),
                    Some(name) => {
                        Err(Error::failed(format!("the source has no column `{name}` here, which keys its messages"))
                            .with_help(RESYNC))
                    }
                }
            }
        }
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        let Boundary::Checkpoint(progress) = boundary else { return Ok(Commit::Needless) };
        let mut next = self.position.progress.clone();
        next.advance(progress);
        if self.began.is_some() || next != self.position.progress {
            self.store(progress)?;
        }
        Ok(Commit::Stored)
    }

    fn as_replay(&mut self) -> Option<&mut dyn Replay> {
        Some(*self)
    }

    fn as_publish(&mut self) -> Option<&mut dyn Publish> {
        Some(*self)
    }

    fn as_maintain(&mut self) -> Option<&mut dyn Maintain> {
        Some(*self)
    }
}

impl Replay for KafkaSink {
    fn replay(&mut self, wanted: &SchemaRef, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let SinkOptions { enveloped, is_mirror, .. } = self.options;
        let replayer =
            Replayer::new(&self.admin, &self.target.name, (wanted, enveloped && !is_mirror), on_event, &self.stop);
        if is_mirror { replayer.mirror() } else { replayer.target() }
    }

    fn has_forgotten(&mut self) -> Result<bool> {
        let topic = &self.target.name;
        for partition in 0..self.admin.topic(topic)?.map_or(0, |topic| topic.partitions) {
            if !self.options.is_mirror && self.admin.offsets(topic, partition)?.0 > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Publish for KafkaSink {
    fn publish(&mut self, message: &Message) -> Result<()> {
        self.begin()?;
        let mut headers = message.headers.clone();
        if let Some(resend) = message.resend {
            headers.push(resend::HEADER, Some(resend::encode(resend, &self.options.id).as_bytes()));
        }
        self.producer()?.send(Record { headers: &headers.0, ..message.into() })
    }
}

impl Maintain for KafkaSink {
    fn maintain(&mut self, _: Effort) -> Result<()> {
        if self.share.is_some()
            && self.producer.is_some()
            && self.began.is_none()
            && self.last_commit.elapsed() > IDLE_INTERVAL
        {
            self.store(&self.position.progress.clone())?;
        }
        Ok(())
    }
}

/// An open transaction would hold up the topic's readers until it timed out.
impl Drop for KafkaSink {
    fn drop(&mut self) {
        self.abort();
    }
}

//! One table's output, in transactions that also hold its side messages, its position and its group's offsets.
//!
//! The transactional id is the table's, so a new run fences the old one. The broker answers a transaction that
//! timed out in the same way, so a fenced writer looks at the stored epoch before it decides that it was replaced.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;
use tenon_core::settings::Cluster;
use tenon_core::{
    Batch, Detail, Epoch, Error, Event, Message, Op, Position, Progress, RESYNC, Reshape, Result, Sink, Stop, Target,
};
use tenon_formats::RecordEncoder;

use crate::admin::{Admin, BROKER_DEFAULT};
use crate::client::REQUEST_TIMEOUT;
use crate::keys::KeyEncoder;
use crate::offsets::oldest;
use crate::producer::{Producer, Record};
use crate::{mirror, positions, resend};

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
    /// Whether the source is on this cluster, so that its group's offsets can join the transaction.
    pub commits_offsets: bool,
    /// Where its notifications and dead letters go.
    pub side_topics: Vec<String>,
    pub commit_interval: Duration,
}

pub struct KafkaSink {
    options: SinkOptions,
    target: Target,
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
}

impl KafkaSink {
    pub fn connect(options: SinkOptions, target: Target, stop: &Stop) -> Result<Self> {
        Ok(Self {
            admin: Admin::connect(&options.cluster, &options.group, stop)?,
            stop: stop.clone(),
            producer: None,
            began: None,
            is_replaced: false,
            position: Position::new(target.contract.clone()),
            writer: Epoch::new_writer(),
            epoch: None,
            options,
            target,
        })
    }

    fn stored_position(&self) -> Result<Position> {
        let stored = positions::read(&self.admin, &self.options.id, &self.stop)?;
        Ok(stored.unwrap_or_else(|| Position::new(self.target.contract.clone())))
    }

    fn new_producer(&self) -> Result<Producer> {
        positions::create_topic(&self.admin)?;
        if self.options.is_mirror {
            mirror::create_topic(&self.admin, &self.target.name)?;
        }
        for topic in self.options.side_topics.iter().chain([&self.target.name]) {
            self.admin.ensure_topic(topic, BROKER_DEFAULT, &[])?;
        }
        // A crashed run's transaction holds readers up for this long. A copy or a file may need the brokers' most.
        let timeout = if self.options.source_topics.is_empty() {
            LONGEST_TRANSACTION
        } else {
            self.options.commit_interval + Duration::from_secs(60)
        };
        let tuning = [("transaction.timeout.ms", &*timeout.as_millis().to_string())];
        let producer =
            Producer::new(&self.options.cluster, &tuning, Some(&format!("tenon/{}", self.options.id)), &self.stop)?;
        // Asked before there is a connection, the client backs off for half a second.
        producer.client.client().fetch_cluster_id(REQUEST_TIMEOUT);
        self.persist(&producer, || producer.client.init_transactions(REQUEST_TIMEOUT)).map(|()| producer)
    }

    /// Repeats a step of a transaction until its outcome is known, or the run is stopped.
    fn persist(&self, producer: &Producer, step: impl Fn() -> KafkaResult<()>) -> Result<()> {
        loop {
            match step() {
                Err(KafkaError::Transaction(error)) if error.is_retriable() && !self.stop.is_raised() => {
                    tracing::warn!("{}: waiting for Kafka: {error}", self.target.name);
                    std::thread::sleep(Stop::POLL);
                }
                outcome => return producer.checked(outcome),
            }
        }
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
                self.producer()?.checked(self.producer()?.client.begin_transaction())?;
                if std::mem::take(&mut self.is_replaced) { self.truncate() } else { Ok(()) }
            }
        }
    }

    /// A union's id has its first topic in it. If that has changed, starting afresh would write everything twice.
    fn check_not_renamed(&self, stored: &BTreeMap<String, Position>) -> Result<()> {
        let SinkOptions { all_ids, source_topics, .. } = &self.options;
        let shares_topics =
            |position: &Position| position.progress.topics.keys().any(|topic| source_topics.contains(topic));
        match stored.iter().find(|(id, position)| !all_ids.contains(id) && shares_topics(position)) {
            None => Ok(()),
            Some((id, _)) => {
                Err(Error::failed(format!("its position is stored under `{id}`, and its first topic is now another"))
                    .with_help("keep the topic that was first in `source` first"))
            }
        }
    }

    fn producer(&self) -> Result<&Producer> {
        self.producer.as_ref().ok_or_else(|| Error::failed("it is written before it is recovered"))
    }

    /// Gives up the producer too, if it cannot go on.
    fn abort(&mut self) {
        if self.began.take().is_some()
            && let Some(producer) = self.producer.take()
        {
            producer.client.purge(rdkafka::producer::PurgeConfig::default().queue().inflight());
            let _ = producer.flush();
            self.producer = producer.client.abort_transaction(REQUEST_TIMEOUT).is_ok().then_some(producer);
        }
    }
}

impl Sink for KafkaSink {
    fn check(&mut self) -> Result<()> {
        if !self.target.create && self.admin.topic(&self.target.name)?.is_none() {
            return Err(
                Error::failed("there is no such topic").with_help("create it, or remove createIfNotExists: false")
            );
        }
        let prefix = format!("{}/{}/", self.target.contract.pipeline, self.target.name);
        let mut stored = positions::read_settled(&self.admin, &prefix, &self.stop)?;
        match stored.remove(&self.options.id) {
            Some(own) => own.continued_under(&self.target.contract).map(drop),
            None => self.check_not_renamed(&stored),
        }
    }

    fn request_resync(&mut self) -> Result<bool> {
        self.fence()?;
        self.position = self.stored_position()?.into_resync(&self.target.contract)?;
        self.commit(&Progress::resync())
    }

    fn fence(&mut self) -> Result<()> {
        self.is_replaced = false;
        self.abort();
        if self.producer.is_none() {
            // A new producer would fence a successor, so first see that there is none.
            if let Some(ours) = &self.epoch
                && let Some(stored) =
                    positions::read_settled(&self.admin, &self.options.id, &self.stop)?.get(&self.options.id)
            {
                stored.check_not_replaced(ours)?;
            }
            self.producer = Some(self.new_producer()?);
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        self.position = self.stored_position()?.continued_under(&self.target.contract)?;
        self.epoch.as_ref().map_or(Ok(()), |ours| self.position.check_not_replaced(ours))?;
        // A copy starts with a message, so a mirror that has none was deleted, and its position is left over.
        let is_gone = self.options.is_mirror && self.admin.offsets(&self.target.name, 0)?.1 == 0;
        let progress = if is_gone { Progress::default() } else { self.position.progress.clone() };
        let epoch = self.position.epoch_for(&self.writer);
        if self.position.claim(&epoch) || is_gone {
            self.commit(&progress)?;
        }
        self.epoch = Some(epoch);
        Ok(Some(progress))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.begin()?;
        let (producer, SinkOptions { enveloped, is_mirror, source_topics, .. }) = (self.producer()?, &self.options);
        let (values, primary_keys) = (
            RecordEncoder::new(batch, *enveloped)?,
            KeyEncoder::new(batch, &self.target.key, *enveloped || *is_mirror)?,
        );
        let (keys, headers, times) = (
            batch.details.bytes(Detail::Key),
            batch.details.bytes(Detail::Headers),
            batch.details.numbers(Detail::Time),
        );
        let (mut key, mut value) = (Vec::new(), Vec::new());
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

    fn send(&mut self, message: &Message) -> Result<()> {
        self.begin()?;
        let mut headers = message.headers.clone();
        if let Some(resend) = message.resend {
            headers.push(resend::HEADER, Some(resend::encode(resend, &self.options.id).as_bytes()));
        }
        self.producer()?.send(Record { headers: &headers.0, ..message.into() })
    }

    fn replay(&mut self, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        mirror::replay(&self.admin, &self.target, on_event, &self.stop)
    }

    fn truncate(&mut self) -> Result<()> {
        if self.options.is_mirror {
            self.begin()?;
            return self.producer()?.send(mirror::truncation(&self.target.name));
        }
        if !self.options.enveloped {
            tracing::warn!("{}: the source was truncated, which plain messages cannot say", self.target.name);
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

    fn replace(&mut self) -> Result<()> {
        self.is_replaced = true;
        Ok(())
    }

    fn reshape(&mut self, change: &Reshape) -> Result<()> {
        match self.target.key.iter().find(|name| change.schema.index_of(name).is_err()) {
            None => Ok(()),
            Some(name) => {
                Err(Error::failed(format!("the source has no column `{name}` here, which keys its messages"))
                    .with_help(RESYNC))
            }
        }
    }

    fn commit(&mut self, progress: &Progress) -> Result<bool> {
        if self.began.is_none() && self.epoch.is_some() && self.position.progress == *progress {
            return Ok(true);
        }
        self.begin()?;
        self.position.progress = progress.clone();
        let producer = self.producer()?;
        if let Some(group) =
            self.admin.consumer.group_metadata().filter(|_| self.options.commits_offsets && !progress.topics.is_empty())
        {
            let offsets = oldest([progress])?;
            self.persist(producer, || producer.client.send_offsets_to_transaction(&offsets, &group, REQUEST_TIMEOUT))?;
        }
        // Last, so that the transaction is open in the shared topic for as short a time as can be.
        producer.send(positions::record(&self.options.id, &self.position.encode()?))?;
        producer.flush()?;
        self.persist(producer, || producer.client.commit_transaction(REQUEST_TIMEOUT))?;
        self.began = None;
        Ok(true)
    }
}

/// An open transaction would hold up the topic's readers until it timed out.
impl Drop for KafkaSink {
    fn drop(&mut self) {
        self.abort();
    }
}

use std::time::{Duration, Instant};

use tenon_core::{BadRecord, Batch, Epoch, Error, Position, Progress, Result, Shape, Share, Stop, TargetPlan};

use super::options::SinkOptions;
use crate::admin::Admin;
use crate::claims::Claimant;
use crate::limit::Limits;
use crate::messages::MessageWriter;
use crate::positions::{self, is_key_of};
use crate::producer::{Bounds, Producer};

/// What brokers allow by default.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(15 * 60);

pub struct KafkaSink {
    pub(super) options: SinkOptions,
    pub(super) target: TargetPlan,
    pub(super) admin: Admin,
    pub(super) stop: Stop,
    pub(super) messages: MessageWriter,
    pub(super) limits: Limits,
    /// The columns at this point of the stream.
    pub(super) shape: Shape,
    pub(super) refused: Vec<BadRecord>,
    pub(super) producer: Option<Producer>,
    /// When the open transaction began.
    pub(super) began: Option<Instant>,
    /// Whether a copy is to replace the rows. It may wait long for its turn, so nothing is done until it writes.
    pub(super) is_replaced: bool,
    pub(super) position: Position,
    writer: String,
    epoch: Option<Epoch>,
    pub(super) share: Option<Share>,
    /// The keys that the next commit removes from the positions.
    obsolete: Vec<String>,
    pub(super) last_commit: Instant,
}

impl KafkaSink {
    pub fn connect(options: SinkOptions, target: TargetPlan, stop: &Stop) -> Result<Self> {
        Ok(Self {
            admin: Admin::connect(&options.cluster, &options.group, stop)?,
            stop: stop.clone(),
            messages: MessageWriter::new(&options.encoding, &target, options.is_mirror)?,
            limits: Limits::default(),
            shape: target.shape.clone(),
            refused: Vec::new(),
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

    pub(super) fn is_upsert(&self) -> bool {
        self.options.is_upsert && !self.options.is_mirror
    }

    /// A crashed run's transaction holds readers up until its timeout. A copy or a file may need the brokers' most.
    fn bounds(&self) -> Bounds {
        let for_topics = self.options.commit_interval + Duration::from_secs(60);
        let timeout = if self.reads_topics() { for_topics } else { LONGEST_TRANSACTION };
        Bounds { timeout, batch_bytes: self.limits.batch_bytes() }
    }

    /// Replaces the producer with one that has fenced the last writer.
    fn take_over(&mut self) -> Result<()> {
        let SinkOptions { cluster, id, .. } = &self.options;
        // A new producer would fence a successor, so first see that there is none.
        if let Some(ours) = &self.epoch {
            let stored = positions::read_settled(&self.admin, |key| is_key_of(id, key), &self.stop)?;
            stored.values().try_for_each(|stored| stored.check_not_replaced(ours))?;
        }
        let (producer, obsolete) = if self.reads_topics() {
            let claimant = Claimant { admin: &self.admin, id, bounds: self.bounds(), stop: &self.stop };
            claimant.claim(self.share.as_ref().map(|share| &share.partitions))?
        } else {
            (Producer::transactional(cluster, id, self.bounds(), &self.stop)?, Vec::new())
        };
        self.producer = Some(producer);
        self.obsolete = obsolete;
        Ok(())
    }

    pub(super) fn end_last_writer(&mut self, share: Option<&Share>) -> Result<()> {
        self.abort();
        self.is_replaced = false;
        self.share = share.cloned();
        self.refused.clear();
        if self.reads_topics() {
            self.producer = None;
        }
        let is_idle = share.is_some_and(|share| share.partitions.is_empty());
        if self.producer.is_some() || is_idle { Ok(()) } else { self.take_over() }
    }

    pub(super) fn mark_for_resync(&mut self) -> Result<()> {
        self.end_last_writer(None)?;
        let stored = positions::read(&self.admin, &self.options.id, self.bounds(), &self.stop)?;
        let contract = &self.target.contract;
        self.obsolete.extend(stored.keys().filter(|key| **key != self.options.id).cloned());
        let marked = stored.into_values().map(|part| part.into_resync(contract)).collect::<Result<Vec<_>>>()?;
        self.position = positions::combine(marked, contract)?;
        self.store(&Progress::resync())
    }

    /// Has the leader begin the copy at once, so that no other worker's rows come before its truncation.
    fn resync_among_workers(&mut self, leads: bool) -> Result<()> {
        if !leads {
            return Err(Error::transient("it is to be resynced, which the worker that has its first partition begins"));
        }
        self.is_replaced = true;
        self.store(&Progress::default())
    }

    pub(super) fn store(&mut self, progress: &Progress) -> Result<()> {
        self.replace()?;
        if self.target.endless && !progress.resync && !progress.bookmark.is_copying() {
            self.end_copy()?;
        }
        self.begin()?;
        self.position.progress.advance(progress);
        if self.reads_topics() {
            self.position.mark_shared();
        }
        let producer = self.producer()?;
        let key = positions::key_for(&self.options.id, self.share.as_ref());
        // Only once all else has been taken, since an open transaction in the shared topic holds up other pipelines.
        producer.flush()?;
        self.obsolete.iter().try_for_each(|key| positions::send(producer, key, None))?;
        positions::send(producer, &key, Some(&self.position.encode()?))?;
        producer.commit()?;
        (self.began, self.obsolete, self.last_commit) = (None, Vec::new(), Instant::now());
        Ok(())
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        match self.began {
            // Trying again would take as long.
            Some(began) if began.elapsed() > LONGEST_TRANSACTION => Err(Error::failed(
                "a snapshot, a file or a transaction does not fit in a Kafka transaction of 15 minutes",
            )
            .with_help("upsert the table, which snapshots it in ranges, or split the file")),
            Some(_) => Ok(()),
            None => {
                self.began = Some(Instant::now());
                self.producer()?.begin()
            }
        }
    }

    pub(super) fn producer(&self) -> Result<&Producer> {
        self.producer.as_ref().ok_or_else(|| Error::failed("its producer has failed"))
    }

    pub(super) fn recover(&mut self) -> Result<Progress> {
        let stored = positions::read(&self.admin, &self.options.id, self.bounds(), &self.stop)?;
        let is_first = stored.is_empty();
        self.position = positions::combine(stored.into_values(), &self.target.contract)?;
        self.position.marks_messages =
            (is_first || self.position.marks_messages) && !self.messages.headers.0.is_empty();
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

    pub(super) fn write_rows(&mut self, batch: &Batch) -> Result<()> {
        self.begin()?;
        let producer = self.producer()?;
        let refused = self.messages.write(batch, self.limits.of(&self.target.name), |record| producer.send(record))?;
        producer.client.poll(Duration::ZERO);
        self.refused.extend(refused);
        Ok(())
    }

    /// Gives up the producer too, if it cannot go on.
    fn abort(&mut self) {
        if self.began.take().is_some() {
            self.producer = self.producer.take().filter(Producer::abort);
        }
    }
}

/// An open transaction would hold up the topic's readers until it timed out.
impl Drop for KafkaSink {
    fn drop(&mut self) {
        self.abort();
    }
}

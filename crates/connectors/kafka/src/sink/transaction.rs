use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_core::{BadRecord, Batch, Epoch, Error, Position, Progress, Result, Shape, Share, Stop, TargetPlan, lock};

use super::courier::Courier;
use super::hub::Hub;
use super::options::SinkOptions;
use crate::claims::Claimant;
use crate::limit::Limits;
use crate::messages::MessageWriter;
use crate::positions::{self, is_key_of};
use crate::producer::{Bounds, Producer};

const LONGEST_TRANSACTION: Duration = Bounds::USUAL.timeout;
/// A table that has had no large transaction for this long goes back to its shared producer.
const CALM: Duration = Duration::from_secs(2);

pub struct KafkaSink {
    pub(super) options: SinkOptions,
    pub(super) target: TargetPlan,
    pub(super) hub: Arc<Hub>,
    pub(super) stop: Stop,
    pub(super) messages: MessageWriter,
    pub(super) limits: Limits,
    /// The columns at this point of the stream.
    pub(super) shape: Shape,
    pub(super) refused: Vec<BadRecord>,
    pub(super) courier: Courier,
    last_large: Instant,
    pub(super) has_created: bool,
    /// When the open transaction began.
    pub(super) began: Option<Instant>,
    /// Whether a copy is to replace the rows. It may wait long for its turn, so nothing is done until it writes.
    pub(super) is_replaced: bool,
    pub(super) position: Position,
    /// As it is stored.
    committed: Position,
    writer: String,
    epoch: Option<Epoch>,
    pub(super) share: Option<Share>,
    /// The keys that the next commit removes from the positions.
    obsolete: Vec<String>,
    pub(super) last_commit: Instant,
}

impl KafkaSink {
    pub fn new(options: SinkOptions, hub: Arc<Hub>, target: TargetPlan, stop: &Stop) -> Result<Self> {
        Ok(Self {
            hub,
            stop: stop.clone(),
            messages: MessageWriter::new(&options.encoding, &target, options.is_mirror)?,
            limits: Limits::default(),
            shape: target.shape.clone(),
            refused: Vec::new(),
            courier: Courier::default(),
            last_large: Instant::now(),
            has_created: false,
            began: None,
            is_replaced: false,
            position: Position::new(target.contract.clone()),
            committed: Position::new(target.contract.clone()),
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

    fn stored(&self) -> Result<BTreeMap<String, Position>> {
        self.hub.positions.read(&self.hub.admin, |key| is_key_of(&self.options.id, key), self.bounds(), &self.stop)
    }

    fn new_producer(&self, name: &str) -> Result<Producer> {
        Producer::transactional(&self.options.cluster, name, self.bounds(), &self.stop)
    }

    /// Gets a producer that has fenced the last writer of its name.
    fn take_over(&mut self) -> Result<()> {
        let Hub { admin, positions, .. } = &*self.hub;
        let id = &self.options.id;
        // A new producer would fence a successor, so first see that there is none.
        if let Some(ours) = &self.epoch {
            let stored = positions.settled(admin, |key| is_key_of(id, key), &self.stop)?;
            stored.values().try_for_each(|stored| stored.check_not_replaced(ours))?;
        }
        if self.reads_topics() {
            let claimant = Claimant { admin, id, bounds: self.bounds(), stop: &self.stop };
            let (producer, obsolete) = claimant.claim(self.share.as_ref().map(|share| &share.partitions))?;
            self.courier.own = Some(producer);
            self.obsolete = obsolete;
        } else if let Some(shared) = &self.courier.shared {
            let mut producer = lock(&shared.producer);
            if producer.is_none() {
                *producer = Some(self.new_producer(&shared.name)?);
            }
        } else {
            self.courier.own = Some(self.new_producer(id)?);
        }
        Ok(())
    }

    /// The transactional id of its commits, unless that is the table's own.
    fn shared_name(&self) -> Option<String> {
        self.courier.shared.as_ref().filter(|_| self.courier.own.is_none()).map(|shared| shared.name.clone())
    }

    /// What is stored, once only this writer can commit on top of it.
    fn stored_for_good(&self) -> Result<BTreeMap<String, Position>> {
        let mut fenced = self.shared_name();
        loop {
            let stored = self.stored()?;
            let Some(position) = stored.get(&self.options.id).filter(|stored| stored.producer != fenced) else {
                return Ok(stored);
            };
            self.epoch.as_ref().map_or(Ok(()), |ours| position.check_not_replaced(ours))?;
            fenced.clone_from(&position.producer);
            // Its own have fenced their names' earlier writers, and a shared one is in use by other tables.
            let is_at_hand = match (&fenced, &self.courier.shared) {
                (Some(name), Some(shared)) => *name == shared.name && lock(&shared.producer).is_some(),
                (name, _) => name.is_none() && self.courier.own.is_some(),
            };
            if !is_at_hand {
                self.new_producer(fenced.as_ref().unwrap_or(&self.options.id))?;
            }
        }
    }

    pub(super) fn end_last_writer(&mut self, share: Option<&Share>) -> Result<()> {
        self.abort();
        self.is_replaced = false;
        self.share = share.cloned();
        self.refused.clear();
        let may_share = self.target.contract.table.is_some() && self.bounds().batch_bytes == Bounds::USUAL.batch_bytes;
        self.courier.shared = self.hub.producer_for(&self.options.id, self.options.all_ids.len()).filter(|_| may_share);
        if self.reads_topics() || self.courier.shared.is_some() {
            self.courier.own = None;
        }
        let is_idle = share.is_some_and(|share| share.partitions.is_empty());
        if self.courier.is_ready() || is_idle { Ok(()) } else { self.take_over() }
    }

    /// Moves the open transaction to a producer of the table's own, if it has none.
    pub(super) fn go_alone(&mut self) -> Result<()> {
        self.last_large = Instant::now();
        if self.courier.own.is_some() {
            return Ok(());
        }
        let own = self.new_producer(&self.options.id)?;
        self.committed.producer = None;
        let handed_over = self.committed.encode()?;
        self.courier.go_alone(own, |shared| positions::send(shared, &self.options.id, Some(&handed_over)))
    }

    pub(super) fn make_room(&mut self) -> Result<()> {
        if self.courier.is_large() { self.go_alone() } else { Ok(()) }
    }

    pub(super) fn can_share_again(&self) -> bool {
        self.courier.own.is_some() && self.courier.shared.is_some() && self.last_large.elapsed() > CALM
    }

    pub(super) fn mark_for_resync(&mut self) -> Result<()> {
        self.end_last_writer(None)?;
        let stored = self.stored_for_good()?;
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
        let shares_again = self.can_share_again();
        self.position.producer = match &self.courier.shared {
            Some(shared) if shares_again => Some(shared.name.clone()),
            _ => self.shared_name(),
        };
        let key = positions::key_for(&self.options.id, self.share.as_ref());
        let position = self.position.encode()?;
        self.courier.commit(|producer| {
            self.obsolete.iter().try_for_each(|key| positions::send(producer, key, None))?;
            positions::send(producer, &key, Some(&position))
        })?;
        if shares_again {
            self.courier.own = None;
        }
        self.committed = self.position.clone();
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
                Ok(())
            }
        }
    }

    pub(super) fn recover(&mut self) -> Result<Progress> {
        let stored = self.stored_for_good()?;
        let is_first = stored.is_empty();
        let last = stored.get(&self.options.id).cloned();
        self.position = positions::combine(stored.into_values(), &self.target.contract)?;
        self.committed = last.unwrap_or_else(|| self.position.clone());
        self.position.created |= self.has_created;
        self.position.marks_messages =
            (is_first || self.position.marks_messages) && !self.messages.headers.0.is_empty();
        self.epoch.as_ref().map_or(Ok(()), |ours| self.position.check_not_replaced(ours))?;
        // A copy starts with a message, so a mirror that has none was deleted, and its position is left over.
        let is_gone = self.options.is_mirror && self.hub.admin.offsets(&self.target.name, 0)?.1 == 0;
        let epoch = self.position.epoch_for(&self.share.as_ref().map_or(self.writer.clone(), Share::writer));
        let is_new_writer = self.position.claim(&epoch);
        match &self.share {
            Some(share) if self.position.progress.resync => self.resync_among_workers(share.leads)?,
            _ if is_gone => self.store(&Progress::default())?,
            _ if is_new_writer || !self.obsolete.is_empty() || self.position.producer != self.shared_name() => {
                self.store(&self.position.progress.clone())?
            }
            _ => {}
        }
        self.epoch = Some(epoch);
        Ok(self.position.progress.clone())
    }

    pub(super) fn write_rows(&mut self, batch: &Batch) -> Result<()> {
        self.begin()?;
        let limit = self.limits.of(&self.target.name);
        self.refused.extend(self.messages.write(batch, limit, |record| self.courier.send(record))?);
        self.courier.poll();
        self.make_room()
    }

    pub(super) fn abort(&mut self) {
        self.began = None;
        self.courier.abort();
    }
}

//! The sink as the engine sees it.

use std::time::Duration;

use arrow_schema::SchemaRef;
use tenon_core::{
    Backoff, BadRecord, Boundary, Change, Commit, Effort, Error, ErrorKind, Event, Fenced, Holding, Maintain, Message,
    Opened, Publish, RESYNC, Replay, Result, Resync, Shape, Share, Target, Writer,
};

use super::options::SinkOptions;
use super::transaction::KafkaSink;
use crate::client::Reading;
use crate::limit::Limits;
use crate::neighbours::Neighbours;
use crate::producer::Record;
use crate::replay::Replayer;
use crate::{creation, mirror, positions, resend, sweep};

/// A worker with nothing to write still commits this often, which is how it learns of a resync.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const TRIES_OF_A_RESYNC: u32 = 5;

impl Target for KafkaSink {
    fn check(&mut self) -> Result<Option<Holding>> {
        if !self.target.create && self.hub.admin.topic(&self.target.name)?.is_none() {
            return Err(
                Error::failed("there is no such topic").with_help("create it, or remove createIfNotExists: false")
            );
        }
        creation::check_state(&self.hub.admin, positions::TOPIC)?;
        if self.options.is_mirror {
            creation::check_state(&self.hub.admin, &self.target.name)?;
        }
        if self.options.resends && self.hub.admin.settings(&self.target.name)?.is_some_and(|topic| topic.compacts) {
            return Err(resend::out_of_order("its topic is compacted"));
        }
        self.messages.check(&self.target.shape)?;
        let neighbours = Neighbours::read((&self.hub.admin, &self.hub.positions), &self.target, &self.stop)?;
        self.options.is_shared |= neighbours.has_other_pipelines();
        if self.options.is_shared && self.is_upsert() {
            self.messages.headers.push(sweep::OWNER, Some(self.options.id.as_bytes()));
        }
        let own = neighbours.of_table(&self.options.id);
        if own.is_empty() {
            return neighbours
                .check_not_renamed(&self.hub.admin, &self.options.all_ids, &self.options.source_topics)
                .map(|()| None);
        }
        let progress = positions::combine(own, &self.target.contract)?.progress;
        Ok((!progress.awaits_resync()).then_some(Holding { progress, ..Default::default() }))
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
        let SinkOptions { is_mirror, side_topics, dead_letter_topic, source_topics, resends, keeps_keys, .. } =
            &self.options;
        creation::create_state(&self.hub.admin, positions::TOPIC)?;
        match is_mirror {
            true => mirror::create_topic(&self.hub.admin, &self.target.name)?,
            false => {
                self.has_created |=
                    creation::create_target(&self.hub.admin, &self.target, self.is_upsert(), *keeps_keys)?
            }
        }
        for topic in side_topics {
            creation::create_side_topic(&self.hub.admin, topic, dead_letter_topic.as_ref() == Some(topic))?;
        }
        let written = side_topics.iter().chain(source_topics.iter().filter(|_| *resends)).chain([&self.target.name]);
        self.limits = Limits::read(&self.hub.admin, written)?;
        Ok(())
    }

    fn fence(&mut self, share: Option<&Share>) -> Result<Fenced<'_>> {
        self.end_last_writer(share)?;
        Ok(Fenced::new(|| Ok(Opened { progress: Some(self.recover()?), writer: Box::new(self) })))
    }
}

impl Writer for &mut KafkaSink {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => self.replace().and_then(|()| self.write_rows(batch)),
            Change::Truncate => self.replace().and_then(|()| self.truncate()),
            Change::Replace => {
                self.is_replaced = true;
                Ok(())
            }
            Change::Reshape(change) => {
                self.shape = Shape::Rows(change.schema.clone());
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
        let Boundary::Checkpoint(progress) = boundary else {
            // A finite source's copy ends only here.
            if self.target.endless || self.position.stale_before.is_empty() {
                return Ok(Commit::Needless);
            }
            self.end_copy()?;
            return self.store(&self.position.progress.clone()).map(|()| Commit::Stored);
        };
        let mut next = self.position.progress.clone();
        next.advance(progress);
        if self.began.is_some() || next != self.position.progress {
            self.store(progress)?;
        }
        Ok(Commit::Stored)
    }

    fn abandon(&mut self) {
        self.abort();
    }

    fn take_refused(&mut self) -> Vec<BadRecord> {
        std::mem::take(&mut self.refused)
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
        let format = self.messages.format.clone();
        let consumer = self.hub.admin.reader(Reading::Committed)?;
        let replayer =
            Replayer::new((&self.hub.admin, &consumer), &self.target.name, (wanted, format), on_event, &self.stop);
        if self.options.is_mirror { replayer.mirror() } else { replayer.target() }
    }

    fn has_forgotten(&mut self) -> Result<bool> {
        let topic = &self.target.name;
        for partition in 0..self.hub.admin.partitions(topic)? {
            if !self.options.is_mirror && self.hub.admin.offsets(topic, partition)?.0 > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Publish for KafkaSink {
    fn publish(&mut self, message: &Message) -> Result<()> {
        self.begin()?;
        let is_dead_letter = self.options.dead_letter_topic.as_ref() == Some(&message.topic);
        let cut = is_dead_letter.then(|| self.limits.of(&message.topic).cut(message)).flatten();
        let message = cut.as_ref().unwrap_or(message);
        let mut headers = message.headers.clone();
        if let Some(resend) = message.resend {
            headers.push(resend::HEADER, Some(resend::encode(resend, &self.options.id).as_bytes()));
        }
        self.courier.send(Record { headers: &headers.0, ..message.into() })?;
        self.make_room()
    }
}

impl Maintain for KafkaSink {
    fn maintain(&mut self, _: Effort) -> Result<()> {
        let is_idle_worker =
            self.share.is_some() && self.courier.own.is_some() && self.last_commit.elapsed() > IDLE_INTERVAL;
        if self.began.is_none() && (is_idle_worker || (self.can_share_again() && !self.is_replaced)) {
            self.store(&self.position.progress.clone())?;
        }
        Ok(())
    }
}

//! Takes one table's transactions to the broker: on its own producer as they are written, or else on a shared one,
//! all at once at their commit.

use std::sync::Arc;
use std::time::Duration;

use tenon_core::{Error, Result, lock};

use super::hub::SharedProducer;
use crate::producer::{Producer, Record};

/// A transaction that grows past this goes to a producer of the table's own.
const MOST_WAITING_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Courier {
    pub own: Option<Producer>,
    pub shared: Option<Arc<SharedProducer>>,
    /// Whether the own one has begun a transaction.
    has_begun: bool,
    waiting: Vec<Waiting>,
    /// Of the transaction so far, on either.
    bytes: usize,
}

struct Waiting {
    topic: String,
    partition: Option<i32>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<u8>,
    time: Option<i64>,
}

impl Waiting {
    fn record(&self) -> Record<'_> {
        let Self { topic, partition, key, value, headers, time } = self;
        Record { topic, partition: *partition, key: key.as_deref(), value: value.as_deref(), headers, time: *time }
    }
}

fn has_failed() -> Error {
    Error::transient("its producer has failed")
}

impl Courier {
    /// Whether it has a producer that has fenced all earlier writers.
    pub fn is_ready(&self) -> bool {
        self.own.is_some() || self.shared.as_ref().is_some_and(|shared| lock(&shared.producer).is_some())
    }

    pub fn is_large(&self) -> bool {
        self.bytes > MOST_WAITING_BYTES
    }

    #[inline]
    pub fn send(&mut self, record: Record<'_>) -> Result<()> {
        self.bytes += size_of::<Waiting>() + record.size();
        if let Some(own) = &self.own {
            if !std::mem::replace(&mut self.has_begun, true) {
                own.begin()?;
            }
            return own.send(record);
        }
        let Record { topic, partition, key, value, headers, time } = record;
        let [key, value] = [key, value].map(|bytes| bytes.map(<[u8]>::to_vec));
        self.waiting.push(Waiting { topic: topic.to_owned(), partition, key, value, headers: headers.to_vec(), time });
        Ok(())
    }

    pub fn poll(&self) {
        if let Some(own) = &self.own {
            own.client.poll(Duration::ZERO);
        }
    }

    /// Returns once the broker has all that the own producer was given.
    pub fn flush(&self) -> Result<()> {
        self.own.as_ref().map_or(Ok(()), Producer::flush)
    }

    /// `seal` sends the position. That comes only once all else has been taken, since an open transaction in the topic
    /// of positions holds up other pipelines.
    pub fn commit(&mut self, seal: impl FnOnce(&Producer) -> Result<()>) -> Result<()> {
        match &self.own {
            Some(own) => {
                if !std::mem::replace(&mut self.has_begun, true) {
                    own.begin()?;
                }
                own.flush().and_then(|()| seal(own)).and_then(|()| own.commit())?;
                self.has_begun = false;
            }
            None => {
                let waiting = std::mem::take(&mut self.waiting);
                self.commit_on_shared(&waiting, seal)?;
            }
        }
        self.bytes = 0;
        Ok(())
    }

    fn commit_on_shared(&self, records: &[Waiting], seal: impl FnOnce(&Producer) -> Result<()>) -> Result<()> {
        let mut turn = lock(&self.shared.as_ref().ok_or_else(has_failed)?.producer);
        let producer = turn.as_ref().ok_or_else(has_failed)?;
        let commit = || {
            producer.begin()?;
            records.iter().try_for_each(|waiting| producer.send(waiting.record()))?;
            producer.flush().and_then(|()| seal(producer)).and_then(|()| producer.commit())
        };
        commit().inspect_err(|_| *turn = turn.take().filter(Producer::abort))
    }

    /// Goes on with the transaction on `own`, once the shared producer has committed what `hand_over` sends.
    pub fn go_alone(&mut self, own: Producer, hand_over: impl FnOnce(&Producer) -> Result<()>) -> Result<()> {
        self.commit_on_shared(&[], hand_over)?;
        self.own = Some(own);
        std::mem::take(&mut self.waiting).iter().try_for_each(|waiting| self.send(waiting.record()))
    }

    /// Gives up the own producer too, if it cannot go on.
    pub fn abort(&mut self) {
        self.waiting = Vec::new();
        self.bytes = 0;
        if std::mem::take(&mut self.has_begun) {
            self.own = self.own.take().filter(Producer::abort);
        }
    }
}

/// An open transaction would hold up the topic's readers until it timed out.
impl Drop for Courier {
    fn drop(&mut self) {
        self.abort();
    }
}

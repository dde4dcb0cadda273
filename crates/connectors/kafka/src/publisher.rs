use std::sync::{Mutex, PoisonError};

use tenon_core::{BadRecord, DeadLetter, Message, Outbox, Result, Stop};
use tenon_spec::Overview;

use crate::admin::Admin;
use crate::creation::create_side_topic;
use crate::limit::Limits;
use crate::producer::Producer;
use crate::settings::Cluster;

/// Writes one topic outside any transaction: notifications, or dead letters.
pub struct Publisher {
    cluster: Cluster,
    topic: String,
    is_dead_letter: bool,
    /// Never joined, but a client must name one that it has access to.
    group: String,
    stop: Stop,
    /// Made when it is first needed, and again after a failure.
    producer: Mutex<Option<(Producer, Limits)>>,
}

impl Publisher {
    pub fn new(cluster: Cluster, topic: &str, overview: &Overview, stop: &Stop) -> Self {
        Self {
            cluster,
            topic: topic.to_owned(),
            is_dead_letter: overview.dead_letter_topic.as_deref() == Some(topic),
            group: overview.group.clone(),
            stop: stop.clone(),
            producer: Mutex::default(),
        }
    }

    fn with_producer(&self, work: impl FnOnce(&Producer, &Limits) -> Result<()>) -> Result<()> {
        let mut slot = self.producer.lock().unwrap_or_else(PoisonError::into_inner);
        let (producer, limits) = slot.take().map_or_else(|| self.connect(), Ok)?;
        work(&producer, &limits).map(|()| *slot = Some((producer, limits)))
    }

    fn connect(&self) -> Result<(Producer, Limits)> {
        let admin = Admin::connect(&self.cluster, &self.group, &self.stop)?;
        create_side_topic(&admin, &self.topic, self.is_dead_letter)?;
        let limits = Limits::read(&admin, [&self.topic])?;
        let tuning = [("message.timeout.ms", "30000"), ("batch.size", &limits.batch_bytes().to_string())];
        Ok((Producer::new(&self.cluster, &tuning, None, &self.stop)?, limits))
    }
}

impl Outbox for Publisher {
    fn prepare(&self) -> Result<()> {
        self.with_producer(|_, _| Ok(()))
    }

    fn publish(&self, messages: &[Message]) -> Result<()> {
        self.with_producer(|producer, _| {
            messages.iter().try_for_each(|message| producer.send(message.into())).and_then(|()| producer.flush())
        })
    }
}

impl DeadLetter for Publisher {
    fn write(&mut self, record: &BadRecord) -> Result<()> {
        let message = record.to_message(&self.topic);
        self.with_producer(|producer, limits| {
            producer.send((&limits.of(&self.topic).cut(&message).unwrap_or(message)).into())
        })
    }

    fn flush(&mut self) -> Result<()> {
        let is_unused = self.producer.get_mut().is_ok_and(|producer| producer.is_none());
        if is_unused { Ok(()) } else { self.with_producer(|producer, _| producer.flush()) }
    }
}

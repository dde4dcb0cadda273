use std::sync::{Mutex, PoisonError};

use tenon_core::{BadRecord, DeadLetter, Message, Outbox, Result, Stop};

use crate::admin::{Admin, BROKER_DEFAULT};
use crate::producer::Producer;
use crate::settings::Cluster;

/// Writes one topic outside any transaction: notifications, or dead letters.
pub struct Publisher {
    cluster: Cluster,
    topic: String,
    /// Never joined, but a client must name one that it has access to.
    group: String,
    stop: Stop,
    /// Made when it is first needed, and again after a failure.
    producer: Mutex<Option<Producer>>,
}

impl Publisher {
    pub fn new(cluster: Cluster, topic: String, group: String, stop: &Stop) -> Self {
        Self { cluster, topic, group, stop: stop.clone(), producer: Mutex::default() }
    }

    fn with_producer(&self, work: impl FnOnce(&Producer) -> Result<()>) -> Result<()> {
        let mut slot = self.producer.lock().unwrap_or_else(PoisonError::into_inner);
        let producer = slot.take().map_or_else(|| self.connect(), Ok)?;
        work(&producer).map(|()| *slot = Some(producer))
    }

    fn connect(&self) -> Result<Producer> {
        Admin::connect(&self.cluster, &self.group, &self.stop)?.ensure_topic(&self.topic, BROKER_DEFAULT, &[])?;
        Producer::new(&self.cluster, &[("message.timeout.ms", "30000")], None, &self.stop)
    }
}

impl Outbox for Publisher {
    fn prepare(&self) -> Result<()> {
        self.with_producer(|_| Ok(()))
    }

    fn publish(&self, messages: &[Message]) -> Result<()> {
        self.with_producer(|producer| {
            messages.iter().try_for_each(|message| producer.send(message.into())).and_then(|()| producer.flush())
        })
    }
}

impl DeadLetter for Publisher {
    fn write(&mut self, record: &BadRecord) -> Result<()> {
        self.with_producer(|producer| producer.send((&record.to_message(&self.topic)).into()))
    }

    fn flush(&mut self) -> Result<()> {
        let is_unused = self.producer.get_mut().is_ok_and(|producer| producer.is_none());
        if is_unused { Ok(()) } else { self.with_producer(Producer::flush) }
    }
}

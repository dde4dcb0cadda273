//! The compacted topic that holds the positions of Kafka targets: in its first partition, by table id.

use std::time::Instant;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use tenon_core::settings::Cluster;
use tenon_core::{Error, ErrorKind, Position, Result, Stop};

use crate::admin::Admin;
use crate::client::{self, Consumer, REQUEST_TIMEOUT, failure};
use crate::producer::Record;

const TOPIC: &str = "__tenon_positions";
/// Small segments, since the newest is never compacted and every start reads it.
const SETTINGS: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "52428800")];

pub fn create_topic(admin: &Admin) -> Result<()> {
    admin.ensure_topic(TOPIC, 1, &SETTINGS)
}

pub fn record<'a>(id: &'a str, encoded: &'a str) -> Record<'a> {
    Record {
        topic: TOPIC,
        partition: Some(0),
        key: Some(id.as_bytes()),
        value: Some(encoded.as_bytes()),
        ..Default::default()
    }
}

/// The last one committed. Another writer's open transaction hides whatever follows it, so if any of ours
/// does, that is waited out.
pub fn read(admin: &Admin, cluster: &Cluster, id: &str, stop: &Stop) -> Result<Option<Position>> {
    let (everything, started) = (client::consumer(cluster, "tenon", "read_uncommitted")?, Instant::now());
    while last_value(&everything, Offset::Offset(admin.offsets(TOPIC, 0)?.1), id, stop)?.is_some() {
        if started.elapsed() > REQUEST_TIMEOUT {
            return Err(Error::transient(format!("another pipeline has left a transaction open in {TOPIC}"))
                .with_help("it ends when that pipeline starts again, or when it times out"));
        }
        stop.sleep(Stop::POLL)?;
    }
    read_settled(admin, id, stop)
}

/// The last one that can be seen without waiting.
pub fn read_settled(admin: &Admin, id: &str, stop: &Stop) -> Result<Option<Position>> {
    if admin.topic(TOPIC)?.is_none() {
        return Ok(None);
    }
    last_value(&admin.consumer, Offset::Beginning, id, stop)?.as_deref().map(Position::decode).transpose()
}

fn last_value(consumer: &Consumer, from: Offset, id: &str, stop: &Stop) -> Result<Option<String>> {
    let mut partition = TopicPartitionList::new();
    let assigned = partition.add_partition_offset(TOPIC, 0, from).and_then(|()| consumer.assign(&partition));
    assigned.map_err(|error| failure(&error))?;
    let (mut last, mut last_heard) = (None, Instant::now());
    loop {
        stop.check()?;
        match consumer.poll(Stop::POLL) {
            Some(Ok(message)) => {
                last_heard = Instant::now();
                if message.key() == Some(id.as_bytes()) {
                    last = message.payload().map(|value| String::from_utf8_lossy(value).into_owned());
                }
            }
            Some(Err(KafkaError::PartitionEOF(_))) => break,
            Some(Err(error)) if failure(&error).kind() == ErrorKind::Failed => {
                return Err(failure(&error).within(TOPIC));
            }
            _ if last_heard.elapsed() > REQUEST_TIMEOUT => {
                return Err(Error::transient(format!("{TOPIC} cannot be read")));
            }
            _ => {}
        }
    }
    consumer.unassign().map_err(|error| failure(&error))?;
    Ok(last)
}

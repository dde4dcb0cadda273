//! The compacted topic that holds the positions of Kafka targets: in its first partition, by table id.

use std::collections::BTreeMap;
use std::time::Instant;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use tenon_core::{Error, ErrorKind, Position, Result, Stop};

use crate::admin::Admin;
use crate::client::{Consumer, REQUEST_TIMEOUT, failure};
use crate::producer::Record;

const TOPIC: &str = "__tenon_positions";
/// Small segments, since the newest is never compacted and every start reads it.
pub const COMPACTED: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "52428800")];

pub fn create_topic(admin: &Admin) -> Result<()> {
    admin.ensure_topic(TOPIC, 1, &COMPACTED)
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
pub fn read(admin: &Admin, id: &str, stop: &Stop) -> Result<Option<Position>> {
    let (everything, started) = (admin.uncommitted_reader()?, Instant::now());
    while last_values(&everything, admin.offsets(TOPIC, 0)?.1, id, stop)?.contains_key(id) {
        if started.elapsed() > REQUEST_TIMEOUT {
            return Err(Error::transient(format!("an open transaction hides the position in {TOPIC}")).with_help(
                "another pipeline's ends when it restarts or times out; else see kafka-transactions.sh find-hanging",
            ));
        }
        stop.sleep(Stop::POLL)?;
    }
    Ok(read_settled(admin, id, stop)?.remove(id))
}

/// For each id with this prefix, the last one that can be seen without waiting.
pub fn read_settled(admin: &Admin, prefix: &str, stop: &Stop) -> Result<BTreeMap<String, Position>> {
    if admin.topic(TOPIC)?.is_none() {
        return Ok(BTreeMap::new());
    }
    let values = last_values(&admin.consumer, admin.offsets(TOPIC, 0)?.0, prefix, stop)?;
    values
        .into_iter()
        .filter_map(|(id, value)| Some(Position::decode(&value?).map(|position| (id, position))))
        .collect()
}

/// `None` for a tombstone.
fn last_values(consumer: &Consumer, from: i64, prefix: &str, stop: &Stop) -> Result<BTreeMap<String, Option<String>>> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut last = BTreeMap::new();
    read_to_end(consumer, TOPIC, from, stop, |message| {
        if let Some(id) = message.key().filter(|id| id.starts_with(prefix.as_bytes())) {
            last.insert(text(id), message.payload().map(text));
        }
        Ok(())
    })?;
    Ok(last)
}

/// Reads a topic's first partition.
pub fn read_to_end(
    consumer: &Consumer,
    topic: &str,
    from: i64,
    stop: &Stop,
    mut on_message: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
) -> Result<()> {
    let mut partition = TopicPartitionList::new();
    let assigned =
        partition.add_partition_offset(topic, 0, Offset::Offset(from)).and_then(|()| consumer.assign(&partition));
    assigned.map_err(|error| failure(&error))?;
    let mut last_heard = Instant::now();
    loop {
        stop.check()?;
        match consumer.poll(Stop::POLL) {
            Some(Ok(message)) => {
                on_message(&message)?;
                last_heard = Instant::now();
            }
            Some(Err(KafkaError::PartitionEOF(_))) => return consumer.unassign().map_err(|error| failure(&error)),
            Some(Err(error)) if failure(&error).kind() == ErrorKind::Failed => {
                return Err(failure(&error).within(topic));
            }
            _ if last_heard.elapsed() > REQUEST_TIMEOUT => {
                return Err(Error::transient(format!("{topic} cannot be read")));
            }
            _ => {}
        }
    }
}

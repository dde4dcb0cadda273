//! The compacted topic that holds the positions of Kafka targets: in its first partition, by table id.
//!
//! Workers commit side by side, so each has a key of its own, named after its first partition. It stores there all the
//! offsets that it knows, and the position is the highest of each. A key changes hands only with that partition, whose
//! new reader has read the key's last record, so compaction loses nothing.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use tenon_core::{Contract, Error, ErrorKind, Headers, Position, Result, Share, Stop};

use crate::admin::Admin;
use crate::client::{Consumer, REQUEST_TIMEOUT, failure};
use crate::native;
use crate::producer::{Bounds, Producer, Record};

pub const TOPIC: &str = "__tenon_positions";
/// Names the transactional id under which a record was written.
const WRITER: &[u8] = b"tenon.writer";
/// A record is written here just before its commit, so one that stays open for this long has lost its writer.
const ABANDONED: Duration = Duration::from_secs(5);

/// With no value, it removes the key.
pub fn send(producer: &Producer, key: &str, value: Option<&str>) -> Result<()> {
    let mut headers = Headers::default();
    headers.push(WRITER, Some(producer.name.as_bytes()));
    producer.send(Record {
        topic: TOPIC,
        partition: Some(0),
        key: Some(key.as_bytes()),
        value: value.map(str::as_bytes),
        headers: &headers.0,
        time: None,
    })
}

pub fn key_for(id: &str, share: Option<&Share>) -> String {
    match share.filter(|share| !share.leads).and_then(|share| share.partitions.iter().next()) {
        Some((topic, partition)) => format!("{id}@{topic}:{partition}"),
        None => id.to_owned(),
    }
}

pub fn is_key_of(id: &str, key: &str) -> bool {
    key.strip_prefix(id).is_some_and(|rest| rest.is_empty() || (rest.starts_with('@') && rest.contains(':')))
}

/// What all of a table's keys add up to.
pub fn combine(parts: impl IntoIterator<Item = Position>, contract: &Contract) -> Result<Position> {
    let mut parts = parts.into_iter().map(|part| part.continued_under(contract));
    let mut whole = parts.next().unwrap_or_else(|| Ok(Position::new(contract.clone())))?;
    parts.try_for_each(|part| part.map(|part| whole.absorb(part))).map(|()| whole)
}

/// The last one committed under each of a table's keys. Another writer's open transaction hides whatever follows it,
/// so if any of these does, that is waited out, or ended.
pub fn read(admin: &Admin, id: &str, bounds: Bounds, stop: &Stop) -> Result<BTreeMap<String, Position>> {
    let mut last_hidden = None;
    let mut writers = BTreeMap::new();
    read_to_end(&admin.uncommitted_reader()?, (TOPIC, 0), admin.offsets(TOPIC, 0)?.1, stop, |message| {
        if is_key_of(id, &key_of(message)) {
            last_hidden = Some(message.offset());
        }
        writers.extend(writer_of(message).map(|writer| (message.offset(), writer)));
        Ok(())
    })?;
    let mut stuck = (-1, Instant::now());
    while let Some(hidden) = last_hidden {
        match admin.offsets(TOPIC, 0)?.1 {
            open if open > hidden => break,
            open if open != stuck.0 => stuck = (open, Instant::now()),
            _ if stuck.1.elapsed() > REQUEST_TIMEOUT => {
                return Err(Error::transient(format!("an open transaction hides the position in {TOPIC}")).with_help(
                    "another pipeline's ends when it restarts or times out; else see kafka-transactions.sh find-hanging",
                ));
            }
            // A writer that is alive after all takes this for a timeout, and tries again.
            open if stuck.1.elapsed() > ABANDONED
                && let Some(writer) = writers.remove(&open) =>
            {
                tracing::warn!("ending the transaction that `{writer}` has left open in {TOPIC}");
                if let Err(error) = Producer::transactional(&admin.cluster, &writer, bounds, stop) {
                    tracing::warn!("{error}");
                }
            }
            _ => stop.sleep(Stop::POLL)?,
        }
    }
    read_settled(admin, |key| is_key_of(id, key), stop)
}

fn writer_of(message: &BorrowedMessage<'_>) -> Option<String> {
    let (_, writer) = native::headers(message).find(|(name, _)| *name == WRITER)?;
    Some(String::from_utf8_lossy(writer?).into_owned())
}

/// For each key that is wanted, the last one that can be seen without waiting.
pub fn read_settled(
    admin: &Admin,
    is_wanted: impl Fn(&str) -> bool,
    stop: &Stop,
) -> Result<BTreeMap<String, Position>> {
    let values = last_values(admin, &admin.consumer, is_wanted, stop)?;
    values.into_iter().map(|(key, value)| Position::decode(&value).map(|position| (key, position))).collect()
}

pub fn last_values(
    admin: &Admin,
    consumer: &Consumer,
    is_wanted: impl Fn(&str) -> bool,
    stop: &Stop,
) -> Result<BTreeMap<String, String>> {
    let mut last = BTreeMap::new();
    if admin.topic(TOPIC)?.is_some() {
        read_to_end(consumer, (TOPIC, 0), admin.offsets(TOPIC, 0)?.0, stop, |message| {
            match (key_of(message), message.payload()) {
                (key, _) if !is_wanted(&key) => {}
                (key, Some(value)) => _ = last.insert(key.into_owned(), String::from_utf8_lossy(value).into_owned()),
                (key, None) => _ = last.remove(&*key),
            }
            Ok(())
        })?;
    }
    Ok(last)
}

fn key_of<'a>(message: &'a BorrowedMessage<'_>) -> Cow<'a, str> {
    String::from_utf8_lossy(message.key().unwrap_or_default())
}

pub fn read_to_end(
    consumer: &Consumer,
    (topic, partition): (&str, usize),
    from: i64,
    stop: &Stop,
    mut on_message: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
) -> Result<()> {
    let mut list = TopicPartitionList::new();
    let assigned =
        list.add_partition_offset(topic, partition as i32, Offset::Offset(from)).and_then(|()| consumer.assign(&list));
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

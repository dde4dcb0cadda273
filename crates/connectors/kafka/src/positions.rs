//! The compacted topic that holds the positions of Kafka targets: in its first partition, by table id.
//!
//! Workers commit side by side, so each has a key of its own, named after its first partition. It stores there all the
//! offsets that it knows, and the position is the highest of each. A key changes hands only with that partition, whose
//! new reader has read the key's last record, so compaction loses nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tenon_core::{Contract, Error, Headers, Position, Result, Share, Stop};

use crate::admin::Admin;
use crate::client::{REQUEST_TIMEOUT, Reading};
use crate::producer::{Bounds, Producer, Record};
pub use crate::tail::TOPIC;
use crate::tail::{Tail, WRITER};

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

pub struct Positions {
    committed: Tail,
    uncommitted: Tail,
}

impl Default for Positions {
    fn default() -> Self {
        Self { committed: Tail::new(Reading::Committed), uncommitted: Tail::new(Reading::Uncommitted) }
    }
}

impl Positions {
    /// The last one committed under each key that is wanted. Another writer's open transaction hides whatever follows it,
    /// so if any of these does, that is waited out, or ended.
    pub fn read(
        &self,
        admin: &Admin,
        is_wanted: impl Fn(&str) -> bool,
        bounds: Bounds,
        stop: &Stop,
    ) -> Result<BTreeMap<String, Position>> {
        let last_written = self.uncommitted.look(admin, stop, |seen| {
            seen.records.iter().filter(|(key, _)| is_wanted(key)).map(|(_, (offset, _))| *offset).max()
        })?;
        let mut stuck = (-1, Instant::now());
        let mut ended = None;
        while let Some(hidden) = last_written {
            match admin.offsets(TOPIC, 0)?.1 {
                open if open > hidden => break,
                open if open != stuck.0 => stuck = (open, Instant::now()),
                _ if stuck.1.elapsed() > REQUEST_TIMEOUT => {
                    return Err(Error::transient(format!("an open transaction hides the position in {TOPIC}")).with_help(
                        "another pipeline's ends when it restarts or times out; else see kafka-transactions.sh find-hanging",
                    ));
                }
                // A writer that is alive after all takes this for a timeout, and tries again.
                open if stuck.1.elapsed() > ABANDONED && ended.replace(open) != Some(open) => {
                    if let Some(writer) = self.uncommitted.look(admin, stop, |seen| seen.writers.get(&open).cloned())? {
                        tracing::warn!("ending the transaction that `{writer}` has left open in {TOPIC}");
                        if let Err(error) = Producer::transactional(&admin.cluster, &writer, bounds, stop) {
                            tracing::warn!("{error}");
                        }
                    }
                }
                _ => stop.sleep(Stop::POLL)?,
            }
        }
        self.settled(admin, is_wanted, stop)
    }

    /// For each key that is wanted, the last one that can be seen without waiting.
    pub fn settled(
        &self,
        admin: &Admin,
        is_wanted: impl Fn(&str) -> bool,
        stop: &Stop,
    ) -> Result<BTreeMap<String, Position>> {
        let values = self.values(admin, is_wanted, stop)?;
        values.into_iter().map(|(key, value)| Position::decode(&value).map(|position| (key, position))).collect()
    }

    pub fn values(
        &self,
        admin: &Admin,
        is_wanted: impl Fn(&str) -> bool,
        stop: &Stop,
    ) -> Result<BTreeMap<String, String>> {
        self.committed.look(admin, stop, |seen| {
            let wanted = seen.records.iter().filter(|(key, _)| is_wanted(key));
            wanted.filter_map(|(key, (_, value))| Some((key.clone(), value.clone()?))).collect()
        })
    }
}

//! The oldest and the newest few messages of a topic.

use std::time::Instant;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use tenon_codec::Record;
use tenon_core::{Error, ErrorKind, Result, Stop};

use crate::admin::Admin;
use crate::client::{REQUEST_TIMEOUT, failure};
use crate::offsets::Extent;

/// Of each partition, not counting tombstones.
const FIRST: usize = 4;
/// Transaction markers and tombstones take up some of these offsets.
const LAST: usize = 8;

pub struct Sampled {
    key: Option<Vec<u8>>,
    value: Vec<u8>,
    /// Its time, and its offset.
    pub age: (Option<i64>, i64),
    topic: usize,
}

impl Sampled {
    pub fn record(&self) -> Record<'_> {
        Record { key: self.key.as_deref(), value: Some(&self.value), topic: self.topic }
    }
}

/// `topic` is its number among its table's.
pub fn sample(admin: &Admin, extent: &Extent, topic: usize, stop: &Stop) -> Result<Vec<Sampled>> {
    let mut found = Vec::new();
    let mut next = Vec::from_iter(extent.bounds.iter().map(|(first, _)| *first));
    for (most, last_offsets) in [(FIRST, i64::MAX), (LAST, LAST as i64)] {
        let mut list = TopicPartitionList::new();
        // For each partition, how many more to take.
        let mut wanted = vec![0; next.len()];
        for (partition, (_, end)) in extent.bounds.iter().enumerate().filter(|(at, (_, end))| next[*at] < *end) {
            let from = Offset::Offset(next[partition].max(end - last_offsets));
            list.add_partition_offset(&extent.name, partition as i32, from).map_err(Error::failed)?;
            wanted[partition] = most;
        }
        if list.count() == 0 {
            break;
        }
        admin.consumer.assign(&list).map_err(|error| failure(&error))?;
        let mut last_heard = Instant::now();
        while wanted.iter().any(|wanted| *wanted > 0) {
            stop.check()?;
            match admin.consumer.poll(Stop::POLL) {
                Some(Ok(message)) => {
                    last_heard = Instant::now();
                    let partition = message.partition() as usize;
                    let Some(value) = message.payload().filter(|_| wanted[partition] > 0) else { continue };
                    next[partition] = message.offset() + 1;
                    wanted[partition] =
                        if next[partition] < extent.bounds[partition].1 { wanted[partition] - 1 } else { 0 };
                    let age = (message.timestamp().to_millis(), message.offset());
                    found.push(Sampled { key: message.key().map(<[u8]>::to_vec), value: value.to_vec(), age, topic });
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    next[partition as usize] = i64::MAX;
                    wanted[partition as usize] = 0;
                }
                Some(Err(error)) if failure(&error).kind() == ErrorKind::Failed => return Err(failure(&error)),
                _ if last_heard.elapsed() > REQUEST_TIMEOUT => {
                    return Err(Error::transient(format!("{} cannot be read", extent.name)));
                }
                _ => {}
            }
        }
        admin.consumer.unassign().map_err(|error| failure(&error))?;
    }
    Ok(found)
}

//! Finds the keys of an upsert topic that a truncation or a replacing copy has left behind.
//!
//! The topic itself is the only record of which keys it has, so it is read through.

use std::collections::{HashMap, HashSet};

use arrow_array::BinaryArray;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tenon_codec::{Record, RecordDecoder, RecordFormat, Selection, Tombstones};
use tenon_core::{BATCH_ROWS, Batch, Detail, Result, Shape, Stop};

use crate::admin::Admin;
use crate::client::Reading;
use crate::native;
use crate::read::read_to_end;

/// Where several tables write to one topic, this header says whose a message is.
pub const OWNER: &[u8] = b"tenon.table";

pub struct Sweep<'a> {
    pub admin: &'a Admin,
    pub topic: &'a str,
    /// The table's id, and those that it had before a rename.
    pub owners: Vec<&'a String>,
    /// Whether the messages that name no owner are the table's.
    pub owns_unmarked: bool,
    pub stop: &'a Stop,
}

impl Sweep<'_> {
    /// The table's live keys that have had no message since `before`, or with `None` all of them. With whether it
    /// has any message that has no key.
    pub fn stale_keys(&self, before: Option<&[i64]>) -> Result<(Vec<Vec<u8>>, bool)> {
        let mut has_keyless = false;
        let settled = self.admin.reader(Reading::Committed)?;
        let uncommitted = self.admin.reader(Reading::Uncommitted)?;
        let mut stale = HashSet::new();
        let mut kept = HashSet::new();
        for partition in 0..self.admin.partitions(self.topic)? {
            let end = before.map_or(i64::MAX, |ends| ends.get(partition).copied().unwrap_or(0));
            // For each live key, whether it is to go.
            let mut live = HashMap::new();
            let mut note = |message: &BorrowedMessage<'_>| {
                match (message.key(), message.payload()) {
                    (Some(key), Some(_)) => _ = live.insert(key.to_vec(), message.offset() < end && self.owns(message)),
                    (Some(key), None) => _ = live.remove(key),
                    (None, _) => has_keyless |= self.owns(message),
                }
                Ok(())
            };
            // What follows the committed end is the writer's own open transaction.
            let (first, committed) = self.admin.offsets(self.topic, partition)?;
            read_to_end(&settled, (self.topic, partition), first, self.stop, &mut note)?;
            read_to_end(&uncommitted, (self.topic, partition), committed, self.stop, &mut note)?;
            for (key, is_stale) in live {
                if is_stale { &mut stale } else { &mut kept }.insert(key);
            }
        }
        // A key moves when its topic gains partitions. An earlier truncation's envelope is no row.
        let mut stale = Vec::from_iter(stale.into_iter().filter(|key| !kept.contains(key) && key != b"{}"));
        stale.sort_unstable();
        Ok((stale, has_keyless))
    }

    fn owns(&self, message: &BorrowedMessage<'_>) -> bool {
        let owner = native::headers(message).filter(|(name, _)| *name == OWNER).last();
        owner.map_or(self.owns_unmarked, |(_, owner)| self.owners.iter().any(|id| owner == Some(id.as_bytes())))
    }
}

/// Deletes with these message keys, and with as much of the primary key as those give.
pub fn deletes(
    keys: &[Vec<u8>],
    format: &RecordFormat,
    (shape, primary_key): (&Shape, &[String]),
    mut on_batch: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    let selection = Selection {
        key: primary_key.to_vec(),
        tombstones: Tombstones::Pass,
        described: shape.columns().cloned(),
        ..Default::default()
    };
    let mut decoder = RecordDecoder::new(format.clone(), None, &selection);
    for keys in keys.chunks(BATCH_ROWS) {
        keys.iter().try_for_each(|key| decoder.push(Record { key: Some(key), ..Default::default() }).map(drop))?;
        if let Some(mut batch) = decoder.finish()? {
            batch.details.set(Detail::Key, std::sync::Arc::new(BinaryArray::from_iter_values(keys)));
            on_batch(&batch)?;
        }
    }
    Ok(())
}

//! Notices that compaction may have removed a delete before it was read.
//!
//! A tombstone outlives its key's last row by `delete.retention.ms`. So a row that was read can lose its delete only if the
//! reader then stays away for longer than that, and the offset of that delete is then missing from what it has yet to read.

use tenon_core::{Error, Result, TopicProgress, now_millis};

use crate::offsets::Extent;

/// The time in the position is renewed this many times in the life of a tombstone, since each renewal costs a commit.
const RENEWALS: i64 = 8;
const SHORTEST_RENEWAL_MILLIS: i64 = 1000;

pub struct TombstoneWatch {
    pub topic: String,
    life_millis: i64,
    /// For each partition, the offset up to which a gap may have held a delete.
    doubtful_until: Vec<i64>,
}

impl TombstoneWatch {
    /// `goes_on` if the user would rather lose deletes than stop.
    pub fn new(extent: &Extent, life_millis: i64, goes_on: bool, progress: &mut TopicProgress) -> Self {
        let now = now_millis();
        progress.read_at.resize(extent.bounds.len(), 0);
        let until = |(read_at, (_, end)): (&i64, &(i64, i64))| {
            if !goes_on && *read_at > 0 && now - read_at > life_millis { *end } else { 0 }
        };
        let doubtful_until = progress.read_at.iter().zip(&extent.bounds).map(until).collect();
        Self { topic: extent.name.clone(), life_millis, doubtful_until }
    }

    /// For a message whose offset is past the one that was expected.
    pub fn check_gap(&self, partition: usize, expected: i64) -> Result<()> {
        if self.doubtful_until.get(partition).is_none_or(|until| expected >= *until) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "topic {}, partition {partition}: offset {expected} is gone, and may have been a delete, since the topic was \
             last read more than its delete.retention.ms ago",
            self.topic
        ))
        .with_help("run `tenon resync`, and raise delete.retention.ms; or set partial: true on the source to go on"))
    }

    /// Returns whether it has changed the progress.
    pub fn renew(&self, progress: &mut TopicProgress) -> bool {
        let now = now_millis();
        let interval = (self.life_millis / RENEWALS).max(SHORTEST_RENEWAL_MILLIS);
        let mut is_renewed = false;
        for ((read_at, offset), until) in progress.read_at.iter_mut().zip(&progress.offsets).zip(&self.doubtful_until) {
            if offset >= until && now - *read_at > interval {
                *read_at = now;
                is_renewed = true;
            }
        }
        is_renewed
    }
}

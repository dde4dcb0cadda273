//! What a followed table's keys held before their last changes.
//!
//! The source sends a stretch of the table's changes, and then the events of the same stretch. Looking each event up
//! as of its own transaction lets both come in large batches, however they took turns in the log.

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::segment::Place;

/// What a key has.
#[derive(Clone, Copy)]
pub enum Held {
    Nothing,
    Row(Place),
    /// Rows that disagree, where that is an error.
    Duplicates,
}

/// For each transaction that changed a key, in order, what the key had before it.
type Versions = Vec<(i64, Held)>;

#[derive(Default)]
pub struct History(HashMap<Box<[u8]>, Versions, RandomState>);

impl History {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn note(&mut self, key: &[u8], transaction: i64, before: Held) {
        let versions = self.0.entry(key.into()).or_default();
        if versions.last().is_none_or(|(last, _)| *last != transaction) {
            versions.push((transaction, before));
        }
    }

    /// What the key had when the transaction committed, or `None` if it has not changed since.
    #[inline]
    pub fn as_of(&self, key: &[u8], transaction: impl FnOnce() -> Option<i64>) -> Option<Held> {
        let versions = self.0.get(key)?;
        let transaction = transaction()?;
        versions.get(versions.partition_point(|(changed, _)| *changed <= transaction)).map(|(_, before)| *before)
    }
}

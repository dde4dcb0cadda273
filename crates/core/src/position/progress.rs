use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Bookmark;
use crate::{Partitions, Result};

/// By its name, where each column that the spec made has its values from, such as `enrich customers.name`.
pub type Origins = BTreeMap<String, String>;

/// How much of the source a target holds. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Whether the target's rows are to be replaced by a fresh copy. There is then no bookmark.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resync: bool,
    /// Set beside `resync` if nobody asked for that, and the table's primary key has changed from this one.
    #[serde(rename = "formerKey", skip_serializing_if = "Vec::is_empty")]
    pub former_key: Vec<String>,
    /// For a source with partitions. Sinks see into it, since they merge what several workers have reached.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub topics: BTreeMap<String, TopicProgress>,
    /// The engine adds these to a checkpoint, and takes them out before a source sees it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: Origins,
    /// Whether a query's rows await a repair that was put off. The engine adds this too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unrepaired: bool,
    /// Set beside `resync` if nobody asked for that, and the rows that stood here are those of another query.
    #[serde(skip)]
    pub of_former_query: Option<Box<Progress>>,
    #[serde(skip)]
    pub bookmark: Bookmark,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TopicProgress {
    /// Tells the topic from a later one of the same name. Empty on brokers that have no ids.
    pub id: String,
    /// The next offset to read, for each partition in order.
    pub offsets: Vec<i64>,
    /// When each was last being read, in milliseconds since 1970. Only kept where compaction can remove a delete.
    #[serde(default, rename = "readAt", skip_serializing_if = "Vec::is_empty")]
    pub read_at: Vec<i64>,
}

impl Progress {
    pub fn resync() -> Self {
        Self { resync: true, ..Default::default() }
    }

    pub fn at(bookmark: &impl Serialize) -> Result<Self> {
        Ok(Self { bookmark: Bookmark::new(bookmark)?, ..Default::default() })
    }

    /// Whether `tenon resync` has asked for a copy, or one has been begun for another reason.
    pub fn awaits_resync(&self) -> bool {
        self.resync && self.of_former_query.is_none()
    }

    pub fn is_nothing(&self) -> bool {
        !self.resync && self.topics.is_empty() && self.bookmark.is_empty()
    }

    /// Moves on to a checkpoint, and keeps what other workers have reached.
    pub fn advance(&mut self, to: &Self) {
        let earlier = std::mem::replace(self, to.clone()).topics;
        for (name, mut topic) in earlier.into_iter().filter(|_| !to.resync) {
            if let Some(later) = to.topics.get(&name) {
                topic.advance(later);
            }
            self.topics.insert(name, topic);
        }
    }

    /// Whether it is at least as far in each partition that both have.
    pub fn has_reached(&self, other: &Self) -> bool {
        let has_reached = |own: &TopicProgress, theirs: &TopicProgress| {
            own.offsets.iter().zip(&theirs.offsets).all(|(own, theirs)| own >= theirs)
        };
        self.topics.iter().all(|(name, own)| other.topics.get(name).is_none_or(|theirs| has_reached(own, theirs)))
    }

    /// Whether both stand at the same place in these partitions.
    pub fn agrees_on(&self, partitions: &Partitions, other: &Self) -> bool {
        // Another worker may add a new partition, at zero.
        let offset = |progress: &Self, topic: &str, partition: usize| {
            progress.topics.get(topic).and_then(|topic| topic.offsets.get(partition)).map_or(0, |&next| next.max(0))
        };
        self.resync == other.resync
            && partitions.iter().all(|(topic, at)| offset(self, topic, at) == offset(other, topic, at))
    }
}

impl TopicProgress {
    /// In a checkpoint, another worker's partition. In a position, one where `startFrom` has yet to be applied.
    pub const UNREAD: i64 = -1;

    /// A partition that was added to a topic that had been begun is read from its start.
    fn advance(&mut self, later: &Self) {
        if self.id.is_empty() {
            self.id.clone_from(&later.id);
        }
        for (own, later) in [(&mut self.offsets, &later.offsets), (&mut self.read_at, &later.read_at)] {
            own.resize(own.len().max(later.len()), 0);
            own.iter_mut().zip(later).for_each(|(own, later)| *own = (*own).max(*later));
        }
    }
}

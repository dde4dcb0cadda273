//! The part of a source that one worker of a group reads.
//!
//! The group only says who should read what. It may tell two workers the same for a while, so safety never rests on it:
//! a worker claims its partitions in each target, which keeps their last reader from committing there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Result, Stop};

/// By topic. Positions and claims store this JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partitions(BTreeMap<String, BTreeSet<usize>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub group: String,
    pub partitions: Partitions,
    /// Whether this worker does for the target what only one may, such as maintenance.
    pub leads: bool,
}

/// Workers that divide a source among themselves.
pub trait Group: Send + Sync {
    fn name(&self) -> &str;

    /// Joins if need be, and waits for this worker's partitions, which may be none. It raises `stop` when they change.
    fn lease(&self, stop: &Stop) -> Result<Partitions>;

    /// Lets others have what was taken from this worker. Returns whether the lease had been ended.
    fn release(&self) -> bool;
}

impl Partitions {
    pub fn iter(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().flat_map(|(topic, partitions)| partitions.iter().map(move |at| (topic.as_str(), *at)))
    }

    pub fn contains(&self, topic: &str, partition: usize) -> bool {
        self.0.get(topic).is_some_and(|partitions| partitions.contains(&partition))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|(topic, partition)| other.contains(topic, partition))
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.iter().filter(|&(topic, partition)| !other.contains(topic, partition)).collect()
    }
}

impl<'a> FromIterator<(&'a str, usize)> for Partitions {
    fn from_iter<I: IntoIterator<Item = (&'a str, usize)>>(all: I) -> Self {
        let mut by_topic = BTreeMap::<_, BTreeSet<_>>::new();
        all.into_iter()
            .for_each(|(topic, partition)| _ = by_topic.entry(topic.to_owned()).or_default().insert(partition));
        Self(by_topic)
    }
}

impl fmt::Display for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topics = self.0.iter().map(|(topic, partitions)| format!("{topic} {:?}", Vec::from_iter(partitions)));
        f.write_str(&if self.is_empty() { "none".to_owned() } else { Vec::from_iter(topics).join(", ") })
    }
}

impl Share {
    /// What a table that reads `topics` has of a worker's partitions. The reader of its very first partition leads.
    pub fn new(group: &str, leased: &Partitions, topics: &[String]) -> Self {
        Self {
            group: group.to_owned(),
            partitions: leased.iter().filter(|(topic, _)| topics.iter().any(|ours| ours == topic)).collect(),
            leads: topics.first().is_some_and(|first| leased.contains(first, 0)),
        }
    }

    /// The writer of the target's epoch, which all workers of the group hold together.
    pub fn writer(&self) -> String {
        format!("group {}", self.group)
    }
}

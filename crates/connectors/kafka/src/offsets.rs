//! Where a table takes up a topic, and what the consumer group is told.

use std::collections::BTreeMap;
use std::time::Instant;

use rdkafka::consumer::Consumer as _;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};
use tenon_core::{Error, Progress, Result, TopicProgress};

use crate::admin::Admin;
use crate::client::{REQUEST_TIMEOUT, failure};
use crate::native::Topic;
use crate::settings::StartFrom;

/// Marks the group offsets that Tenon wrote. They must not seed a first run, or a target that was dropped in
/// order to be written afresh would start where the old one ended.
const OURS: &str = "tenon";
const UNREAD: i64 = TopicProgress::UNREAD;
const START_OVER: &str = "for a reference, restart; for a target, run `tenon resync`";

/// A topic as it is now.
pub struct Extent {
    pub name: String,
    pub topic: Topic,
    /// Each partition's first offset and committed end.
    pub bounds: Vec<(i64, i64)>,
}

impl Extent {
    pub fn measure(admin: &Admin, name: &str) -> Result<Self> {
        // It was there at the start, or is about to be created.
        let topic = admin.topic(name)?.ok_or_else(|| Error::transient(format!("there is no topic `{name}`")))?;
        let bounds = (0..topic.partitions).map(|partition| admin.offsets(name, partition)).collect::<Result<_>>()?;
        Ok(Self { name: name.to_owned(), topic, bounds })
    }

    fn list(&self, offset: Offset) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, self.topic.partitions as i32 - 1);
        list.set_all_offsets(offset).map(|()| list).map_err(Error::failed)
    }

    /// A partition that is new since `held` is read from its start, and one that was never begun from where `start` says.
    pub fn resume(
        &self,
        held: Option<&TopicProgress>,
        is_ours: impl Fn(usize) -> bool,
        start: impl FnOnce() -> Result<Vec<i64>>,
    ) -> Result<TopicProgress> {
        let name = &self.name;
        if held.is_some_and(|held| {
            (held.id != self.topic.id && !held.id.is_empty()) || held.offsets.len() > self.bounds.len()
        }) {
            return Err(Error::failed(format!(
                "the topic {name} was deleted and recreated, so the stored offsets mean nothing in it"
            ))
            .with_help(START_OVER));
        }
        let stored = |at: usize| held.map_or(UNREAD, |held| *held.offsets.get(at).unwrap_or(&self.bounds[at].0));
        let ours = Vec::from_iter((0..self.bounds.len()).filter(|&partition| is_ours(partition)));
        let starts = if ours.iter().any(|&partition| stored(partition) == UNREAD) { start()? } else { Vec::new() };
        let mut offsets = vec![UNREAD; self.bounds.len()];
        for partition in ours {
            let offset = if stored(partition) == UNREAD { starts[partition] } else { stored(partition) };
            let (first, end) = self.bounds[partition];
            if offset < first {
                return Err(Error::failed(format!(
                    "topic {name}, partition {partition}: offsets {offset} to {} were deleted before they were read",
                    first - 1
                ))
                .with_help(format!("raise the topic's retention; then {START_OVER}")));
            }
            // Reading from past the end would skip whatever is written until the end gets there.
            if offset > end {
                return Err(Error::failed(format!(
                    "topic {name}, partition {partition}: it ends at {end}, and {offset} was reached"
                ))
                .with_help(format!(
                    "if the offset is a group's, change `groupId`; if messages were lost, {START_OVER}"
                )));
            }
            offsets[partition] = offset;
        }
        Ok(TopicProgress {
            id: self.topic.id.clone(),
            offsets,
            read_at: held.map(|held| held.read_at.clone()).unwrap_or_default(),
        })
    }

    /// Whether the group has an offset here that Tenon did not write.
    pub fn has_foreign_offsets(&self, admin: &Admin) -> Result<bool> {
        let committed = admin.consumer.committed_offsets(self.list(Offset::Invalid)?, REQUEST_TIMEOUT);
        let committed = committed.map_err(|error| failure(&error))?;
        Ok(committed
            .elements()
            .iter()
            .any(|found| matches!(found.offset(), Offset::Offset(_)) && found.metadata() != OURS))
    }

    /// The group's.
    pub fn committed(&self, admin: &Admin) -> Result<Offsets> {
        let committed = admin.consumer.committed_offsets(self.list(Offset::Invalid)?, REQUEST_TIMEOUT);
        let offset = |found: &TopicPartitionListElem<'_>| match found.offset() {
            Offset::Offset(offset) => Some(((self.name.clone(), found.partition() as usize), offset)),
            _ => None,
        };
        Ok(committed.map_err(|error| failure(&error))?.elements().iter().filter_map(offset).collect())
    }

    pub fn start(&self, admin: &Admin, from: StartFrom, seeded_by_group: bool) -> Result<Vec<i64>> {
        let mut offsets: Vec<i64> =
            self.bounds.iter().map(|&(first, end)| if from == StartFrom::Earliest { first } else { end }).collect();
        let mut take = |list: rdkafka::error::KafkaResult<TopicPartitionList>| {
            for found in list.map_err(|error| failure(&error))?.elements() {
                found.error().map_err(|error| failure(&error))?;
                if let Offset::Offset(offset) = found.offset()
                    && found.metadata() != OURS
                {
                    offsets[found.partition() as usize] = offset.max(self.bounds[found.partition() as usize].0);
                }
            }
            Ok::<(), Error>(())
        };
        if let StartFrom::Time(millis) = from {
            take(admin.consumer.offsets_for_times(self.list(Offset::Offset(millis))?, REQUEST_TIMEOUT))?;
        }
        if seeded_by_group {
            take(admin.consumer.committed_offsets(self.list(Offset::Invalid)?, REQUEST_TIMEOUT))?;
        }
        Ok(offsets)
    }
}

/// By topic and partition.
pub type Offsets = BTreeMap<(String, usize), i64>;

/// The lowest offset of each partition that any of these reads.
pub fn oldest<'a>(all: impl IntoIterator<Item = &'a Progress>) -> Offsets {
    let mut lowest = Offsets::new();
    for (topic, held) in all.into_iter().flat_map(|progress| &progress.topics) {
        for (partition, &offset) in held.offsets.iter().enumerate().filter(|(_, offset)| **offset != UNREAD) {
            lowest
                .entry((topic.clone(), partition))
                .and_modify(|lowest| *lowest = offset.min(*lowest))
                .or_insert(offset);
        }
    }
    lowest
}

pub fn for_group(offsets: &Offsets) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), &offset) in offsets {
        let mut entry = list.add_partition(topic, *partition as i32);
        entry.set_metadata(OURS);
        entry.set_offset(Offset::Offset(offset)).map_err(Error::failed)?;
    }
    Ok(list)
}

/// The ends of some topics at one moment.
pub struct Backlog {
    pub end: Progress,
    pub measured: Instant,
}

impl Backlog {
    pub fn of(extents: &[Extent]) -> Self {
        let end = |extent: &Extent| {
            let offsets = extent.bounds.iter().map(|(_, end)| *end).collect();
            (extent.name.clone(), TopicProgress { id: extent.topic.id.clone(), offsets, ..Default::default() })
        };
        Self {
            end: Progress { topics: extents.iter().map(end).collect(), ..Default::default() },
            measured: Instant::now(),
        }
    }
}

/// The committed end of each partition, in one request to each broker.
pub fn ends(admin: &Admin, topic: &str, partitions: usize) -> Result<Progress> {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions as i32 - 1);
    let ends = list.set_all_offsets(Offset::End).and_then(|()| admin.consumer.offsets_for_times(list, REQUEST_TIMEOUT));
    let mut offsets = vec![0; partitions];
    for end in ends.map_err(|error| failure(&error))?.elements() {
        end.error().map_err(|error| failure(&error))?;
        if let (Offset::Offset(next), Some(place)) = (end.offset(), offsets.get_mut(end.partition() as usize)) {
            *place = next;
        }
    }
    Ok(Progress {
        topics: [(topic.to_owned(), TopicProgress { offsets, ..Default::default() })].into(),
        ..Default::default()
    })
}

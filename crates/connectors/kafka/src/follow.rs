//! The loop that reads topics for all tables of a source.

use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use tenon_core::{Error, ErrorKind, Feed, Result, Stop};

use crate::client::{Consumer, failure};
use crate::merge::Merge;
use crate::native::describe;
use crate::offsets::{Extent, for_group, oldest};
use crate::table::TableReader;

/// Messages are gathered for this long, so that a trickle still makes batches.
const LINGER: Duration = Duration::from_millis(20);
/// How often to look for new partitions and for topics that were recreated.
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const WATCH_TIMEOUT: Duration = Duration::from_secs(1);
/// An end of partition does not say of which topic, so it is believed once all has been quiet for this long.
const QUIET: Duration = Duration::from_secs(2);

pub struct Follower<'a> {
    consumer: &'a Consumer,
    extents: Vec<Extent>,
    tables: Vec<TableReader<'a>>,
    pub feed: &'a mut dyn Feed,
    stop: &'a Stop,
    /// Resent messages with the times at which they are due. Their partitions are paused meanwhile.
    withheld: Vec<(Instant, BorrowedMessage<'a>)>,
    /// For the topics that are joined by time.
    merge: Merge<'a>,
}

impl<'a> Follower<'a> {
    pub fn start(
        consumer: &'a Consumer,
        extents: Vec<Extent>,
        tables: Vec<TableReader<'a>>,
        feed: &'a mut dyn Feed,
        stop: &'a Stop,
    ) -> Result<Self> {
        let starts = oldest(tables.iter().map(|table| &table.progress));
        consumer.assign(&for_group(&starts)?).map_err(|error| failure(&error))?;
        let by_time =
            tables.iter().filter(|table| table.settings.is_read_by_time && table.settings.resend_interval.is_zero());
        let by_time = oldest(by_time.map(|table| &table.progress));
        let has_more = |place: &(String, usize)| {
            extents.iter().any(|extent| extent.name == place.0 && starts[place] < extent.bounds[place.1].1)
        };
        let merged = by_time.keys().filter(|_| by_time.len() > 1);
        let merge = Merge::new(merged.map(|place| (place.0.clone(), place.1 as i32, has_more(place))));
        Ok(Self { consumer, extents, tables, feed, stop, withheld: Vec::new(), merge })
    }

    /// Reads until the stop is raised, or, if `until_caught_up`, to the ends that the topics had at the start.
    pub fn read(&mut self, until_caught_up: bool) -> Result<()> {
        let mut last_watch = Instant::now();
        let mut quiet = Duration::ZERO;
        let mut ends_seen = Vec::new();
        loop {
            self.release_due()?;
            self.flush()?;
            self.stop.check()?;
            let has_all_ends = |partition: usize| {
                let topics = self.extents.iter().filter(|extent| partition < extent.bounds.len()).count();
                ends_seen.iter().filter(|seen| **seen == partition).count() >= topics && (topics == 1 || quiet > QUIET)
            };
            // Offsets alone fall short where compaction has removed a partition's last records.
            if until_caught_up && self.partitions_behind().all(has_all_ends) {
                self.merge.reach_end(None);
                self.release_merged()?;
                return self.pass_to_ends();
            }
            if last_watch.elapsed() > WATCH_INTERVAL {
                self.watch()?;
                last_watch = Instant::now();
            }

            let deadline = Instant::now() + LINGER;
            quiet += LINGER;
            while let Some(left) = deadline.checked_duration_since(Instant::now()) {
                if self.poll(left, until_caught_up.then_some(&mut ends_seen))? > 0 {
                    quiet = Duration::ZERO;
                }
            }
        }
    }

    /// Waits for one message, takes some more that are ready without a look at the clock, and counts them.
    fn poll(&mut self, mut wait: Duration, mut ends_seen: Option<&mut Vec<usize>>) -> Result<usize> {
        let consumer = self.consumer;
        let mut messages = 0;
        for polled in std::iter::from_fn(|| consumer.poll(std::mem::take(&mut wait))).take(256) {
            match polled {
                Ok(message) => {
                    messages += 1;
                    self.merge.push(message).map_or(Ok(()), |message| self.take(message))?;
                }
                Err(KafkaError::PartitionEOF(partition)) => {
                    ends_seen.iter_mut().for_each(|seen| seen.push(partition as usize));
                    self.merge.reach_end(Some(partition));
                    self.release_merged()?;
                    self.pass_markers()?;
                }
                Err(error) => self.judge(&error)?,
            }
        }
        self.release_merged().map(|()| messages)
    }

    fn release_merged(&mut self) -> Result<()> {
        if self.merge.is_empty() {
            return Ok(());
        }
        while let Some(message) = self.merge.pop() {
            self.take(message)?;
        }
        for (topic, partition, is_full) in self.merge.steer() {
            let mut list = TopicPartitionList::new();
            list.add_partition(&topic, partition);
            if is_full { self.consumer.pause(&list) } else { self.consumer.resume(&list) }
                .map_err(|error| failure(&error))?;
        }
        // The ends that they came to while they had messages waiting.
        if self.merge.is_empty() { self.pass_markers() } else { Ok(()) }
    }

    #[inline]
    fn take(&mut self, message: BorrowedMessage<'a>) -> Result<()> {
        let delay = self.tables.iter_mut().find_map(|table| table.delay(&message));
        let is_paused = !self.withheld.is_empty() && self.is_paused(message.topic(), message.partition());
        if delay.is_none() && !is_paused {
            return self.push(&message);
        }
        if !is_paused {
            self.consumer.pause(&partition_of(&message)).map_err(|error| failure(&error))?;
        }
        self.withheld.push((Instant::now() + delay.unwrap_or_default(), message));
        Ok(())
    }

    fn is_paused(&self, topic: &str, partition: i32) -> bool {
        self.withheld.iter().any(|(_, message)| message.partition() == partition && message.topic() == topic)
    }

    /// In order, so that a message stays behind any that is left of its partition.
    fn release_due(&mut self) -> Result<()> {
        let mut released = Vec::new();
        for (due, message) in std::mem::take(&mut self.withheld) {
            if due > Instant::now() || self.is_paused(message.topic(), message.partition()) {
                self.withheld.push((due, message));
            } else {
                self.push(&message)?;
                released.push(message);
            }
        }
        let mut free = released.iter().filter(|message| !self.is_paused(message.topic(), message.partition()));
        free.try_for_each(|message| self.consumer.resume(&partition_of(message))).map_err(|error| failure(&error))
    }

    #[inline]
    fn push(&mut self, message: &BorrowedMessage<'_>) -> Result<()> {
        let topic = message.topic();
        self.tables.iter_mut().try_for_each(|table| table.push(topic, message, self.feed))
    }

    fn flush(&mut self) -> Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.flush(self.feed))
    }

    /// Transaction markers and aborted messages take up offsets, and are never handed to us.
    fn pass_markers(&mut self) -> Result<()> {
        for place in self.consumer.position().map_err(|error| failure(&error))?.elements() {
            if let Offset::Offset(next) = place.offset()
                && !self.is_paused(place.topic(), place.partition())
                && !self.merge.holds(place.topic(), place.partition())
            {
                self.tables.iter_mut().for_each(|table| table.advance(place.topic(), place.partition(), next));
            }
        }
        Ok(())
    }

    /// Whoever waits for a reference to reach an end must see that it has.
    fn pass_to_ends(&mut self) -> Result<()> {
        for extent in &self.extents {
            for (partition, (_, end)) in (0..).zip(&extent.bounds) {
                self.tables
                    .iter_mut()
                    .filter(|table| table.is_reference)
                    .for_each(|table| table.advance(&extent.name, partition, *end));
            }
        }
        self.flush()
    }

    fn partitions_behind(&self) -> impl Iterator<Item = usize> {
        self.extents.iter().flat_map(move |extent| {
            let held = self.tables.iter().filter_map(|table| table.progress.topics.get(&extent.name));
            held.flat_map(|held| {
                (0..held.offsets.len()).filter(|&partition| held.offsets[partition] < extent.bounds[partition].1)
            })
        })
    }

    /// Starting again measures the topics anew, which takes up a change or explains it.
    fn watch(&self) -> Result<()> {
        for extent in &self.extents {
            if describe(self.consumer, &extent.name, WATCH_TIMEOUT).is_ok_and(|now| now.as_ref() != Some(&extent.topic))
            {
                return Err(Error::transient(format!("the topic {} has new partitions, or was deleted", extent.name)));
            }
        }
        Ok(())
    }

    fn judge(&self, error: &KafkaError) -> Result<()> {
        match (error.rdkafka_error_code(), failure(error)) {
            (Some(Code::LogTruncation), _) => Err(Error::failed("a broker has lost messages that were already read")
                .with_help("turn off unclean leader election")),
            (Some(Code::AutoOffsetReset | Code::OffsetOutOfRange), _) => {
                Err(Error::transient("an offset to read is not in its topic")
                    .with_help("the topic may have lost messages"))
            }
            (Some(Code::AllBrokersDown), _) => Err(Error::transient("no Kafka broker can be reached")),
            (_, ours)
                if ours.kind() == ErrorKind::Failed || matches!(error, KafkaError::MessageConsumptionFatal(_)) =>
            {
                Err(ours)
            }
            // The client reconnects by itself.
            _ => Ok(()),
        }
    }
}

fn partition_of(message: &BorrowedMessage<'_>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition(message.topic(), message.partition());
    list
}

//! The loop that reads topics for all tables of a source.

use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use tenon_core::{Error, ErrorKind, Feed, Result, Stop};

use crate::client::{Consumer, failure};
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
    pub consumer: &'a Consumer,
    pub extents: Vec<Extent>,
    pub tables: Vec<TableReader<'a>>,
    pub feed: &'a mut dyn Feed,
    pub stop: &'a Stop,
}

impl Follower<'_> {
    pub fn assign(&self) -> Result<()> {
        let starts = for_group(&oldest(self.tables.iter().map(|table| &table.progress)))?;
        self.consumer.assign(&starts).map_err(|error| failure(&error))
    }

    /// Reads until the stop is raised, or, if `until_caught_up`, to the ends that the topics had at the start.
    pub fn read(&mut self, until_caught_up: bool) -> Result<()> {
        let mut last_watch = Instant::now();
        let mut quiet = Duration::ZERO;
        let mut ends_seen = Vec::new();
        loop {
            self.flush()?;
            self.stop.check()?;
            let has_all_ends = |partition: usize| {
                let topics = self.extents.iter().filter(|extent| partition < extent.bounds.len()).count();
                ends_seen.iter().filter(|seen| **seen == partition).count() >= topics && (topics == 1 || quiet > QUIET)
            };
            // Offsets alone fall short where compaction has removed a partition's last records.
            if until_caught_up && self.partitions_behind().all(has_all_ends) {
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
                Ok(message) => self.push(&message).map(|()| messages += 1)?,
                Err(KafkaError::PartitionEOF(partition)) => {
                    ends_seen.iter_mut().for_each(|seen| seen.push(partition as usize));
                    self.pass_markers()?;
                }
                Err(error) => self.judge(&error)?,
            }
        }
        Ok(messages)
    }

    #[inline]
    fn push(&mut self, message: &BorrowedMessage<'_>) -> Result<()> {
        if let Some(delay) = self.tables.iter().find_map(|table| table.delay(message)) {
            self.flush()?;
            self.stop.sleep(delay)?;
        }
        let topic = message.topic();
        self.tables.iter_mut().try_for_each(|table| table.push(topic, message, self.feed))
    }

    fn flush(&mut self) -> Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.flush(self.feed))
    }

    /// Transaction markers and aborted messages take up offsets, and are never handed to us.
    fn pass_markers(&mut self) -> Result<()> {
        for place in self.consumer.position().map_err(|error| failure(&error))?.elements() {
            if let Offset::Offset(next) = place.offset() {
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

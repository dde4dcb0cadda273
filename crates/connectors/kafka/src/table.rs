//! One table's messages into batches, with the offsets that they account for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tenon_codec::{Decoded, Envelope, Record, RecordDecoder, Selection};
use tenon_core::settings::SourceTable;
use tenon_core::{
    BadRecord, Context, Count, Error, Event, Feed, KEY_BY_PRIMARY_KEY, Progress, Reshape, Result, now_millis,
};

use crate::compaction::TombstoneWatch;
use crate::key_watch::KeyWatch;
use crate::message_details::MessageDetails;
use crate::message_keys::MessageKeys;
use crate::offsets::Backlog;
use crate::survey::Surveyed;

const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub struct TableReader<'a> {
    number: usize,
    table: &'a Surveyed,
    pub settings: &'a SourceTable,
    decoder: RecordDecoder,
    details: MessageDetails<'a>,
    pub progress: Progress,
    pub backlog: Option<Backlog>,
    pub is_reference: bool,
    pub tombstone_watches: Vec<TombstoneWatch>,
    /// By topic and partition, the key of the last message if that was a delete with a value.
    deleted: HashMap<(usize, i32), Vec<u8>>,
    /// Whether `progress` has moved since the last checkpoint.
    advanced: bool,
    skipped: Vec<(Count, u64)>,
    key_watch: Option<KeyWatch>,
    has_warned: bool,
}

impl<'a> TableReader<'a> {
    pub fn new(
        number: usize,
        table: &'a Surveyed,
        selection: &Selection,
        keys: MessageKeys,
        progress: Progress,
    ) -> Result<Self> {
        let settings = &table.settings;
        let has_partitions = progress.topics.values().any(|topic| topic.offsets.len() > 1);
        let key_watch = (selection.needs_key && has_partitions).then(|| KeyWatch::new(selection.key.clone()));
        let may_lack_old_row = selection.allows_gaps && table.format.envelope == Envelope::Debezium;
        let mut decoder = RecordDecoder::new(table.format.clone(), settings.columns.as_deref(), selection);
        // So that a topic is taken to be of the same table wherever a run starts in it.
        for sampled in
            table.samples.iter().filter(|_| selection.is_keyed && table.format.envelope == Envelope::Debezium)
        {
            let _ = decoder.push(sampled.record());
        }
        decoder.finish()?;
        Ok(Self {
            number,
            table,
            settings,
            decoder,
            details: MessageDetails::new(settings, keys, may_lack_old_row),
            progress,
            backlog: None,
            is_reference: false,
            tombstone_watches: Vec::new(),
            deleted: HashMap::new(),
            advanced: true,
            skipped: Vec::new(),
            key_watch,
            has_warned: false,
        })
    }

    /// The next offset that the table wants, if it reads this topic.
    #[inline]
    fn next_offset(&mut self, topic: &str, partition: i32) -> Option<&mut i64> {
        self.progress.topics.get_mut(topic)?.offsets.get_mut(partition as usize)
    }

    #[inline]
    pub fn advance(&mut self, topic: &str, partition: i32, to: i64) {
        if let Some(next) = self.next_offset(topic, partition).filter(|next| **next < to) {
            *next = to;
            self.advanced = true;
        }
    }

    /// How long a message that this table resent must still wait for its next pass.
    pub fn delay(&mut self, message: &BorrowedMessage<'_>) -> Option<Duration> {
        if self.settings.resend_interval.is_zero() {
            return None;
        }
        let (resend, _) = self.details.open(message).filter(|(_, table)| *table == self.settings.id)?;
        let left = u64::try_from(resend.due.saturating_sub(now_millis())).ok()?;
        Some(Duration::from_millis(left).min(self.settings.resend_interval))
    }

    #[inline]
    pub fn push(&mut self, topic: &str, message: &BorrowedMessage<'_>, feed: &mut dyn Feed) -> Result<()> {
        let partition = message.partition();
        let offset = message.offset();
        match self.next_offset(topic, partition).copied() {
            Some(next) if next == offset => {}
            Some(next) if next < offset => {
                let mut watches = self.tombstone_watches.iter().filter(|watch| watch.topic == topic);
                watches.try_for_each(|watch| watch.check_gap(partition as usize, next))?
            }
            _ => return Ok(()),
        }
        let resend = self.details.open(message);
        let position = || format!("topic {topic}, partition {partition}, offset {offset}");
        let decoded = match message.payload() {
            _ if resend.is_some_and(|(_, table)| table != self.settings.id) => {
                Ok(Decoded::Nothing(Count::CopiesOfOthers))
            }
            Some(value) if value.len() > MAX_MESSAGE_BYTES => Err(Error::failed("the message is larger than 16 MiB")),
            _ => self.decode(topic, message),
        };
        let partitions = || self.progress.topics.values().map(|topic| topic.offsets.len()).sum::<usize>();
        let decoded = match decoded {
            Ok(Decoded::Truncate) if partitions() > 1 => {
                Err(Error::failed("a truncation has no order among the changes of other partitions")
                    .with_help("read one topic of one partition, or have Debezium skip truncations"))
            }
            decoded => decoded,
        };
        let ends_batch = matches!(decoded, Ok(Decoded::Truncate) | Err(_));
        match decoded {
            Ok(Decoded::Changes(count)) => {
                (0..count).try_for_each(|_| self.details.push(topic, message, resend.map(|(resend, _)| resend)))?
            }
            Ok(Decoded::Nothing(reason)) => match self.skipped.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, count)) => *count += 1,
                None => self.skipped.push((reason, 1)),
            },
            Ok(Decoded::Truncate) => self.flush(feed).and_then(|()| feed.send(self.number, Event::Truncate))?,
            Ok(Decoded::NewColumns(columns)) => {
                self.flush(feed)?;
                tracing::info!(table = %self.settings.name, "topic {topic}: following a change of its columns");
                self.table.columns.set(Some(columns.clone()));
                self.decoder.adopt(columns.clone());
                feed.send(self.number, Event::Reshape(Reshape::to(columns)))?;
                return self.push(topic, message, feed);
            }
            // What came before it can still be committed.
            Err(error) if !error.is_of_a_record() => return self.flush(feed).and(Err(error).within(position())),
            Err(error) => {
                let position = position();
                let bytes = message.payload().unwrap_or_default().to_vec();
                let key = message.key().map(<[u8]>::to_vec);
                self.flush(feed)?;
                feed.send(
                    self.number,
                    Event::Rejected(BadRecord { position, error, bytes, key, headers: self.details.headers.clone() }),
                )?;
            }
        }
        self.advance(topic, partition, offset + 1);
        if ends_batch || self.decoder.is_full() || self.details.bytes >= tenon_core::BATCH_BYTES {
            self.flush(feed)
        } else {
            Ok(())
        }
    }

    #[inline]
    fn decode(&mut self, topic: &str, message: &BorrowedMessage<'_>) -> Result<Decoded> {
        let topic = self.settings.more_topics.iter().position(|other| other.value == topic).map_or(0, |at| at + 1);
        let record = Record { key: message.key(), value: message.payload(), topic };
        let lane = (topic, message.partition());
        // Debezium follows a delete with a tombstone, which only counts where compaction has left it alone.
        if !self.deleted.is_empty()
            && let Some(deleted) = self.deleted.remove(&lane)
            && record.value.is_none()
            && record.key.unwrap_or_default() == deleted
        {
            return Ok(Decoded::Nothing(Count::Tombstones));
        }
        self.details.keys.read(record.key)?;
        let decoded = self.decoder.push(record);
        let may_be_delete = match decoded {
            Ok(Decoded::Changes(1)) => self.decoder.ends_in_a_delete(),
            Ok(_) => false,
            Err(_) => self.decoder.mixes_tables(topic),
        };
        if may_be_delete && record.value.is_some() {
            self.deleted.insert(lane, record.key.unwrap_or_default().to_vec());
        }
        decoded
    }

    pub fn flush(&mut self, feed: &mut dyn Feed) -> Result<()> {
        let cut_times = self.decoder.cut_times();
        if let Some(mut batch) = self.decoder.finish()? {
            self.details.finish(&mut batch.details)?;
            let backlog = self.backlog.as_ref().filter(|backlog| backlog.end.has_reached(&self.progress));
            batch.details.visible_by = Some(backlog.map_or_else(Instant::now, |backlog| backlog.measured));
            let strays = self.key_watch.as_mut().map_or(Ok(0), |watch| watch.strays(&batch))?;
            if strays > 0 && !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    table = %self.settings.name, "topic {}: a primary key is in several partitions, {KEY_BY_PRIMARY_KEY}",
                    self.settings.name
                );
            }
            self.skipped.extend([(Count::StrayKeys, strays), (Count::CutTimes, cut_times)]);
            feed.send(self.number, Event::Changes(batch))?;
        }
        self.skipped
            .drain(..)
            .try_for_each(|(reason, count)| feed.send(self.number, Event::Counted { reason, count }))?;
        for watch in &self.tombstone_watches {
            self.advanced |= self.progress.topics.get_mut(&watch.topic).is_some_and(|progress| watch.renew(progress));
        }
        if std::mem::take(&mut self.advanced) {
            feed.send(self.number, Event::Checkpoint(self.progress.clone()))?;
        }
        Ok(())
    }
}

//! One table's messages into batches, with the offsets that they account for.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tenon_codec::{Decoded, RecordDecoder, Selection};
use tenon_core::settings::SourceTable;
use tenon_core::{
    BadRecord, Count, Detail, DetailsBuilder, Error, Event, Feed, Headers, KEY_BY_PRIMARY_KEY, Progress, Resend,
    Result, Value, json, now_millis,
};

use crate::key_watch::KeyWatch;
use crate::offsets::Backlog;
use crate::{native, resend};

const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Tombstones {
    /// As deletes of which only the message key is known.
    Pass,
    /// As deletes of the row whose primary key is the message key.
    DeleteRow,
    Skip,
}

pub struct TableReader<'a> {
    number: usize,
    settings: &'a SourceTable,
    tombstones: Tombstones,
    decoder: RecordDecoder,
    details: DetailsBuilder,
    pub progress: Progress,
    pub backlog: Option<Backlog>,
    pub is_reference: bool,
    /// Whether `progress` has moved since the last checkpoint.
    advanced: bool,
    headers: Headers,
    /// Of keys and headers, which the decoder does not see.
    detail_bytes: usize,
    skipped: Vec<(Count, u64)>,
    key_watch: Option<KeyWatch>,
    has_warned: bool,
}

impl<'a> TableReader<'a> {
    pub fn new(
        number: usize,
        settings: &'a SourceTable,
        enveloped: bool,
        tombstones: Tombstones,
        needs_key: bool,
        progress: Progress,
    ) -> Self {
        let has_partitions = progress.topics.values().any(|topic| topic.offsets.len() > 1);
        let key_watch = settings.declared_key().filter(|_| needs_key && has_partitions).map(KeyWatch::new);
        let mut details = BTreeSet::from([Detail::Key, Detail::Time, Detail::Headers]);
        details.extend(settings.details.iter().copied().chain(key_watch.as_ref().map(|_| Detail::Partition)));
        Self {
            number,
            settings,
            tombstones,
            decoder: RecordDecoder::new(settings.columns.as_deref(), enveloped, &Selection::of(settings, needs_key)),
            details: DetailsBuilder::new(details),
            progress,
            backlog: None,
            is_reference: false,
            advanced: true,
            headers: Headers::default(),
            detail_bytes: 0,
            skipped: Vec::new(),
            key_watch,
            has_warned: false,
        }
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
    pub fn delay(&self, message: &BorrowedMessage<'_>) -> Option<Duration> {
        if self.settings.resend_interval.is_zero() {
            return None;
        }
        let (resend, _) = resend_of(message).filter(|(_, table)| *table == self.settings.id)?;
        let left = u64::try_from(resend.due.saturating_sub(now_millis())).ok()?;
        Some(Duration::from_millis(left).min(self.settings.resend_interval))
    }

    #[inline]
    pub fn push(&mut self, topic: &str, message: &BorrowedMessage<'_>, feed: &mut dyn Feed) -> Result<()> {
        let partition = message.partition();
        let offset = message.offset();
        if self.next_offset(topic, partition).is_none_or(|next| offset < *next) {
            return Ok(());
        }
        let resend = resend_of(message);
        let decoded = match message.payload() {
            _ if resend.is_some_and(|(_, table)| table != self.settings.id) => {
                Ok(Decoded::Nothing(Count::CopiesOfOthers))
            }
            Some(value) if value.len() > MAX_MESSAGE_BYTES => Err(Error::failed("the message is larger than 16 MiB")),
            Some(value) => self.decoder.push(value),
            None => self.push_tombstone(message.key()),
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
                (0..count).try_for_each(|_| self.push_details(topic, message, resend.map(|(resend, _)| resend)))?
            }
            Ok(Decoded::Nothing(reason)) => match self.skipped.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, count)) => *count += 1,
                None => self.skipped.push((reason, 1)),
            },
            Ok(Decoded::Truncate) => self.flush(feed).and_then(|()| feed.send(self.number, Event::Truncate))?,
            Err(error) => {
                let position = format!("topic {topic}, partition {partition}, offset {offset}");
                let bytes = message.payload().unwrap_or_default().to_vec();
                let key = message.key().map(<[u8]>::to_vec);
                self.read_headers(message);
                self.flush(feed)?;
                feed.send(
                    self.number,
                    Event::Rejected(BadRecord { position, error, bytes, key, headers: self.headers.clone() }),
                )?;
            }
        }
        self.advance(topic, partition, offset + 1);
        if ends_batch || self.decoder.is_full() || self.detail_bytes >= tenon_core::BATCH_BYTES {
            self.flush(feed)
        } else {
            Ok(())
        }
    }

    fn push_tombstone(&mut self, key: Option<&[u8]>) -> Result<Decoded> {
        match (self.tombstones, key, self.settings.primary_key.as_deref()) {
            (Tombstones::Skip, ..) => Ok(Decoded::Nothing(Count::Tombstones)),
            (Tombstones::Pass, ..) => self.decoder.push_delete(b"{}"),
            (_, Some(object @ [b'{', ..]), _) => self.decoder.push_delete(object),
            (_, Some(key), Some([column])) => {
                let mut object = b"{".to_vec();
                json::write_string(column.as_bytes(), &mut object);
                object.push(b':');
                json::write_string(key, &mut object);
                object.push(b'}');
                self.decoder.push_delete(&object)
            }
            _ => Err(Error::failed("the key of this tombstone does not say which row to delete")
                .with_help("key the topic by the primary key: its text, or a JSON object of its columns")),
        }
    }

    #[inline]
    fn read_headers(&mut self, message: &BorrowedMessage<'_>) {
        self.headers.0.clear();
        native::headers(message)
            .filter(|(name, _)| *name != resend::HEADER)
            .for_each(|(name, value)| self.headers.push(name, value));
    }

    #[inline]
    fn push_details(&mut self, topic: &str, message: &BorrowedMessage<'_>, resend: Option<Resend>) -> Result<()> {
        self.read_headers(message);
        self.detail_bytes += self.headers.0.len() + message.key_len();
        let wants_position = self.settings.details.contains(&Detail::Position);
        let position = wants_position.then(|| format!("{topic}:{}:{}", message.partition(), message.offset()));
        let time = resend.map_or(message.timestamp().to_millis(), |resend| resend.time);
        self.details.push(|detail| match detail {
            Detail::Key | Detail::OriginalKey => message.key().into(),
            Detail::Time => time.into(),
            Detail::ExactTime => time.and_then(|millis| millis.checked_mul(1000)).into(),
            Detail::Headers => Value::Bytes(&self.headers.0),
            Detail::Topic => Value::Bytes(topic.as_bytes()),
            Detail::Partition => Value::Int(message.partition().into()),
            Detail::Position => position.as_ref().map(String::as_bytes).into(),
            Detail::OriginalValue => message.payload().into(),
            Detail::FirstMiss => resend.map(|resend| resend.first_miss).into(),
            Detail::Deadline | Detail::Transaction | Detail::Outline => Value::Null,
        })
    }

    pub fn flush(&mut self, feed: &mut dyn Feed) -> Result<()> {
        if let Some(mut batch) = self.decoder.finish()? {
            batch.details.add(self.details.finish()?);
            let backlog = self.backlog.as_ref().filter(|backlog| backlog.end.has_reached(&self.progress));
            batch.details.visible_by = Some(backlog.map_or_else(Instant::now, |backlog| backlog.measured));
            self.detail_bytes = 0;
            let strays = self.key_watch.as_mut().map_or(Ok(0), |watch| watch.strays(&batch))?;
            if strays > 0 && !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    table = %self.settings.name, "topic {}: a primary key is in several partitions, {KEY_BY_PRIMARY_KEY}",
                    self.settings.name
                );
            }
            self.skipped.push((Count::StrayKeys, strays));
            feed.send(self.number, Event::Changes(batch))?;
        }
        self.skipped
            .drain(..)
            .try_for_each(|(reason, count)| feed.send(self.number, Event::Counted { reason, count }))?;
        if std::mem::take(&mut self.advanced) {
            feed.send(self.number, Event::Checkpoint(self.progress.clone()))?;
        }
        Ok(())
    }
}

#[inline]
fn resend_of<'a>(message: &'a BorrowedMessage<'_>) -> Option<(Resend, &'a str)> {
    resend::decode(native::headers(message).find(|(name, _)| *name == resend::HEADER)?.1?)
}

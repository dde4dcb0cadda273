//! What a batch knows of its messages besides their values.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{BinaryArray, Int64Array};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tenon_core::settings::SourceTable;
use tenon_core::{Detail, Details, DetailsBuilder, Headers, Resend, Result, Value};

use crate::message_keys::MessageKeys;
use crate::{native, resend, sweep};

pub struct MessageDetails<'a> {
    pub keys: MessageKeys,
    /// Of the message that was opened last, without Tenon's own.
    pub headers: Headers,
    builder: DetailsBuilder,
    /// Set if `Detail::Topic` is wanted, and is always this.
    only_topic: Option<&'a str>,
    wants_position: bool,
    partitions: Vec<i64>,
    offsets: Vec<i64>,
    /// Of keys and headers, which the decoder does not see.
    pub bytes: usize,
}

impl<'a> MessageDetails<'a> {
    pub fn new(table: &'a SourceTable, keys: MessageKeys, names_topic: bool) -> Self {
        let mut wanted = BTreeSet::from([Detail::Key, Detail::Time, Detail::Headers]);
        wanted.extend(table.details.iter().copied().chain(names_topic.then_some(Detail::Topic)));
        wanted.retain(|detail| ![Detail::Before, Detail::KeyText, Detail::Partition].contains(detail));
        Self {
            keys,
            headers: Headers::default(),
            only_topic: (table.more_topics.is_empty() && wanted.remove(&Detail::Topic)).then_some(table.name.as_str()),
            wants_position: wanted.contains(&Detail::Position),
            builder: DetailsBuilder::new(wanted),
            partitions: Vec::new(),
            offsets: Vec::new(),
            bytes: 0,
        }
    }

    /// Reads a message's headers. If it was resent, returns how, and by which table.
    #[inline]
    pub fn open<'m>(&mut self, message: &'m BorrowedMessage<'_>) -> Option<(Resend, &'m str)> {
        self.headers.0.clear();
        let mut resent = None;
        for (name, value) in native::headers(message) {
            match name {
                resend::HEADER => resent = resent.or(value),
                sweep::OWNER => {}
                _ => self.headers.push(name, value),
            }
        }
        resend::decode(resent?)
    }

    /// For a row of the message that was opened last.
    #[inline]
    pub fn push(&mut self, topic: &str, message: &BorrowedMessage<'_>, resend: Option<Resend>) -> Result<()> {
        self.bytes += self.headers.0.len() + message.key_len();
        self.keys.note(self.offsets.len())?;
        self.partitions.push(message.partition().into());
        self.offsets.push(message.offset());
        let position = self.wants_position.then(|| format!("{topic}:{}:{}", message.partition(), message.offset()));
        let time = resend.map_or(message.timestamp().to_millis(), |resend| resend.time);
        self.builder.push(|detail| match detail {
            Detail::Key => message.key().map(|key| self.keys.for_output(key)).into(),
            Detail::OriginalKey => message.key().into(),
            Detail::Time => time.into(),
            Detail::ExactTime => time.and_then(|millis| millis.checked_mul(1000)).into(),
            Detail::Headers => Value::Bytes(&self.headers.0),
            Detail::Topic => Value::Bytes(topic.as_bytes()),
            Detail::Position => position.as_ref().map(String::as_bytes).into(),
            Detail::OriginalValue => message.payload().into(),
            Detail::FirstMiss => resend.map(|resend| resend.first_miss).into(),
            _ => Value::Null,
        })
    }

    pub fn finish(&mut self, details: &mut Details) -> Result<()> {
        details.add(self.builder.finish()?);
        if let Some(topic) = self.only_topic {
            details.set(Detail::Topic, Arc::new(BinaryArray::new_repeated(topic, self.offsets.len())));
        }
        for (detail, numbers) in [(Detail::Partition, &mut self.partitions), (Detail::Offset, &mut self.offsets)] {
            let next = Vec::with_capacity(numbers.len());
            details.set(detail, Arc::new(Int64Array::from(std::mem::replace(numbers, next))));
        }
        self.bytes = 0;
        self.keys.finish(details)
    }
}

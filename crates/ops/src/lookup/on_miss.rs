//! `onMiss`, and the messages that it sends.

use std::time::Duration;

use crate::needs::Needs;
use arrow_array::BinaryArray;
use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Detail, Headers, Message, Resend, json, now_millis};

/// What `resend` needs of each event.
pub const RESEND_DETAILS: [Detail; 5] =
    [Detail::Topic, Detail::Partition, Detail::OriginalKey, Detail::OriginalValue, Detail::FirstMiss];

#[derive(Clone, Debug, Default)]
pub struct OnMiss {
    pub asks_reference: bool,
    pub notify: Option<Notify>,
    pub retry: Option<Retry>,
}

/// Where a notification goes, and the two names in it.
#[derive(Clone, Debug)]
pub struct Notify {
    pub topic: String,
    pub joiner: String,
    pub table: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Resend { interval: Duration, max_wait: Option<Duration> },
    Hold { max_wait: Duration },
}

impl OnMiss {
    pub fn needs(&self) -> Needs {
        let topic = self.notify.as_ref().map(|notify| notify.topic.clone());
        match self.retry {
            Some(Retry::Resend { interval, .. }) => {
                Needs { details: RESEND_DETAILS.into(), resend_interval: interval, topic, ..Default::default() }
            }
            _ => Needs { topic, ..Default::default() },
        }
    }

    /// The longest wait, if events wait in place.
    pub fn hold(&self) -> Option<Duration> {
        if let Some(Retry::Hold { max_wait }) = self.retry { Some(max_wait) } else { None }
    }
}

impl Notify {
    pub fn messages(&self, keys: &BinaryArray) -> Vec<Message> {
        let mut value = br#"{"joiner":"#.to_vec();
        json::write_string(self.joiner.as_bytes(), &mut value);
        value.extend_from_slice(br#","type":"joiner-query","table":"#);
        json::write_string(self.table.as_bytes(), &mut value);
        value.extend_from_slice(br#","joiner-status":false}"#);
        let message = |key: &[u8]| Message {
            topic: self.topic.clone(),
            key: Some(key.to_vec()),
            value: value.clone(),
            ..Default::default()
        };
        keys.iter().flatten().map(message).collect()
    }
}

/// Sends the original of each miss that has time left to where it came from, and returns which those are.
pub fn resend(
    batch: &Batch,
    missed: &BooleanBuffer,
    interval: Duration,
    max_wait: Option<Duration>,
    messages: &mut Vec<Message>,
) -> BooleanBuffer {
    let [topic, key, value, headers] = [Detail::Topic, Detail::OriginalKey, Detail::OriginalValue, Detail::Headers]
        .map(|detail| batch.details.bytes(detail));
    let [partition, time, first_miss] =
        [Detail::Partition, Detail::Time, Detail::FirstMiss].map(|detail| batch.details.numbers(detail));
    let now = now_millis();
    let has_time = |event| {
        max_wait.is_none_or(|longest| now.saturating_sub(first_miss(event).unwrap_or(now)) < longest.as_millis() as i64)
    };
    let resent = BooleanBuffer::collect_bool(batch.len(), |event| missed.value(event) && has_time(event));
    messages.extend(resent.set_indices().map(|event| Message {
        topic: String::from_utf8_lossy(topic(event).unwrap_or_default()).into_owned(),
        partition: partition(event).map(|partition| partition as i32),
        key: key(event).map(<[u8]>::to_vec),
        value: value(event).unwrap_or_default().to_vec(),
        headers: Headers(headers(event).unwrap_or_default().to_vec()),
        time: None,
        resend: Some(Resend {
            first_miss: first_miss(event).unwrap_or(now),
            due: now + interval.as_millis() as i64,
            time: time(event),
        }),
    }));
    resent
}

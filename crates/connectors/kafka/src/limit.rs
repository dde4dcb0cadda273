//! What topics take. A message that a broker refuses costs its whole transaction, so each is judged before it is sent.

use std::collections::HashMap;
use std::io::Write;

use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use tenon_core::{Error, Headers, Message, Result, text};

use crate::admin::{Admin, TopicSettings};
use crate::producer::{Bounds, Record};
use crate::settings::Cluster;

/// The most that a batch of one message adds to it.
const FRAMING_BYTES: usize = 96;

#[derive(Default)]
pub struct Limits {
    topics: HashMap<String, TopicSettings>,
    compression: String,
}

/// One topic's.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    max_bytes: usize,
    pub needs_key: bool,
    compression: &'a str,
}

impl Limits {
    pub fn read<'a>(admin: &Admin, topics: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let Cluster { properties, .. } = &admin.cluster;
        let chosen = properties.get("compression.type").or(properties.get("compression.codec"));
        let mut limits =
            Self { compression: chosen.map_or("lz4", |chosen| chosen.expose()).to_owned(), ..Self::default() };
        for topic in topics {
            limits.topics.extend(admin.settings(topic)?.map(|settings| (topic.clone(), settings)));
        }
        Ok(limits)
    }

    /// The size of a batch that all of the topics take.
    pub fn batch_bytes(&self) -> usize {
        self.topics.values().map(|topic| topic.max_bytes).fold(Bounds::USUAL.batch_bytes, usize::min).max(1)
    }

    pub fn of(&self, topic: &str) -> Limit<'_> {
        let settings = self.topics.get(topic);
        Limit {
            max_bytes: settings.map_or(usize::MAX, |settings| settings.max_bytes),
            needs_key: settings.is_some_and(|settings| settings.compacts),
            compression: &self.compression,
        }
    }
}

impl Limit<'_> {
    #[inline]
    pub fn check(&self, record: &Record<'_>) -> Result<()> {
        if record.size() + FRAMING_BYTES <= self.max_bytes && (record.key.is_some() || !self.needs_key) {
            return Ok(());
        }
        self.check_closely(record)
    }

    #[cold]
    fn check_closely(&self, record: &Record<'_>) -> Result<()> {
        let topic = record.topic;
        if record.key.is_none() && self.needs_key {
            return Err(Error::failed(format!("its message has no key, which the compacted topic {topic} needs"))
                .with_help("set `primaryKey` or `rekey`, or write to a topic that is not compacted"));
        }
        if self.fits(record) {
            return Ok(());
        }
        let key = record.key.map_or("no key".to_owned(), |key| format!("the key `{}`", text::excerpt(key)));
        Err(Error::failed(format!(
            "its message, with {key}, has {} bytes, and the topic {topic} takes {}",
            record.size(),
            self.max_bytes
        ))
        .with_help("raise the topic's max.message.bytes, or leave out large columns"))
    }

    /// The limit applies after compression. The client's may do a little worse than this estimate of it.
    fn fits(&self, record: &Record<'_>) -> bool {
        let all = || [record.key.unwrap_or_default(), record.value.unwrap_or_default(), record.headers].concat();
        let compressed = || match self.compression {
            "none" => None,
            "gzip" | "zstd" => zstd::bulk::compress(&all(), 1).ok(),
            _ => {
                let mut frame =
                    FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), Vec::new());
                frame.write_all(&all()).ok().and_then(|()| frame.finish().ok())
            }
        };
        let fits = |bytes: usize| bytes + FRAMING_BYTES <= self.max_bytes;
        fits(record.size()) || compressed().is_some_and(|compressed| fits(compressed.len() + compressed.len() / 16))
    }

    /// A dead letter that is too large loses the end of its value, and says how long that was.
    pub fn cut(&self, message: &Message) -> Option<Message> {
        if self.fits(&message.into()) {
            return None;
        }
        let mut headers: Headers = message.headers.clone();
        headers.push(b"tenon.size", Some(message.value.len().to_string().as_bytes()));
        let mut cut =
            Message { headers, value: Vec::new(), topic: message.topic.clone(), key: message.key.clone(), ..*message };
        let room = self.max_bytes.saturating_sub(Record::from(&cut).size() + FRAMING_BYTES);
        cut.value = message.value[..room.min(message.value.len())].to_vec();
        Some(cut)
    }
}

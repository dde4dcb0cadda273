//! The last record of each key in the topic of positions, read on from where the last look ended.
//!
//! All of a pipeline's tables share one, and those that ask while a read is under way share the next.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::Message;
use tenon_core::{Result, Stop, lock};

use crate::admin::{Admin, watermarks};
use crate::client::{Consumer, Reading};
use crate::native;
use crate::read::read_to_end;

pub const TOPIC: &str = "__tenon_positions";
/// Names the transactional id under which a record was written.
pub const WRITER: &[u8] = b"tenon.writer";
/// An older read is not built on, since compaction may have taken a tombstone away meanwhile.
const FRESH: Duration = Duration::from_secs(10);

pub struct Tail {
    reading: Reading,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    consumer: Option<Consumer>,
    /// When the last read began, the topic's id then, and the offset up to which it is sure to have come.
    last: Option<(Instant, String, i64)>,
    seen: Seen,
}

#[derive(Default)]
pub struct Seen {
    /// With its offset. A tombstone has no value.
    pub records: BTreeMap<String, (i64, Option<String>)>,
    /// By offset, for an uncommitted read.
    pub writers: BTreeMap<i64, String>,
}

impl Tail {
    /// An uncommitted one begins where the committed records end.
    pub fn new(reading: Reading) -> Self {
        Self { reading, state: Mutex::default() }
    }

    /// Sees all that was there when it was called.
    pub fn look<T>(&self, admin: &Admin, stop: &Stop, look: impl FnOnce(&Seen) -> T) -> Result<T> {
        let asked = Instant::now();
        let mut state = lock(&self.state);
        if state.last.as_ref().is_none_or(|(began, ..)| *began <= asked) {
            self.read_on(&mut state, admin, stop).inspect_err(|_| *state = State::default())?;
        }
        Ok(look(&state.seen))
    }

    fn read_on(&self, state: &mut State, admin: &Admin, stop: &Stop) -> Result<()> {
        let began = Instant::now();
        let Some(topic) = admin.topic(TOPIC)? else {
            *state = State::default();
            return Ok(());
        };
        let consumer = state.consumer.take().map_or_else(|| admin.reader(self.reading), Ok)?;
        let (first, end) = watermarks(&consumer, TOPIC, 0)?;
        let is_uncommitted = self.reading == Reading::Uncommitted;
        let from = match state.last.take() {
            Some((at, id, next)) if at.elapsed() < FRESH && id == topic.id && (first..=end).contains(&next) => next,
            _ => {
                state.seen = Seen::default();
                if is_uncommitted { admin.offsets(TOPIC, 0)?.1 } else { first }
            }
        };
        let Seen { records, writers } = &mut state.seen;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if from < end {
            read_to_end(&consumer, (TOPIC, 0), from, stop, |message| {
                records
                    .insert(text(message.key().unwrap_or_default()), (message.offset(), message.payload().map(text)));
                let writer = native::headers(message).find(|(name, _)| is_uncommitted && *name == WRITER);
                writers.extend(writer.and_then(|(_, writer)| Some((message.offset(), text(writer?)))));
                Ok(())
            })?;
        }
        state.consumer = Some(consumer);
        state.last = Some((began, topic.id, end));
        Ok(())
    }
}

//! One step of `enrich` at run time: its cold start, and what it does about misses.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow_array::Int64Array;
use arrow_buffer::BooleanBuffer;
use tenon_core::settings::{OnChange, WriteMode};
use tenon_core::{Batch, Detail, Headers, Message, Outbox, Resend, Result, Stop, json, now_millis};
use tenon_join::{Join, Lookup, Matches, Tally};
use tenon_spec::{ColdStart, Notify, OnMiss, Retry};

use crate::monitor::StepStatus;
use crate::slot::{Slot, Stale};

/// A batch that is held is probed again at most this often, however busy its reference is.
const HOLD_PACE: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Step {
    pub join: Arc<Join>,
    pub slot: Arc<Slot>,
    cold_start: ColdStart,
    on_miss: OnMiss,
    /// For notifications that cannot wait for the sink's transaction, or have none to join.
    outbox: Option<Arc<dyn Outbox>>,
    /// When the first batch arrived.
    waiting_since: Arc<OnceLock<Instant>>,
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "reference {}", self.join.settings().table)
    }
}

impl Step {
    pub fn new(join: Arc<Join>, slot: Arc<Slot>, spec: &tenon_spec::Step, outbox: Option<Box<dyn Outbox>>) -> Self {
        Self {
            join,
            slot,
            cold_start: spec.cold_start,
            on_miss: spec.on_miss.clone(),
            outbox: outbox.map(Arc::from),
            waiting_since: Arc::default(),
        }
    }

    pub fn status(&self) -> StepStatus {
        let settings = self.join.settings();
        StepStatus {
            name: settings.table.value.clone(),
            join_type: settings.join_type.name(),
            reference: self.slot.reference,
            waiting: 0,
        }
    }

    pub fn on_change(&self) -> OnChange {
        self.join.settings().on_change
    }

    pub fn holds(&self) -> bool {
        matches!(self.on_miss.retry, Some(Retry::Hold { .. }))
    }

    /// Creates its topic, and waits for its reference if the stream must not run without that.
    pub fn prepare(&self, stop: &Stop) -> Result<()> {
        self.outbox.as_ref().map_or(Ok(()), |outbox| outbox.prepare())?;
        if self.cold_start == ColdStart::Wait { self.slot.wait_for_change(0, None, stop) } else { Ok(()) }
    }

    fn probe(&self, batch: &Batch, stop: &Stop) -> Result<Matches> {
        if let ColdStart::WaitAtMost(longest) = self.cold_start {
            self.slot.wait_for_change(0, Some(*self.waiting_since.get_or_init(Instant::now) + longest), stop)?;
        }
        match self.slot.current() {
            Some(content) => content.probe(&self.join, batch, |image| Lookup::Live(image)),
            None => {
                self.slot.mark(Stale::ALL);
                self.join
                    .probe(batch, if self.cold_start == ColdStart::Drop { Lookup::AllDropped } else { Lookup::AllMiss })
            }
        }
    }

    /// The first half of a step that holds. It runs ahead of `apply`, so that the waits of many batches overlap.
    pub fn scout(&self, batch: &mut Batch, stop: &Stop) -> Result<()> {
        let Some(Retry::Hold { max_wait }) = self.on_miss.retry else { return Ok(()) };
        if self.on_miss.notify.is_some() {
            self.notify(batch, &self.probe(batch, stop)?.unanswered, &mut Vec::new())?;
        }
        let (times, now) = (batch.details.numbers(Detail::Time), now_millis());
        let deadlines: Int64Array =
            (0..batch.len()).map(|event| Some(times(event)?.min(now) + max_wait.as_millis() as i64)).collect();
        drop(times);
        batch.details.set(Detail::Deadline, Arc::new(deadlines));
        Ok(())
    }

    /// Adds to `messages` what must be sent in the same transaction as the batch.
    pub fn apply(
        &self,
        batch: Batch,
        mode: WriteMode,
        tally: &mut Tally,
        messages: &mut Vec<Message>,
        stop: &Stop,
    ) -> Result<Batch> {
        if self.holds() {
            let matches = self.hold(&batch, stop)?;
            return self.join.merge(batch, matches, None, mode, tally);
        }
        let matches = self.probe(&batch, stop)?;
        self.notify(&batch, &matches.unanswered, messages)?;
        let resent = match self.on_miss.retry {
            Some(Retry::Resend { interval, max_wait }) => {
                Some(resend(&batch, &matches.unanswered, interval, max_wait, messages))
            }
            _ => None,
        };
        self.join.merge(batch, matches, resent.as_ref(), mode, tally)
    }

    /// Probes until every event has hit or passed its deadline.
    fn hold(&self, batch: &Batch, stop: &Stop) -> Result<Matches> {
        let deadlines = batch.details.numbers(Detail::Deadline);
        loop {
            let version = self.slot.version();
            let matches = self.probe(batch, stop)?;
            let last = matches.unanswered.set_indices().filter_map(&deadlines).max();
            match last.and_then(|last| u64::try_from(last - now_millis()).ok()) {
                None | Some(0) => return Ok(matches),
                Some(left) => {
                    self.slot.wait_for_change(version, Some(Instant::now() + Duration::from_millis(left)), stop)?
                }
            }
            stop.sleep(HOLD_PACE)?;
        }
    }

    fn notify(&self, batch: &Batch, missed: &BooleanBuffer, messages: &mut Vec<Message>) -> Result<()> {
        let Some(notify) = self.on_miss.notify.as_ref().filter(|_| missed.count_set_bits() > 0) else { return Ok(()) };
        let (keys, value) = (self.join.key_texts(batch, missed)?, notification(notify));
        let message = |key: &[u8]| Message {
            topic: notify.topic.clone(),
            key: Some(key.to_vec()),
            value: value.clone(),
            ..Default::default()
        };
        let notifications = keys.iter().flatten().map(message);
        match &self.outbox {
            Some(outbox) => outbox.publish(&Vec::from_iter(notifications))?,
            None => messages.extend(notifications),
        }
        Ok(())
    }
}

fn notification(notify: &Notify) -> Vec<u8> {
    let mut value = br#"{"joiner":"#.to_vec();
    json::write_string(notify.joiner.as_bytes(), &mut value);
    value.extend_from_slice(br#","type":"joiner-query","table":"#);
    json::write_string(notify.table.as_bytes(), &mut value);
    value.extend_from_slice(br#","joiner-status":false}"#);
    value
}

/// Sends the original of each miss that has time left to where it came from, and returns which those are.
fn resend(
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

//! The side of a window that its topic's loader sees.

use std::sync::{PoisonError, RwLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use tenon_core::{Batch, Detail, Op, Progress, Result, Stop, now_micros};

use super::{Partition, Patience, SPARE_RECORDS, State, Window};
use crate::lookup::Join;
use crate::lookup::changing::Changing;
use crate::lookup::sorted::{Members, Run, SortedImage, TIME, message_micros};

/// One pass through the topic.
pub struct Reading {
    /// Raised when another is needed.
    pub stop: Stop,
    /// In milliseconds. No message before it is needed.
    pub from_time: Option<i64>,
}

impl State {
    /// Lets go of what is no longer needed, unless the topic is so small that it may as well stay.
    pub(super) fn forget(&mut self, image: &RwLock<SortedImage>) -> Result<()> {
        if self.records > SPARE_RECORDS as u64 {
            self.floor = self.floor.max(self.needed_from);
        }
        self.floor.map_or(Ok(()), |floor| image.write().unwrap_or_else(PoisonError::into_inner).forget_before(floor))
    }

    fn partition(&mut self, number: usize, first_arrival: i64) -> &mut Partition {
        let new = Partition { last_arrival: first_arrival, ..Default::default() };
        self.partitions.resize(self.partitions.len().max(number + 1), new);
        &mut self.partitions[number]
    }
}

impl Window {
    pub(in crate::lookup) fn begin(&self, image: &RwLock<SortedImage>, stop: &Stop) -> Reading {
        let mut state = self.lock();
        image.write().unwrap_or_else(PoisonError::into_inner).clear();
        for partition in &mut state.partitions {
            *partition = Partition { clock: Default::default(), next_offset: 0, ..*partition };
        }
        state.reading = stop.child();
        state.began = Some(now_micros());
        let from_time =
            state.floor.filter(|_| self.rules.is_by_message_time).map(|floor| floor.div_euclid(1000).max(0));
        Reading { stop: state.reading.clone(), from_time }
    }

    /// When a record counts as having come, if it was sent then.
    fn arrival(&self, state: &State, sent: i64, now: i64) -> i64 {
        match state.began {
            Some(began) if self.rules.patience == Patience::Once => began.min(sent),
            began => began.unwrap_or(now),
        }
    }

    /// Returns how many records can match nothing.
    pub(in crate::lookup) fn admit(&self, join: &Join, image: &RwLock<SortedImage>, batch: &Batch) -> Result<usize> {
        let (members, spellings) = Members::of(join, batch, true)?;
        let can_match = members.can_match();
        let [partitions, offsets] = [Detail::Partition, Detail::Offset].map(|detail| batch.details.numbers(detail));
        let now = now_micros();
        let mut rows = Vec::new();
        let mut skipped = 0;
        let mut state = self.lock();
        let first_arrival = self.arrival(&state, i64::MIN, now);
        for (row, (time, sent)) in
            members.columns[TIME].as_primitive::<Int64Type>().iter().zip(message_micros(batch)).enumerate()
        {
            let arrival = self.arrival(&state, sent, now);
            let partition = state.partition(partitions(row).unwrap_or(0) as usize, first_arrival);
            let next_offset = offsets(row).unwrap_or(0) + 1;
            let is_new = next_offset > partition.seen_offset;
            if is_new {
                partition.seen_offset = next_offset;
                partition.last_arrival = partition.last_arrival.max(arrival);
            }
            let is_late =
                self.rules.is_history && time.is_some_and(|time| partition.clock.is_late(time, self.rules.lateness));
            if let Some(time) = time {
                partition.clock.observe(time, sent, now);
            }
            let is_record = batch.ops[row] != Op::Delete;
            // After a quiet spell a record can be in order, and yet come after events that it was for.
            let was_missed = time.is_some() && time < state.joined_until;
            state.late += u64::from((is_late || was_missed) && is_new && is_record);
            skipped += usize::from(is_record && !can_match.value(row));
            if can_match.value(row) && !is_late && (is_record || !self.rules.is_history) && time >= state.floor {
                rows.push(row as u32);
            }
        }
        state.records += batch.len() as u64;
        self.report_late(&mut state);
        let run = Run::new(&members, &rows)?;
        let mut held = image.write().unwrap_or_else(PoisonError::into_inner);
        held.take_spellings(spellings);
        held.add(run)?;
        drop(held);
        state.forget(image).map(|()| skipped)
    }

    pub(in crate::lookup) fn reach(&self, progress: &Progress) {
        let mut state = self.lock();
        let first_arrival = self.arrival(&state, i64::MIN, now_micros());
        for (number, offset) in progress.topics.values().flat_map(|topic| &topic.offsets).enumerate() {
            state.partition(number, first_arrival).next_offset = *offset;
        }
        self.changed.notify_all();
    }

    /// What comes from now on was not in the topic when this reading began.
    pub fn catch_up(&self) {
        self.lock().began = None;
    }

    fn is_ahead(state: &State, image: &RwLock<SortedImage>) -> bool {
        let image = image.read().unwrap_or_else(PoisonError::into_inner);
        state.starving == 0
            && image.count_between(state.current.map_or(i64::MIN, |[_, end]| end), i64::MAX) > SPARE_RECORDS
    }

    /// Returns once the events have use for more records. `on_pause` is called before any wait.
    pub(in crate::lookup) fn pace(
        &self,
        image: &RwLock<SortedImage>,
        on_pause: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        if Self::is_ahead(&self.lock(), image) {
            on_pause()?;
        }
        let mut state = self.lock();
        while Self::is_ahead(&state, image) {
            state.reading.check()?;
            state = self.wait(state, Stop::POLL);
        }
        Ok(())
    }

    /// How many records it has ever read, and how many lie in the last event's window.
    pub(in crate::lookup) fn counts(&self, image: &RwLock<SortedImage>) -> [usize; 2] {
        let state = self.lock();
        let image = image.read().unwrap_or_else(PoisonError::into_inner);
        [state.records as usize, state.current.map_or(0, |[first, end]| image.count_between(first, end))]
    }
}

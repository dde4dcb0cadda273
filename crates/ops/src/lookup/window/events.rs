//! The side of a window that the events see: when each may pass, and what it tells of the records that are still needed.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use tenon_core::{Batch, Detail, Op, Result, Stop, now_micros};

use super::clock::SKEW;
use super::{Lane, Partition, Patience, SPARE_RECORDS, State, Window};
use crate::lookup::ask::{PACE, passing};
use crate::lookup::sorted::{SortedImage, message_micros};

/// A partition of the stream holds records back until so many have been read without a word from it.
const SILENT_RECORDS: u64 = 4 * SPARE_RECORDS as u64;
/// A long wait is not worth asking the broker at the full pace.
const SLOWEST_PACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Event {
    time: i64,
    /// When its message was, and no later than now.
    sent: i64,
    lane: (u64, i64),
    offset: Option<i64>,
}

/// How far the reference has come.
struct Marks {
    /// The least time of all partitions, and of those that have not gone quiet.
    all: i64,
    busy: i64,
    /// The time of day at which the others had nothing more.
    quiet_at: i64,
    runs_ahead: bool,
}

impl Event {
    /// `None` for one that needs no record.
    pub fn all_of(batch: &Batch, times: impl Iterator<Item = Option<i64>>) -> Vec<Option<Self>> {
        let [partitions, offsets] = [Detail::Partition, Detail::Offset].map(|detail| batch.details.numbers(detail));
        let topics = batch.details.bytes(Detail::Topic);
        let now = now_micros();
        let event = |(row, (time, sent)): (usize, (Option<i64>, i64))| {
            let lane = (FixedState::default().hash_one(topics(row)), partitions(row).unwrap_or(0));
            Some(Self {
                time: time.filter(|_| batch.ops[row] != Op::Delete)?,
                sent: sent.min(now),
                lane,
                offset: offsets(row),
            })
        };
        times.zip(message_micros(batch)).enumerate().map(event).collect()
    }
}

impl Lane {
    /// Otherwise its partition is being read again.
    fn goes_on_with(&self, event: &Event) -> bool {
        event.offset.is_none() || event.offset > self.offset
    }
}

impl Window {
    /// Calls `probe` for one stretch of the events after another, as soon as the image has all that those can meet.
    /// Unless it `is_final`, the same events will pass again, and no record goes on their account.
    pub(in crate::lookup) fn pass(
        &self,
        image: &RwLock<SortedImage>,
        events: &[Option<Event>],
        read_at: Option<Instant>,
        is_final: bool,
        stop: &Stop,
        probe: &mut dyn FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let read_at = read_at.filter(|_| self.rules.catches_up);
        let mut start = 0;
        while let Some((first, event)) = (start..events.len()).find_map(|at| Some((at, events[at]?))) {
            let mut state = self.lock();
            self.prepare_for(&mut state, &event, is_final);
            state.forget(image)?;
            state = self.wait_for(state, &event, read_at, stop)?;
            let marks = self.marks(&state, read_at);
            let now = now_micros();
            let mut end = first + 1;
            while let Some(next) = events.get(end) {
                match next {
                    Some(next) if !self.may_pass(next, &marks) || self.lacks_records(&state, next) => break,
                    Some(next) if is_final => self.observe(&mut state, next, now),
                    _ => {}
                }
                end += 1;
            }
            if is_final && self.rules.is_history {
                let times = events[start..end].iter().flatten().map(|event| Self::credible_time(event, &marks));
                state.joined_until =
                    state.joined_until.max(times.max().map(|time| time.saturating_add(self.rules.reach[1])));
            }
            probe(std::mem::replace(&mut start, end)..end)?;
            self.report_late(&mut state);
            self.changed.notify_all();
        }
        if start < events.len() || events.is_empty() { probe(start..events.len()) } else { Ok(()) }
    }

    fn is_late(&self, state: &State, event: &Event) -> bool {
        let lane = state.lanes.get(&event.lane).filter(|lane| event.offset.is_some() && lane.goes_on_with(event));
        self.rules.is_history && lane.is_some_and(|lane| lane.clock.is_late(event.time, self.rules.lateness))
    }

    /// A late event makes do with what there is.
    fn lacks_records(&self, state: &State, event: &Event) -> bool {
        state.floor > Some(event.time.saturating_add(self.rules.reach[0])) && !self.is_late(state, event)
    }

    fn observe(&self, state: &mut State, event: &Event, now: i64) {
        state.late += u64::from(self.is_late(state, event));
        let heard_at = state.records;
        let lane = state.lanes.entry(event.lane).or_default();
        let mut clock = if lane.goes_on_with(event) { lane.clock } else { Default::default() };
        clock.observe(event.time, event.sent, now);
        *lane = Lane { clock, offset: event.offset, heard_at };
        state.current = Some(self.rules.reach.map(|reach| event.time.saturating_add(reach)));
    }

    /// Says which records are needed from here on, and has the topic read anew if that is the way to them.
    fn prepare_for(&self, state: &mut State, event: &Event, is_final: bool) {
        let lacks_records = self.lacks_records(state, event);
        if let Some(lane) = state.lanes.get(&event.lane).filter(|lane| lacks_records && lane.goes_on_with(event)) {
            let ahead = state.lanes.values().map(|lane| lane.clock.reached).fold(lane.clock.reached, i64::max);
            state.margin = state.margin.max(ahead.saturating_sub(event.time).saturating_mul(2));
        }
        let is_first = state.needed_from.is_none();
        let is_late = self.is_late(state, event);
        if is_final {
            self.observe(state, event, now_micros());
        }
        let heard = state.lanes.values().filter(|lane| lane.heard_at + SILENT_RECORDS >= state.records);
        let earliest =
            heard.map(|lane| lane.clock.reached).chain((!is_late).then_some(event.time)).min().unwrap_or(event.time);
        let needed_from = earliest.saturating_add(self.rules.reach[0]).saturating_sub(state.margin);
        if is_final || is_first || lacks_records {
            state.needed_from = Some(needed_from);
        }
        let is_far_behind = state.began.is_some() && state.partitions.iter().all(|own| own.clock.reached < needed_from);
        if lacks_records || (is_first && is_far_behind && self.rules.is_by_message_time) {
            tracing::debug!("reading a reference's history anew");
            state.floor = Some(needed_from);
            state.reading.raise();
        }
        self.changed.notify_all();
    }

    fn is_quiet(&self, state: &State, number: usize, partition: &Partition, quiet_at: i64) -> bool {
        let waits = self.rules.is_history && self.rules.patience != Patience::None;
        !Self::is_behind(state, number)
            && (!waits || partition.last_arrival.saturating_add(self.rules.lateness) <= quiet_at)
    }

    /// Whether a partition had more, when last asked, than has been read.
    fn is_behind(state: &State, number: usize) -> bool {
        let end = state.ends.as_ref().map(|(ends, ..)| ends.get(number).copied().unwrap_or(0));
        end.is_none_or(|end| state.partitions.get(number).map_or(0, |own| own.next_offset) < end)
    }

    fn marks(&self, state: &State, read_at: Option<Instant>) -> Marks {
        let ends = state.ends.as_ref().filter(|(_, asked, _)| Some(*asked) >= read_at);
        let quiet_at = ends.map_or(i64::MIN, |(.., time_of_day)| *time_of_day);
        let is_whole = !state.reading.is_raised()
            && state.ends.as_ref().is_none_or(|(ends, ..)| ends.len() <= state.partitions.len());
        let least = |counts: &dyn Fn(usize, &Partition) -> bool| {
            let counted = state.partitions.iter().enumerate().filter(|(number, own)| counts(*number, own));
            if is_whole { counted.map(|(_, own)| own.clock.reached).min().unwrap_or(i64::MAX) } else { i64::MIN }
        };
        Marks {
            all: if state.partitions.is_empty() { i64::MIN } else { least(&|_, _| true) },
            busy: least(&|number, own| ends.is_none() || !self.is_quiet(state, number, own, quiet_at)),
            quiet_at,
            runs_ahead: state.partitions.iter().any(|own| own.clock.runs_ahead),
        }
    }

    /// An event from the future does not hold up all those behind it until then.
    fn credible_time(event: &Event, marks: &Marks) -> i64 {
        if marks.runs_ahead { event.time } else { event.time.min(event.sent.saturating_add(SKEW)) }
    }

    /// The time that the reference has to pass.
    fn horizon(&self, event: &Event, marks: &Marks) -> i64 {
        Self::credible_time(event, marks).saturating_add(self.rules.reach[1]).saturating_add(self.rules.lateness)
    }

    /// The time of day until which records for it may still be on their way.
    fn deadline(&self, event: &Event) -> i64 {
        match self.rules.is_history && self.rules.patience != Patience::None {
            true => event.time.min(event.sent).saturating_add(self.rules.reach[1]).saturating_add(self.rules.lateness),
            false => i64::MIN + 1,
        }
    }

    #[inline]
    fn may_pass(&self, event: &Event, marks: &Marks) -> bool {
        let horizon = self.horizon(event, marks);
        horizon < marks.all
            || ((horizon < marks.busy || marks.busy == i64::MAX) && self.deadline(event) <= marks.quiet_at)
    }

    fn wait_for<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        event: &Event,
        read_at: Option<Instant>,
        stop: &Stop,
    ) -> Result<MutexGuard<'a, State>> {
        let patience = Duration::from_micros(if self.rules.is_history { self.rules.lateness as u64 } else { 0 });
        let pace = (patience / 20).clamp(PACE, SLOWEST_PACE);
        loop {
            let marks = self.marks(&state, read_at);
            if self.may_pass(event, &marks) {
                return Ok(state);
            }
            stop.check()?;
            let horizon = self.horizon(event, &marks);
            let mut short =
                (0..state.partitions.len()).filter(|&number| state.partitions[number].clock.reached <= horizon);
            let is_starving = state.reading.is_raised()
                || (state.ends.is_some() && short.any(|number| Self::is_behind(&state, number)));
            if !is_starving
                && state
                    .ends
                    .as_ref()
                    .is_none_or(|(_, asked, _)| asked.elapsed() >= if Some(*asked) < read_at { PACE } else { pace })
            {
                drop(state);
                let (asked, time_of_day) = (Instant::now(), now_micros());
                let ends = (self.gauge.lock().unwrap_or_else(PoisonError::into_inner))().map_err(passing)?;
                state = self.lock();
                state.ends =
                    Some((ends.topics.into_values().flat_map(|topic| topic.offsets).collect(), asked, time_of_day));
                continue;
            }
            state.starving += usize::from(is_starving);
            self.changed.notify_all();
            state = self.wait(state, PACE);
            state.starving -= usize::from(is_starving);
        }
    }
}

//! Sends what has been gathered, in the order that a group needs.

use std::ops::Range;
use std::time::{Duration, Instant};

use tenon_core::{Event, Result};

use super::{Changes, Lane};
use crate::gathered::Finished;
use crate::{Blame, Point, group};

/// A database logs a commit just before others can see it.
pub(super) const UNTIL_VISIBLE: Duration = Duration::from_millis(20);
/// A group that has no changes gets a checkpoint once a round, so all such groups together cost the same however many
/// they are.
const ROUND_FOR_EACH_TABLE: Duration = Duration::from_millis(25);

impl<P: Point> Changes<'_, P> {
    pub(super) fn send(&self, at: usize, mut event: Event) -> Result<()> {
        if let Event::Changes(batch) = &mut event {
            // The open transaction is in no point yet, so its time has to tell.
            let backlog = self.backlog.filter(|backlog| {
                backlog.end.covers(&self.seen) && !self.seen.covers(&backlog.end) && self.micros < backlog.micros
            });
            let visible_by = || backlog.map_or_else(|| Instant::now() + UNTIL_VISIBLE, |backlog| backlog.measured);
            batch.details.visible_by.get_or_insert_with(visible_by);
        }
        (self.emit)(self.tables[at].number, event)
    }

    /// For an event of the open transaction.
    pub(super) fn send_open(&mut self, at: usize, event: Event) -> Result<()> {
        let Lane { group, waiting, .. } = &mut self.lanes[at];
        if group.start == at && group.len() > 1 { waiting.push(event) } else { self.send(at, event) }
    }

    /// Sends all of a group's rows in the middle of a transaction, with checkpoints where that began.
    pub(super) fn spill(&mut self, at: usize) -> Result<()> {
        self.touch(at);
        let group = self.lanes[at].group.clone();
        let rests = self.send_whole(group.clone())?;
        self.lanes[group.start].spilled = true;
        self.irrevocable += 1;
        for (at, mut rest) in group.zip(rests) {
            if let Some(Event::Changes(batch)) = rest.first_mut() {
                batch.details.recopy = self.lanes[at].recopy.take();
            }
            rest.into_iter().try_for_each(|event| self.send_open(at, event))?;
        }
        Ok(())
    }

    /// Sends the rows of ended transactions and their checkpoints, and returns each table's other events.
    fn send_whole(&mut self, group: Range<usize>) -> Result<Vec<Vec<Event>>> {
        // If this fails, rows are gone and no checkpoint may follow.
        let was_spilled = std::mem::replace(&mut self.lanes[group.start].spilled, true);
        let mut rests = Vec::new();
        for at in group.clone().rev() {
            let tracked = &mut self.tables[at];
            let Finished { events: [whole, rest], unfilled } =
                self.lanes[at].gathered.finish(tracked, self.present).blame(&tracked.table)?;
            if !unfilled.is_empty() {
                tracked.owe_values(unfilled);
                self.has_outdated |= tracked.is_outdated();
            }
            rests.insert(0, rest);
            if !was_spilled {
                std::mem::take(&mut self.lanes[at].waiting).release(|event| self.send(at, event))?;
            }
            whole.into_iter().try_for_each(|event| self.send(at, event))?;
            if !was_spilled && !self.tables[at].table.is_followed() {
                self.follow_cascades(at)?;
            }
        }
        if !was_spilled {
            self.send_checkpoints(group.clone())?;
        }
        self.lanes[group.start].spilled = was_spilled;
        Ok(rests)
    }

    fn send_checkpoints(&mut self, group: Range<usize>) -> Result<()> {
        for tracked in &mut self.tables[group.clone()] {
            if self.landmark.is_some() && self.seen.covers(&tracked.held) {
                tracked.landmark.clone_from(&self.landmark);
            }
            tracked.is_ahead &= tracked.held.covers(&self.seen);
            tracked.held = tracked.held.union(&self.seen);
        }
        let first = group.start + usize::from(!group::is_in_step(&self.tables[group.clone()]));
        // A mirror stays behind what has outdated it, so that a later run comes upon that in the log too.
        (first..group.end)
            .rev()
            .filter(|&at| !self.tables[at].is_outdated())
            .try_for_each(|at| self.send(at, self.tables[at].checkpoint()?))
    }

    /// Only between transactions.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let now = Instant::now();
        if std::mem::take(&mut self.advanced) {
            let gap = ROUND_FOR_EACH_TABLE * self.tables.len() as u32;
            self.round.get_or_insert(self.last_round.map_or(now, |last| last + gap));
        }
        if self.round.take_if(|round| *round <= now).is_some() {
            self.last_round = Some(now);
            self.finish()?;
        } else {
            for leader in self.touched.clone() {
                self.send_whole(self.lanes[leader].group.clone())?;
            }
        }
        for leader in self.touched.drain(..) {
            self.lanes[leader].is_touched = false;
        }
        Ok(())
    }

    /// Drops the rows of an open transaction, so nothing may be read after it unless there is none.
    pub fn finish(&mut self) -> Result<()> {
        for at in 0..self.tables.len() {
            let Lane { group, spilled, .. } = &self.lanes[at];
            if group.start == at && !spilled {
                self.send_whole(group.clone())?;
            }
        }
        Ok(())
    }
}

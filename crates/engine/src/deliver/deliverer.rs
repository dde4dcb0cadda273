//! Writes one table to its target and its mirrors.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tenon_core::{Acknowledge, BadRecord, Change, Context, Count, Effort, Event, Recopy, Result, Stop, lock};

use super::outlet::{Outlet, TableOutlets};
use super::pace::Pace;
use crate::message::{Delivery, Note, Parcel};
use crate::rejects::Rejects;
use crate::status::Trouble;

const NOTICEABLE: Duration = Duration::from_millis(1);

/// What all tables of an attempt share.
pub struct Commons<'a> {
    pub rejects: &'a Rejects,
    pub acknowledge: Mutex<Option<Acknowledge>>,
    pub stop: &'a Stop,
}

/// Its methods take the number of a mirror, or `None` for the table's own target.
pub struct Deliverer<'a> {
    outlets: TableOutlets<'a>,
    commons: &'a Commons<'a>,
    pace: Pace,
    /// Where its error came from, once it has failed.
    pub trouble: Trouble,
}

impl<'a> Deliverer<'a> {
    pub fn new(outlets: TableOutlets<'a>, commons: &'a Commons<'a>, pace: Pace) -> Self {
        Self { outlets, commons, pace, trouble: Trouble::Target }
    }

    pub fn id(&self) -> &str {
        self.outlets.main.id
    }

    pub fn take(&mut self, parcel: Parcel) -> Result<()> {
        match parcel {
            Parcel::Delivery(delivery) => self.deliver(*delivery),
            Parcel::Note(_, Note::Failed(trouble, error)) => {
                self.commit_all()?;
                self.trouble = trouble;
                Err(error)
            }
            Parcel::Note(_, note) => self.outlets.main.note(note),
        }
    }

    /// `None` unless the target stands at a checkpoint, and a mirror's own target has committed that.
    fn commit_is_due_at(&mut self, mirror: Option<usize>) -> Option<Instant> {
        let is_leader_settled = self.outlets.main.is_settled();
        let outlet = self.outlets.get(mirror);
        let may_commit = mirror.is_none() || outlet.is_new || is_leader_settled;
        Some(outlet.last_commit + outlet.wait(self.pace).filter(|_| may_commit)?)
    }

    /// When it has something to do, if nothing comes until then.
    pub fn next_due(&mut self) -> Instant {
        let tick = Instant::now() + self.pace.tick;
        self.routes().filter_map(|mirror| self.commit_is_due_at(mirror)).fold(tick, Instant::min)
    }

    /// Does nothing unless a commit can be made.
    pub fn commit(&mut self, mirror: Option<usize>) -> Result<()> {
        self.write_incomplete(mirror)?;
        if self.commit_is_due_at(mirror).is_none() {
            return Ok(());
        }
        let Commons { rejects, acknowledge, stop } = self.commons;
        let outlet = self.outlets.get(mirror);
        let Outlet { number, plan, .. } = *outlet;
        outlet.repair(rejects, stop).within(&plan.name)?;
        rejects.flush()?;
        if let Some(progress) = outlet.commit(stop).within(&plan.name)?
            && let Some(acknowledge) = &mut *lock(acknowledge)
        {
            acknowledge(number, progress);
        }
        Ok(())
    }

    /// Commits what is whole, since nothing more will come.
    pub fn finish(&mut self) -> Result<()> {
        self.commit_all()?;
        for outlet in self.outlets.all() {
            outlet.warn_of_uncommitted();
        }
        Ok(())
    }

    /// For a table that is paused while the attempt goes on.
    pub fn abandon(&mut self) {
        for outlet in self.outlets.all() {
            outlet.writer.abandon();
            outlet.close();
        }
    }

    pub fn close(&mut self) {
        for outlet in self.outlets.all() {
            outlet.close();
        }
    }

    pub fn finish_maintenance(&mut self) -> Result<()> {
        self.outlets.all().try_for_each(|outlet| {
            outlet.maintain(Effort::AllThatIsDue).within(&outlet.plan.name).map_err(|error| error.of_table(outlet.id))
        })
    }

    fn routes(&self) -> impl Iterator<Item = Option<usize>> + use<> {
        [None].into_iter().chain((0..self.outlets.mirrors.len()).map(Some))
    }

    pub fn commit_what_is_due(&mut self) -> Result<()> {
        for mirror in self.routes() {
            let started = Instant::now();
            self.outlets.get(mirror).log_commits();
            if self.commit_is_due_at(mirror).is_some_and(|due| due <= started) {
                self.commit(mirror)?;
            }
            let outlet = self.outlets.get(mirror);
            if !outlet.has_changes {
                outlet.maintain(Effort::Brief).within(&outlet.plan.name)?;
            }
            // That time is not the others' interval, or slow commits would take turns with nothing read between them.
            let now = Instant::now();
            if now - started >= NOTICEABLE {
                for outlet in self.outlets.all() {
                    outlet.last_commit = now.min(outlet.last_commit + (now - started));
                }
            }
        }
        Ok(())
    }

    fn commit_all(&mut self) -> Result<()> {
        self.routes().try_for_each(|mirror| self.commit(mirror))
    }

    fn deliver(&mut self, Delivery { route, event, counts, messages, rejected }: Delivery) -> Result<()> {
        let mirror = route.mirror;
        rejected.into_iter().try_for_each(|record| self.reject(mirror, record))?;
        let stop = self.commons.stop;
        let can_wait = matches!(event, Event::Changes(_) | Event::Checkpoint(_) | Event::Counted { .. });
        if !can_wait || self.outlets.get(mirror).incomplete.is_full() {
            self.write_incomplete(mirror)?;
        }
        let outlet = self.outlets.get(mirror);
        // A source whose columns change says first which it has.
        if !matches!(event, Event::Reshape(_) | Event::Replace | Event::Counted { .. }) {
            outlet.edit(stop).within(&outlet.plan.name)?;
        }
        let is_recopied = matches!(&event, Event::Changes(batch) if batch.details.recopy == Some(Recopy::Rows));
        let reads_landed = (is_recopied || matches!(event, Event::Replace)) && outlet.keeper.needs_landed();
        // What came before is not lost if the target cannot take the change.
        if reads_landed || matches!(event, Event::Reshape(_) | Event::Replace | Event::Complete) {
            self.commit(mirror)?;
        }
        if reads_landed {
            let outlet = self.outlets.get(mirror);
            outlet.read_landed(stop).within(&outlet.plan.name)?;
        }
        // The table's own checkpoint comes after the mirror's, and its commit must not keep that one waiting.
        if mirror.is_some() && !matches!(event, Event::Counted { .. }) {
            let leader = &mut self.outlets.main;
            leader.checkpoint = None;
            leader.has_changes |= !matches!(event, Event::Checkpoint(_));
        }
        let outlet = self.outlets.get(mirror);
        let outcome = match event {
            Event::Changes(batch) if is_recopied => {
                let rejected = outlet.write_recopied(batch, counts, stop).within(&outlet.plan.name)?;
                let refused = outlet.writer.take_refused();
                rejected.into_iter().try_for_each(|record| self.reject(mirror, record))?;
                return self.reject_written(mirror, refused);
            }
            Event::Changes(batch) => outlet.write_batch(&batch, &counts, &messages),
            Event::Truncate => {
                outlet.plan.counter.add(Count::Truncations, 1);
                outlet.write(Change::Truncate)
            }
            Event::Reshape(change) => {
                let change = outlet.keeper.reshape(change);
                outlet.write(Change::Reshape(&change))
            }
            Event::Replace => outlet.write(Change::Replace),
            Event::Checkpoint(progress) => {
                outlet.reach(progress);
                Ok(())
            }
            Event::Counted { reason, count } => {
                outlet.plan.counter.add(reason, count);
                Ok(())
            }
            Event::Rejected(record) => return self.reject(mirror, record),
            Event::Complete => outlet.complete(),
        };
        outcome.within(&outlet.plan.name)?;
        let refused = outlet.writer.take_refused();
        self.reject_written(mirror, refused)
    }

    fn write_incomplete(&mut self, mirror: Option<usize>) -> Result<()> {
        let outlet = self.outlets.get(mirror);
        let orphans = outlet.write_incomplete().within(&outlet.plan.name)?;
        self.reject_written(mirror, orphans)
    }

    /// For rows that the target has turned out unable to take.
    fn reject_written(&mut self, mirror: Option<usize>, records: Vec<BadRecord>) -> Result<()> {
        for record in records {
            // The checkpoint may lie past the record.
            if self.commons.rejects.stops_the_table() {
                self.outlets.get(mirror).checkpoint = None;
            }
            self.outlets.get(mirror).uncount();
            self.reject(mirror, record)?;
        }
        Ok(())
    }

    fn reject(&mut self, mirror: Option<usize>, record: BadRecord) -> Result<()> {
        if self.commons.rejects.stops_the_table() {
            self.commit_all()?;
        }
        self.outlets
            .get(mirror)
            .set_aside(record, self.commons.rejects)
            .inspect_err(|_| self.trouble = Trouble::BadRecord)
    }
}

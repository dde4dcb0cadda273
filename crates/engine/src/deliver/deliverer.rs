use std::time::{Duration, Instant};

use tenon_core::{Acknowledge, BadRecord, Change, Context, Count, Effort, Event, Recopy, Result, Stop};

use super::outlet::{Outlet, TableOutlets};
use crate::message::{Delivery, Parcel, Route};
use crate::queue::{End, Received};
use crate::rejects::Rejects;

const NOTICEABLE: Duration = Duration::from_millis(1);

pub struct Deliverer<'a> {
    pub tables: Vec<TableOutlets<'a>>,
    /// To every target, with each table's before its mirrors.
    pub routes: &'a [Route],
    pub rejects: &'a mut Rejects,
    pub acknowledge: Option<Acknowledge>,
    pub interval: Duration,
    pub stop: &'a Stop,
}

impl<'a> Deliverer<'a> {
    /// Runs until the queue closes, and then commits what is whole.
    pub fn run(&mut self, queue: &End<Parcel>) -> Result<()> {
        loop {
            match queue.receive(Stop::POLL) {
                Received::Item(parcel) => self.take(parcel)?,
                Received::Nothing => {}
                Received::Closed => break,
            }
            self.commit_what_is_due(!queue.is_empty())?;
        }
        self.commit_all()?;
        for outlet in self.outlets() {
            outlet.warn_of_uncommitted();
        }
        Ok(())
    }

    pub fn take(&mut self, parcel: Parcel) -> Result<()> {
        match parcel {
            Parcel::Delivery(delivery) => self.deliver(*delivery),
            Parcel::Note(table, note) => self.tables[table].main.note(note),
        }
    }

    /// Does nothing unless the target stands at a checkpoint, and a mirror's own target has committed that.
    pub fn commit(&mut self, route: Route) -> Result<()> {
        self.write_incomplete(route)?;
        let Self { tables, rejects, acknowledge, interval, stop, .. } = self;
        let is_leader_settled = tables[route.table].main.is_settled();
        let outlet = tables[route.table].get(route.mirror);
        if outlet.wait(*interval).is_none() || (route.mirror.is_some() && !outlet.is_new && !is_leader_settled) {
            return Ok(());
        }
        let Outlet { number, plan, .. } = *outlet;
        outlet.repair(rejects, stop).within(&plan.name)?;
        rejects.flush()?;
        if let (Some(progress), Some(acknowledge)) = (outlet.commit(stop).within(&plan.name)?, acknowledge) {
            acknowledge(number, progress);
        }
        Ok(())
    }

    pub fn close(&mut self) {
        for outlet in self.outlets() {
            outlet.close();
        }
    }

    pub fn finish_maintenance(&mut self) -> Result<()> {
        self.outlets().try_for_each(|outlet| outlet.maintain(Effort::AllThatIsDue).within(&outlet.plan.name))
    }

    fn outlet(&mut self, route: Route) -> &mut Outlet<'a> {
        self.tables[route.table].get(route.mirror)
    }

    fn outlets(&mut self) -> impl Iterator<Item = &mut Outlet<'a>> {
        self.tables.iter_mut().flat_map(|table| [&mut table.main].into_iter().chain(&mut table.mirrors))
    }

    pub fn commit_what_is_due(&mut self, is_behind: bool) -> Result<()> {
        let round: Duration = self.outlets().map(|outlet| outlet.commit_time).sum();
        for &route in self.routes {
            let started = Instant::now();
            let mut interval = self.interval;
            let outlet = self.outlet(route);
            outlet.log_commits();
            // Many targets with slow commits would leave a backlog little of the time.
            if is_behind {
                interval = interval.max(round - outlet.commit_time);
            }
            if outlet.wait(interval).is_some_and(|wait| outlet.last_commit.elapsed() >= wait) {
                self.commit(route)?;
            }
            let outlet = self.outlet(route);
            if !outlet.has_changes {
                outlet.maintain(Effort::Brief).within(&outlet.plan.name)?;
            }
            // That time is not the others' interval, or slow commits would take turns with nothing read between them.
            let now = Instant::now();
            if now - started >= NOTICEABLE {
                for outlet in self.outlets() {
                    outlet.last_commit = now.min(outlet.last_commit + (now - started));
                }
            }
        }
        Ok(())
    }

    fn commit_all(&mut self) -> Result<()> {
        self.routes.iter().try_for_each(|&route| self.commit(route))
    }

    fn deliver(&mut self, Delivery { route, event, counts, messages, rejected }: Delivery) -> Result<()> {
        rejected.into_iter().try_for_each(|record| self.reject(route, record))?;
        let stop = self.stop;
        let can_wait = matches!(event, Event::Changes(_) | Event::Checkpoint(_) | Event::Counted { .. });
        if !can_wait || self.outlet(route).incomplete.is_full() {
            self.write_incomplete(route)?;
        }
        let outlet = self.outlet(route);
        // A source whose columns change says first which it has.
        if !matches!(event, Event::Reshape(_) | Event::Replace | Event::Counted { .. }) {
            outlet.edit(stop).within(&outlet.plan.name)?;
        }
        let is_recopied = matches!(&event, Event::Changes(batch) if batch.details.recopy == Some(Recopy::Rows));
        let reads_landed = (is_recopied || matches!(event, Event::Replace)) && outlet.keeper.needs_landed();
        // What came before is not lost if the target cannot take the change.
        if reads_landed || matches!(event, Event::Reshape(_) | Event::Replace | Event::Complete) {
            self.commit(route)?;
        }
        if reads_landed {
            let outlet = self.outlet(route);
            outlet.read_landed(stop).within(&outlet.plan.name)?;
        }
        // The table's own checkpoint comes after the mirror's, and its commit must not keep that one waiting.
        if route.mirror.is_some() && !matches!(event, Event::Counted { .. }) {
            let leader = &mut self.tables[route.table].main;
            leader.checkpoint = None;
            leader.has_changes |= !matches!(event, Event::Checkpoint(_));
        }
        let outlet = self.outlet(route);
        let outcome = match event {
            Event::Changes(batch) if is_recopied => {
                let rejected = outlet.write_recopied(batch, counts, stop).within(&outlet.plan.name)?;
                let refused = outlet.writer.take_refused();
                rejected.into_iter().try_for_each(|record| self.reject(route, record))?;
                return self.reject_written(route, refused);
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
            Event::Rejected(record) => return self.reject(route, record),
            Event::Complete => outlet.complete(),
        };
        outcome.within(&outlet.plan.name)?;
        let refused = outlet.writer.take_refused();
        self.reject_written(route, refused)
    }

    fn write_incomplete(&mut self, route: Route) -> Result<()> {
        let outlet = self.outlet(route);
        let orphans = outlet.write_incomplete().within(&outlet.plan.name)?;
        self.reject_written(route, orphans)
    }

    /// For rows that the target has turned out unable to take.
    fn reject_written(&mut self, route: Route, records: Vec<BadRecord>) -> Result<()> {
        for record in records {
            // The checkpoint may lie past the record.
            if self.rejects.stops_the_run() {
                self.outlet(route).checkpoint = None;
            }
            self.outlet(route).uncount();
            self.reject(route, record)?;
        }
        Ok(())
    }

    fn reject(&mut self, route: Route, record: BadRecord) -> Result<()> {
        if self.rejects.stops_the_run() {
            self.commit_all()?;
        }
        self.tables[route.table].get(route.mirror).set_aside(record, self.rejects)
    }
}

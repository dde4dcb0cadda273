//! Writes to the sinks, and decides when each commits: only where its source has marked a checkpoint.
//!
//! A mirror is committed just after its target, at the same checkpoint. If a crash comes between, the log brings it up
//! again, whereas one that was ahead could not be taken back. Only its first copy is committed before the target's.

use std::time::{Duration, Instant};

use tenon_core::{Acknowledge, BadRecord, Context, Count, Event, Message, Result, Stop};

use crate::outlet::Outlet;
use crate::queue::{End, Received};
use crate::rejects::Rejects;
use crate::repair::Note;
use crate::summary::Counts;

const NOTICEABLE: Duration = Duration::from_millis(1);

/// What goes down the queues.
pub enum Parcel {
    Delivery(Box<Delivery>),
    /// With its table's number.
    Note(usize, Note),
}

pub struct Delivery {
    pub table: usize,
    pub event: Event,
    pub counts: Counts,
    /// What goes into the sink's transaction beside the changes.
    pub messages: Vec<Message>,
}

impl Delivery {
    pub fn new(table: usize, event: Event) -> Self {
        Self { table, event, counts: Counts::default(), messages: Vec::new() }
    }

    pub fn memory_size(&self) -> usize {
        self.event.memory_size()
            + self.messages.iter().map(|message| size_of::<Message>() + message.value.len()).sum::<usize>()
    }
}

pub struct Deliverer<'a> {
    pub outlets: Vec<Outlet<'a>>,
    pub rejects: &'a mut Rejects,
    pub acknowledge: Option<Acknowledge>,
    pub interval: Duration,
    pub stop: &'a Stop,
}

impl Deliverer<'_> {
    /// Runs until the queue closes, and then commits what is whole.
    pub fn run(&mut self, queue: &End<Parcel>) -> Result<()> {
        loop {
            match queue.receive(Stop::POLL) {
                Received::Item(Parcel::Delivery(delivery)) => self.handle(*delivery)?,
                Received::Item(Parcel::Note(table, note)) => {
                    self.outlets[table].repairer.as_mut().map_or(Ok(()), |repairer| repairer.take(note))?
                }
                Received::Nothing => {}
                Received::Closed => {
                    return self.commit_all().map(|()| self.outlets.iter().for_each(Outlet::warn_of_uncommitted));
                }
            }
            let round: Duration = self.outlets.iter().map(|outlet| outlet.commit_time).sum();
            let is_behind = !queue.is_empty();
            for table in 0..self.outlets.len() {
                let (outlet, started) = (&mut self.outlets[table], Instant::now());
                outlet.log_commits();
                // Many targets with slow commits would leave a backlog little of the time.
                let interval = if is_behind { self.interval.max(round - outlet.commit_time) } else { self.interval };
                if outlet.wait(interval).is_some_and(|wait| outlet.last_commit.elapsed() >= wait) {
                    self.commit(table)?;
                }
                let outlet = &mut self.outlets[table];
                if !outlet.has_changes {
                    outlet.sink.maintain(false).within(outlet.name)?;
                }
                // That time is not the others' interval, or slow commits would take turns with nothing read between them.
                let (now, spent) = (Instant::now(), started.elapsed());
                if spent >= NOTICEABLE {
                    self.outlets.iter_mut().for_each(|outlet| outlet.last_commit = now.min(outlet.last_commit + spent));
                }
            }
        }
    }

    fn handle(&mut self, Delivery { table, event, counts, messages }: Delivery) -> Result<()> {
        // What came before is not lost if the target cannot take the change.
        if matches!(event, Event::Reshape(_) | Event::Replace | Event::Complete) {
            self.commit(table)?;
        }
        // The leader's own checkpoint comes after the mirror's, and its commit must not keep that one waiting.
        if let Some(leader) = self.outlets[table].leader.filter(|_| !matches!(event, Event::Counted { .. })) {
            self.outlets[leader].checkpoint = None;
            self.outlets[leader].has_changes |= !matches!(event, Event::Checkpoint(_));
        }
        let outlet = &mut self.outlets[table];
        let outcome = match event {
            Event::Changes(batch) => {
                outlet.record_batch(&counts);
                outlet.repairer.iter_mut().for_each(|repairer| repairer.is_blank = false);
                let sink = outlet.change();
                let sent = messages.iter().try_for_each(|message| sink.send(message));
                sent.and_then(|()| if batch.is_empty() { Ok(()) } else { sink.write(&batch) })
            }
            Event::Truncate => {
                outlet.count(Count::Truncations, 1);
                outlet.change().truncate()
            }
            Event::Reshape(change) => outlet.change().reshape(&change),
            Event::Replace => outlet.change().replace(),
            Event::Checkpoint(progress) => {
                outlet.reach(progress);
                Ok(())
            }
            Event::Counted { reason, count } => {
                outlet.count(reason, count);
                Ok(())
            }
            Event::Rejected(record) => return self.reject(table, record),
            Event::Complete => outlet.complete(),
        };
        outcome.within(outlet.name)
    }

    fn reject(&mut self, table: usize, record: BadRecord) -> Result<()> {
        if self.rejects.stops_the_run() {
            self.commit_all()?;
        }
        let outlet = &mut self.outlets[table];
        match &self.rejects.topic_in_transaction {
            Some(topic) => outlet.change().send(&record.to_message(topic))?,
            None => self.rejects.set_aside(record)?,
        }
        outlet.count(Count::BadRecords, 1);
        Ok(())
    }

    fn commit_all(&mut self) -> Result<()> {
        (0..self.outlets.len()).try_for_each(|table| self.commit(table))
    }

    fn commit(&mut self, table: usize) -> Result<()> {
        let outlet = &self.outlets[table];
        let would_lead = !outlet.is_new && outlet.leader.is_some_and(|leader| !self.outlets[leader].is_settled());
        if outlet.wait(self.interval).is_none() || would_lead {
            return Ok(());
        }
        self.rejects.flush()?;
        let outlet = &mut self.outlets[table];
        match outlet.commit(self.stop) {
            Ok(Some(progress)) => self.acknowledge.iter_mut().for_each(|acknowledge| acknowledge(table, progress)),
            Ok(None) => {}
            Err(error) => return Err(error.within(outlet.name)),
        }
        Ok(())
    }
}

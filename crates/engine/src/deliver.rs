//! Writes to the sinks, and decides when each commits: only where its source has marked a checkpoint.

use std::time::{Duration, Instant};

use tenon_core::{Acknowledge, BadRecord, Context, Event, Message, Progress, Result, Sink, Stop};

use crate::queue::{End, Received};
use crate::rejects::Rejects;
use crate::summary::{Counts, TargetSummary};

/// A target that has no new rows stores its progress once in this many commit intervals.
const QUIET_INTERVALS: u32 = 6;

const NOTICEABLE: Duration = Duration::from_millis(1);
const LOG_INTERVAL: Duration = Duration::from_secs(1);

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

pub struct Outlet<'a> {
    sink: &'a mut dyn Sink,
    summary: &'a mut TargetSummary,
    /// Set while everything written lies before a checkpoint that has not been committed.
    checkpoint: Option<Progress>,
    has_changes: bool,
    /// Whether the target has no position yet. Its first is stored at once, since "latest" moves on.
    is_new: bool,
    uncommitted: Counts,
    /// Changes committed since the last line of the log, and when that was.
    unlogged: (u64, Option<Instant>),
    last_commit: Instant,
    commit_time: Duration,
}

impl<'a> Outlet<'a> {
    pub fn new(sink: &'a mut dyn Sink, summary: &'a mut TargetSummary, is_new: bool) -> Self {
        Self {
            sink,
            summary,
            checkpoint: None,
            has_changes: false,
            is_new,
            unlogged: (0, None),
            uncommitted: Counts::default(),
            last_commit: Instant::now(),
            commit_time: Duration::ZERO,
        }
    }

    fn count(&mut self, reason: &'static str, count: u64) {
        *self.summary.others.entry(reason).or_default() += count;
    }

    fn record_commit(&mut self) {
        let counts = std::mem::take(&mut self.uncommitted);
        self.unlogged.0 += counts.written();
        self.summary.counts.add(&counts);
        self.log_commits();
    }

    fn warn_of_uncommitted(&self) {
        if self.uncommitted.read > 0 {
            tracing::warn!(
                "{}: stopped part way, so its last {} changes were not delivered and will be read again",
                self.summary.name,
                self.uncommitted.read
            );
        }
    }

    fn log_commits(&mut self) {
        if self.unlogged.0 > 0 && self.unlogged.1.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            tracing::info!("{}: committed {} changes in {:.1?}", self.summary.name, self.unlogged.0, self.commit_time);
            self.unlogged = (0, Some(Instant::now()));
        }
    }
}

pub struct Deliverer<'a> {
    pub outlets: Vec<Outlet<'a>>,
    pub rejects: &'a mut Rejects,
    pub acknowledge: Option<Acknowledge>,
    pub interval: Duration,
}

impl Deliverer<'_> {
    /// Runs until the queue closes, and then commits what is whole.
    pub fn run(&mut self, queue: &End<Delivery>) -> Result<()> {
        loop {
            match queue.receive(Stop::POLL) {
                Received::Item(delivery) => self.handle(delivery)?,
                Received::Nothing => {}
                Received::Closed => {
                    return self.commit_all().map(|()| self.outlets.iter().for_each(Outlet::warn_of_uncommitted));
                }
            }
            for table in 0..self.outlets.len() {
                let (outlet, started) = (&mut self.outlets[table], Instant::now());
                outlet.log_commits();
                let interval = match (outlet.has_changes, outlet.is_new) {
                    (true, _) => self.interval,
                    (false, true) => Duration::ZERO,
                    (false, false) => self.interval * QUIET_INTERVALS,
                };
                if outlet.checkpoint.is_some() && outlet.last_commit.elapsed() >= interval {
                    self.commit(table)?;
                }
                let outlet = &mut self.outlets[table];
                if !outlet.has_changes {
                    outlet.sink.maintain(false).within(&outlet.summary.name)?;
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
        let outlet = &mut self.outlets[table];
        match event {
            Event::Changes(batch) => {
                (outlet.checkpoint, outlet.has_changes) = (None, true);
                outlet.uncommitted.add(&counts);
                messages.iter().try_for_each(|message| outlet.sink.send(message)).within(&outlet.summary.name)?;
                if !batch.is_empty() {
                    outlet.sink.write(&batch).within(&outlet.summary.name)?;
                }
            }
            Event::Truncate => {
                (outlet.checkpoint, outlet.has_changes) = (None, true);
                outlet.count("truncations", 1);
                outlet.sink.truncate().within(&outlet.summary.name)?;
            }
            Event::Reshape(change) => {
                // What came before is not lost if the target cannot take the change.
                self.commit(table)?;
                let outlet = &mut self.outlets[table];
                outlet.has_changes = true;
                outlet.sink.reshape(&change).within(&outlet.summary.name)?;
            }
            Event::Replace => {
                self.commit(table)?;
                let outlet = &mut self.outlets[table];
                outlet.has_changes = true;
                outlet.sink.replace().within(&outlet.summary.name)?;
            }
            Event::Checkpoint(progress) => outlet.checkpoint = Some(progress),
            Event::Counted { reason, count } => outlet.count(reason, count),
            Event::Rejected(record) => self.reject(table, record)?,
            Event::Complete => {
                self.commit(table)?;
                let outlet = &mut self.outlets[table];
                if outlet.sink.complete().within(&outlet.summary.name)? {
                    outlet.record_commit();
                }
            }
        }
        Ok(())
    }

    fn reject(&mut self, table: usize, record: BadRecord) -> Result<()> {
        if self.rejects.stops_the_run() {
            self.commit_all()?;
        }
        let outlet = &mut self.outlets[table];
        match &self.rejects.topic_in_transaction {
            Some(topic) => {
                (outlet.checkpoint, outlet.has_changes) = (None, true);
                outlet.sink.send(&record.to_message(topic))?;
            }
            None => self.rejects.set_aside(record)?,
        }
        outlet.count("bad records sent to the dead letter", 1);
        Ok(())
    }

    fn commit_all(&mut self) -> Result<()> {
        (0..self.outlets.len()).try_for_each(|table| self.commit(table))
    }

    fn commit(&mut self, table: usize) -> Result<()> {
        let outlet = &mut self.outlets[table];
        let Some(progress) = outlet.checkpoint.take() else { return Ok(()) };
        self.rejects.flush()?;
        let started = Instant::now();
        if outlet.sink.commit(&progress).within(&outlet.summary.name)? {
            outlet.commit_time = started.elapsed();
            outlet.record_commit();
            (outlet.has_changes, outlet.is_new, outlet.last_commit) = (false, false, Instant::now());
            self.acknowledge.iter_mut().for_each(|acknowledge| acknowledge(table, &progress));
        }
        Ok(())
    }
}

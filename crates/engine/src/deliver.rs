//! Writes to the sinks, and decides when each commits: only where its source has marked a checkpoint.

use std::time::{Duration, Instant};

use tenon_core::{BadRecord, Context, DeadLetter, Event, Progress, Result, Sink, Stop};

use crate::queue::{End, Received};
use crate::summary::{Counts, TargetSummary};

/// A target that has no new rows stores its progress once in this many commit intervals.
const QUIET_INTERVALS: u32 = 6;

pub struct Delivery {
    pub table: usize,
    pub event: Event,
    pub counts: Counts,
}

pub struct Outlet<'a> {
    sink: &'a mut dyn Sink,
    summary: &'a mut TargetSummary,
    /// Set while everything written lies before a checkpoint that has not been committed.
    checkpoint: Option<Progress>,
    has_changes: bool,
    uncommitted: Counts,
    last_commit: Instant,
}

impl<'a> Outlet<'a> {
    pub fn new(sink: &'a mut dyn Sink, summary: &'a mut TargetSummary) -> Self {
        Self {
            sink,
            summary,
            checkpoint: None,
            has_changes: false,
            uncommitted: Counts::default(),
            last_commit: Instant::now(),
        }
    }

    fn count(&mut self, reason: &'static str, count: u64) {
        *self.summary.others.entry(reason).or_default() += count;
    }

    fn record_commit(&mut self) {
        let counts = std::mem::take(&mut self.uncommitted);
        if counts.read > 0 {
            tracing::info!("{}: committed {} changes", self.summary.name, counts.written());
        }
        self.summary.counts.add(&counts);
    }
}

pub struct Deliverer<'a> {
    pub outlets: Vec<Outlet<'a>>,
    pub dead_letter: &'a mut Option<Box<dyn DeadLetter>>,
    pub interval: Duration,
}

impl Deliverer<'_> {
    /// Runs until the queue closes, and then commits what is whole.
    pub fn run(&mut self, queue: &End<Delivery>) -> Result<()> {
        loop {
            match queue.receive(Stop::POLL) {
                Received::Item(delivery) => self.handle(delivery)?,
                Received::Nothing => {}
                Received::Closed => return (0..self.outlets.len()).try_for_each(|table| self.commit(table)),
            }
            for table in 0..self.outlets.len() {
                let outlet = &self.outlets[table];
                let interval = if outlet.has_changes { self.interval } else { self.interval * QUIET_INTERVALS };
                if outlet.checkpoint.is_some() && outlet.last_commit.elapsed() >= interval {
                    self.commit(table)?;
                }
            }
        }
    }

    fn handle(&mut self, Delivery { table, event, counts }: Delivery) -> Result<()> {
        let outlet = &mut self.outlets[table];
        match event {
            Event::Changes(batch) => {
                (outlet.checkpoint, outlet.has_changes) = (None, true);
                outlet.uncommitted.add(&counts);
                if !batch.is_empty() {
                    outlet.sink.write(&batch).within(&outlet.summary.name)?;
                }
            }
            Event::Truncate => {
                (outlet.checkpoint, outlet.has_changes) = (None, true);
                outlet.count("truncations", 1);
                outlet.sink.truncate().within(&outlet.summary.name)?;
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
        let Some(dead_letter) = self.dead_letter else {
            let help = record.error.help().unwrap_or("correct the record").to_owned();
            return Err(record.error.within(record.position).with_help(help + "; `deadLetter` sets bad records aside"));
        };
        self.outlets[table].count("bad records sent to the dead letter", 1);
        dead_letter.write(&record)
    }

    fn commit(&mut self, table: usize) -> Result<()> {
        let outlet = &mut self.outlets[table];
        let Some(progress) = outlet.checkpoint.take() else { return Ok(()) };
        self.dead_letter.as_mut().map_or(Ok(()), |dead_letter| dead_letter.flush())?;
        if outlet.sink.commit(&progress).within(&outlet.summary.name)? {
            outlet.record_commit();
        }
        (outlet.has_changes, outlet.last_commit) = (false, Instant::now());
        Ok(())
    }
}

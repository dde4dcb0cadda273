//! One target during an attempt: what it has been given, and what it has committed.

use std::time::{Duration, Instant};

use tenon_core::{Count, Progress, Result, Sink, Stop};

use crate::monitor::{Meter, TargetStatus};
use crate::repair::Repairer;
use crate::summary::Counts;

/// A target that has no new rows stores its progress once in this many commit intervals.
const QUIET_INTERVALS: u32 = 6;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub struct Outlet<'a> {
    pub sink: &'a mut dyn Sink,
    pub name: &'a str,
    meter: Meter<TargetStatus>,
    /// For a mirror, the table that follows it.
    pub leader: Option<usize>,
    pub repairer: Option<&'a mut Repairer>,
    /// Set while everything written lies before a checkpoint.
    pub checkpoint: Option<Progress>,
    is_committed: bool,
    pub has_changes: bool,
    /// Whether the target has no position yet. Its first is stored at once, since "latest" moves on.
    pub is_new: bool,
    uncommitted: Counts,
    /// Changes committed since the last line of the log, and when that was.
    unlogged: (u64, Option<Instant>),
    pub last_commit: Instant,
    pub commit_time: Duration,
}

impl<'a> Outlet<'a> {
    /// `held` is `None` for a target that has nothing yet.
    pub fn new(
        sink: &'a mut dyn Sink,
        name: &'a str,
        meter: Meter<TargetStatus>,
        held: Option<&Progress>,
        leader: Option<usize>,
        repairer: Option<&'a mut Repairer>,
    ) -> Self {
        Self {
            sink,
            name,
            meter,
            leader,
            repairer,
            // A database has yet to say which columns it had there.
            checkpoint: held.filter(|held| held.log.is_none()).cloned(),
            is_committed: true,
            has_changes: false,
            is_new: held.is_none(),
            unlogged: (0, None),
            uncommitted: Counts::default(),
            last_commit: Instant::now(),
            commit_time: Duration::ZERO,
        }
    }

    /// The sink, for a change that no checkpoint covers yet.
    pub fn change(&mut self) -> &mut dyn Sink {
        (self.checkpoint, self.has_changes) = (None, true);
        self.sink
    }

    pub fn reach(&mut self, checkpoint: Progress) {
        (self.checkpoint, self.is_committed) = (Some(checkpoint), false);
    }

    pub fn is_settled(&self) -> bool {
        self.is_committed && self.checkpoint.is_some()
    }

    /// How long after the last commit the next is due, if one could be made.
    pub fn wait(&self, interval: Duration) -> Option<Duration> {
        let checkpoint = self.checkpoint.as_ref()?;
        match self {
            _ if self.repairer.as_ref().is_some_and(|repairer| repairer.is_due(checkpoint)) => Some(interval),
            Self { is_committed: true, .. } => None,
            Self { has_changes: true, leader: None, .. } => Some(interval),
            Self { has_changes: true, .. } | Self { is_new: true, .. } => Some(Duration::ZERO),
            _ => Some(interval * QUIET_INTERVALS),
        }
    }

    /// Returns the progress that it has stored, unless the sink holds that back.
    pub fn commit(&mut self, stop: &Stop) -> Result<Option<&Progress>> {
        let (Some(progress), started) = (self.checkpoint.take(), Instant::now()) else { return Ok(None) };
        self.repairer.iter_mut().try_for_each(|repairer| repairer.run(self.sink, &progress, stop))?;
        if !self.sink.commit(&progress)? {
            return Ok(None);
        }
        self.commit_time = started.elapsed();
        self.meter.with(|target| {
            (target.commits, target.commit_time) = (target.commits + 1, target.commit_time + self.commit_time)
        });
        self.record_commit();
        if let Some(rows @ 1..) = self.repairer.as_mut().map(|repairer| repairer.committed(&progress)) {
            tracing::info!("{}: repaired {rows} rows in {:.1?}", self.name, self.commit_time);
            self.count(Count::RepairedRows, rows);
        }
        (self.is_committed, self.has_changes, self.is_new, self.last_commit) = (true, false, false, Instant::now());
        Ok(Some(self.checkpoint.insert(progress)))
    }

    /// Publishes what the sink held back until its source had ended.
    pub fn complete(&mut self) -> Result<()> {
        let started = Instant::now();
        if self.sink.complete()? {
            self.commit_time = started.elapsed();
            self.record_commit();
        }
        Ok(())
    }

    pub fn count(&mut self, reason: Count, count: u64) {
        self.meter.with(|target| *target.others.entry(reason).or_default() += count);
    }

    pub fn record_batch(&mut self, counts: &Counts) {
        self.uncommitted.add(counts);
        self.meter.with(|target| {
            target.joined.add(counts);
            target.uncommitted = self.uncommitted.read;
        });
    }

    fn record_commit(&mut self) {
        let counts = std::mem::take(&mut self.uncommitted);
        self.unlogged.0 += counts.written();
        self.meter.with(|target| {
            target.committed.add(&counts);
            target.backlog.commit(counts.read);
            (target.uncommitted, target.last_commit) = (0, Some(Instant::now()));
        });
        self.take_counts();
        self.log_commits();
    }

    fn take_counts(&mut self) {
        let counts = self.sink.take_counts().into_iter().filter(|(_, count)| *count > 0);
        counts.for_each(|(reason, count)| self.count(reason, count));
    }

    /// What is still uncommitted will be read again.
    pub fn close(&mut self) {
        self.take_counts();
        self.meter.with(|target| {
            target.backlog.abandon();
            target.steps.iter_mut().for_each(|step| step.waiting = 0);
            (target.uncommitted, target.copy) = (0, None);
        });
    }

    pub fn warn_of_uncommitted(&self) {
        if self.uncommitted.read > 0 {
            tracing::warn!(
                "{}: stopped part way, so its last {} changes were not delivered and will be read again",
                self.name,
                self.uncommitted.read
            );
        }
    }

    pub fn log_commits(&mut self) {
        if self.unlogged.0 > 0 && self.unlogged.1.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            tracing::info!("{}: committed {} changes in {:.1?}", self.name, self.unlogged.0, self.commit_time);
            self.unlogged = (0, Some(Instant::now()));
        }
    }
}

//! The one place that decides whether to try again, once a run has begun.

use std::thread;
use std::time::{Duration, Instant};

use tenon_core::{Backoff, Context, Error, ErrorKind, Gauge, Group, Result, Stop, ignore_stop};

use super::watch::tables_have_changed;
use crate::deliver::Lease;
use crate::guard::guard;
use crate::table::{Output, Table};
use crate::{Monitor, Phase, Pipeline, Trouble, per_table};

/// A run that is meant to end gives up after this many retries in a row, which take about a minute.
const RETRIES_OF_A_FINITE_RUN: u32 = 8;
/// An attempt that lasts this long has got over the last fault.
const HEALTHY: Duration = Duration::from_secs(120);
const GAUGE_INTERVAL: Duration = Duration::from_secs(10);

impl Pipeline {
    /// Runs until the source ends or the stop is raised. After a `Replan`, a pipeline that is made anew carries on.
    pub fn run(mut self) -> Result<()> {
        self.let_loads_begin_early();
        let outcome = self.with_references(|pipeline| {
            if let Some(gauge) = pipeline.source.retained_log().filter(|_| pipeline.monitor.is_watched) {
                let monitor = pipeline.monitor.clone();
                let halt = pipeline.halt.clone();
                // Not waited for, since it holds nothing and its server may be slow to refuse it.
                thread::spawn(move || watch_log(gauge, &monitor, &halt));
            }
            pipeline.retry()
        });
        self.close();
        self.monitor.announce_pauses(|_| false);
        outcome.and_then(|()| if self.once { self.monitor.lock().check_none_is_paused() } else { Ok(()) })
    }

    pub(crate) fn close(&mut self) {
        let left_behind = self.source.close();
        self.monitor.lock().left_behind = left_behind;
    }

    /// With no copy to come, a load need only follow the end of the backlog, and so runs while the targets open.
    fn let_loads_begin_early(&mut self) {
        let is_copied = |output: &Output| {
            let held = output.editor.holding.as_ref().map(|holding| &holding.progress);
            held.is_some_and(|held| !held.is_nothing() && !held.bookmark.is_copying())
        };
        let has_waiting = self.loaders.0.iter().any(|loader| loader.awaits_source);
        let is_resumed = self.tables.iter().all(|table| is_copied(&table.output));
        // A fault here is left to the first attempt, which meets it too and can try again.
        if has_waiting && is_resumed && self.source.mark_backlog(&self.halt).is_ok() {
            self.loaders.0.iter_mut().for_each(|loader| loader.awaits_source = false);
        }
    }

    /// Keeps the references loaded during `work`, and stops that if one fails.
    pub(crate) fn with_references(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mut loaders = std::mem::take(&mut self.loaders.0);
        let halt = self.halt.clone();
        let failure = self.reference_failure.clone();
        let outcome = thread::scope(|scope| {
            for loader in &mut loaders {
                scope.spawn(|| {
                    if let Err(error) = ignore_stop(guard(|| loader.run(&halt))) {
                        failure.get_or_init(|| error);
                        halt.raise();
                    }
                });
            }
            let outcome = guard(|| work(self));
            halt.raise();
            outcome
        });
        failure.get().cloned().map_or(ignore_stop(outcome), Err)
    }

    fn retry(&mut self) -> Result<()> {
        let is_finite = self.once || self.targets().any(|target| !target.endless);
        let monitor = self.monitor.clone();
        let committed = || monitor.lock().targets.iter().map(|target| target.committed.read).sum::<u64>();
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            let before = committed();
            let error = match self.amend().and_then(|()| self.work().map_err(|error| self.confine(error))) {
                Err(error) if error.kind() == ErrorKind::Transient => error,
                Err(reason) if reason.kind() == ErrorKind::Restart => {
                    self.halt.check()?;
                    tracing::info!("{reason}");
                    continue;
                }
                outcome => return outcome,
            };
            if committed() > before || started.elapsed() > HEALTHY {
                backoff = Backoff::default();
            }
            if !self.replayable || self.halt.is_raised() || (is_finite && backoff.attempts() == RETRIES_OF_A_FINITE_RUN)
            {
                return Err(error);
            }
            let wait = backoff.next_wait();
            tracing::warn!(attempt = backoff.attempts(), "{error}; trying again in {wait:.1?}");
            {
                let mut status = monitor.lock();
                status.phase = Phase::Retrying;
                status.retries += 1;
                status.targets.iter_mut().for_each(|target| target.backlog.lose_touch());
            }
            self.halt.sleep(wait)?;
        }
    }

    /// Turns what is one table's business into a reason for another attempt.
    fn confine(&mut self, error: Error) -> Error {
        let is_its = |table: &&Table| table.is_matched && error.table() == Some(&table.output.id);
        match self.tables.iter().find(is_its).filter(|_| error.kind() == ErrorKind::Replan) {
            // The next attempt finds it missing, and binds it anew.
            Some(table) => {
                let id = table.output.id.clone();
                self.remove_tables(|other| other == id);
                error.with_kind(ErrorKind::Restart)
            }
            None => self.monitor.confine(error, Trouble::Target).err().unwrap_or_else(tables_have_changed),
        }
    }

    fn work(&mut self) -> Result<()> {
        per_table::for_each(self.tables.iter_mut().collect(), |table| {
            table.outputs_mut().try_for_each(|output| {
                output.target.prepare().within(&output.plan.name).map_err(|error| error.of_table(&output.id))
            })
        })?;
        match self.source.group() {
            Some(group) => self.work_in(group.as_ref()),
            // A stream that cannot be replayed has no next attempt, and waits for input under the run's own stop.
            None => self.attempt(None, &if self.replayable { self.halt.child() } else { self.halt.clone() }),
        }
    }

    /// Each change of this worker's partitions ends an attempt as a stop would, with a commit, and begins another.
    fn work_in(&mut self, group: &dyn Group) -> Result<()> {
        // Partitions that it took any sooner would stand still while it loaded.
        self.tables.iter().try_for_each(|table| table.chain.prepare(&self.halt))?;
        loop {
            let stop = self.halt.child();
            let partitions = group.lease(&stop)?;
            tracing::info!(group = group.name(), %partitions, "group {}: this worker's partitions are {partitions}", group.name());
            self.monitor.lock().partitions = Some(partitions.iter().count());
            let outcome = self.attempt(Some(Lease { group: group.name(), partitions: &partitions }), &stop);
            if !group.release() || outcome.is_err() {
                return outcome;
            }
        }
    }
}

fn watch_log(mut gauge: Gauge, monitor: &Monitor, stop: &Stop) -> Result<()> {
    loop {
        let bytes = gauge(stop).ok().flatten();
        monitor.lock().retained_log_bytes = bytes;
        // The slot may be about to be created.
        stop.sleep(if bytes.is_some() { GAUGE_INTERVAL } else { GAUGE_INTERVAL / 5 })?;
    }
}

//! Gives the next attempt its tables: without those that are paused or dropped, and with those that are new or due.

use std::collections::HashSet;
use std::time::Duration;

use tenon_core::{Position, Progress, Result, on_threads, separated};
use tenon_plan::TablePlan;

use crate::per_table::THREADS;
use crate::{Pipeline, TargetStatus};

const INTERVAL_WITHOUT_TABLES: Duration = Duration::from_secs(3);

/// `None` is a progress that could not be read.
fn needs_log(held: &Option<Progress>) -> bool {
    held.as_ref().is_none_or(|held| !held.bookmark.is_empty())
}

impl Pipeline {
    /// Fails if every table is paused, and waits if all have been dropped.
    pub(super) fn amend(&mut self) -> Result<()> {
        if !self.monitor.lock().pauses_tables {
            return Ok(());
        }
        loop {
            self.plan = self.plan.expanded(&mut None, &self.halt)?;
            let paused: HashSet<_> = self.monitor.lock().paused().map(|(target, _)| target.id.clone()).collect();
            self.remove_tables(|id| paused.contains(id));
            self.add_missing_tables()?;
            let wanted: HashSet<_> = self.plan.tables.iter().map(TablePlan::id).collect();
            self.monitor.forget_pauses(|id| !wanted.contains(id));
            self.monitor.announce_pauses(|_| false);
            if !self.tables.is_empty() {
                return self.hold_log();
            }
            self.monitor.lock().check_none_is_paused()?;
            if self.once {
                self.halt.raise();
            }
            self.halt.sleep(INTERVAL_WITHOUT_TABLES)?;
        }
    }

    fn hold_log(&mut self) -> Result<()> {
        let paused = Vec::from_iter(self.monitor.lock().paused().map(|(target, _)| target.clone()));
        let mut holds = Vec::new();
        if !paused.is_empty() {
            let custody = self.plan.sink.spec.custody(&self.plan.overview(self.once), &self.halt)?;
            let monitor = &self.monitor;
            let pipeline = &self.plan.name;
            holds = on_threads(THREADS, paused, |TargetStatus { id, name, source, .. }| {
                // Its target may be another's, which is then why it is paused.
                let is_own = |Position { contract, .. }: &Position| {
                    contract.pipeline == *pipeline && contract.table.as_ref() == Some(&source)
                };
                let stored = custody.position(&id, &name).ok().map(|stored| stored.filter(is_own));
                let progress = stored.map(|stored| stored.map(|stored| stored.progress).unwrap_or_default());
                if let Some(pause) = monitor.lock().pause_of(&id) {
                    pause.awaited_resync = progress.as_ref().map(Progress::awaits_resync);
                    pause.holds_log = needs_log(&progress);
                }
                Ok(progress)
            })?;
        }
        holds.retain(needs_log);
        self.source.hold_log_for(&holds);
        if !holds.is_empty() {
            match self.source.retained_log().and_then(|mut gauge| gauge(&self.halt).ok()?) {
                Some(bytes) => tracing::warn!(
                    bytes,
                    "paused tables hold back the source's log, of which it now keeps {} bytes",
                    separated(bytes)
                ),
                None => tracing::warn!("a paused table can resume only while the source still has its log"),
            }
        }
        Ok(())
    }
}

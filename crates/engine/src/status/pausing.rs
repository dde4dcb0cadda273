//! Pauses the tables that cannot go on, and decides when each is next tried.

use std::time::{Duration, Instant};

use tenon_core::{Error, Result};

use super::monitor::{Monitor, Status, TargetStatus};
use super::pause::{Pause, Trouble};

const FIRST_WAIT: Duration = Duration::from_secs(10);
/// A try has the log read again from the table's position, which the other tables wait for.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
/// A table that cannot be set up is tried beside the run, and disturbs nothing.
const LONGEST_WAIT_FOR_SETUP: Duration = Duration::from_secs(30);

impl TargetStatus {
    fn pause(&mut self, trouble: Trouble, error: Error) {
        if self.setbacks.resumed.take().is_some_and(|resumed| resumed.elapsed() > LONGEST_WAIT) {
            self.setbacks.count = 0;
        }
        let earlier = self.pause.take();
        if earlier.as_ref().is_some_and(|earlier| earlier.trouble != trouble) {
            self.setbacks.count = 0;
        }
        let longest = if trouble == Trouble::Setup { LONGEST_WAIT_FOR_SETUP } else { LONGEST_WAIT };
        let wait = FIRST_WAIT.saturating_mul(3u32.saturating_pow(self.setbacks.count)).min(longest);
        self.setbacks.count += 1;
        self.pause = Some(Pause {
            trouble,
            since: earlier.as_ref().map_or_else(Instant::now, |earlier| earlier.since),
            next_try: Instant::now() + wait,
            holds_log: earlier.as_ref().is_some_and(|earlier| earlier.holds_log),
            is_due: false,
            is_announced: earlier.is_some_and(|earlier| earlier.error.message() == error.message()),
            awaited_resync: None,
            error,
        });
    }

    pub(crate) fn resume(&mut self) {
        if let Some(earlier) = self.pause.take() {
            let name = &self.name;
            tracing::info!(target = name, "{name}: resuming");
            self.setbacks.resumed = Some(Instant::now());
            // Its next fault, if any, is of another kind.
            if earlier.trouble == Trouble::Setup {
                self.setbacks.count = 0;
            }
        }
    }
}

impl Status {
    pub fn paused(&self) -> impl Iterator<Item = (&TargetStatus, &Pause)> {
        self.targets.iter().filter_map(|target| Some((target, target.pause.as_ref()?)))
    }

    /// Fails with the error of each paused table.
    pub fn check_none_is_paused(&self) -> Result<()> {
        Error::all(self.paused().map(|(_, pause)| pause.error.clone()))
    }

    pub(crate) fn pause_of(&mut self, id: &str) -> Option<&mut Pause> {
        self.target_mut(id)?.pause.as_mut()
    }

    /// Pauses the tables that the problems are of, or those that follow them. One that is paused stays as it is, unless
    /// the problems are those of setting it up.
    pub(crate) fn pause(&mut self, problems: Error, trouble: Trouble) {
        let mut by_table: Vec<(String, Error)> = Vec::new();
        for problem in problems.into_list() {
            let Some(own) = problem.table().and_then(|id| self.target_mut(id)) else { continue };
            let id = own.leader.as_ref().unwrap_or(&own.id);
            match by_table.iter_mut().find(|(other, _)| other == id) {
                Some((_, earlier)) => *earlier = earlier.clone().and([problem]),
                None => by_table.push((id.clone(), problem)),
            }
        }
        for (id, error) in by_table {
            if let Some(target) = self.target_mut(&id).filter(|own| own.pause.is_none() || trouble == Trouble::Setup) {
                target.pause(trouble, error);
            }
        }
    }
}

impl Monitor {
    /// Pauses the error's tables, or fails with it if that would not do.
    pub(crate) fn confine(&self, error: Error, trouble: Trouble) -> Result<()> {
        let mut status = self.lock();
        if !(status.pauses_tables && error.stops_one_table()) {
            return Err(error);
        }
        status.pause(error, trouble);
        Ok(())
    }

    /// Logs each pause once, but for the tables that were dropped.
    pub(crate) fn announce_pauses(&self, is_dropped: impl Fn(&str) -> bool) {
        for TargetStatus { id, name, pause, .. } in &mut self.lock().targets {
            let Some(pause) = pause.as_mut().filter(|pause| !pause.is_announced && !is_dropped(id)) else { continue };
            pause.is_announced = true;
            for problem in pause.error.clone().into_list() {
                let help = problem.help().map(|help| format!(" ({help})")).unwrap_or_default();
                tracing::error!(target = name.as_str(), "{name}: paused: {}{help}", self.message_of(&problem));
            }
        }
    }

    /// A dropped table first shows as a fault of its own. No attempt may still have it.
    pub(crate) fn forget_pauses(&self, is_dropped: impl Fn(&str) -> bool) {
        for TargetStatus { id, name, source, pause, is_gone, .. } in &mut self.lock().targets {
            if pause.take_if(|_| is_dropped(id)).is_some() {
                tracing::info!(target = name.as_str(), "{name}: {source} is gone, and its target stays as it is");
                *is_gone = true;
            }
        }
    }
}

//! The tables that cannot go on, and when each is next tried.

use std::time::{Duration, Instant};

use tenon_core::{Error, Result};

use super::{Monitor, Status, TargetStatus};

const FIRST_WAIT: Duration = Duration::from_secs(10);
/// A try has the log read again from the table's position, which the other tables wait for.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
/// A table that cannot be set up is tried beside the run, and disturbs nothing.
const LONGEST_WAIT_FOR_SETUP: Duration = Duration::from_secs(30);

/// Where a table has met its fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Before any row was read, so its error quotes none.
    Setup,
    Source,
    Join,
    BadRecord,
    Target,
}

#[derive(Clone, Debug)]
pub struct Pause {
    pub trouble: Trouble,
    pub error: Error,
    pub since: Instant,
    pub next_try: Instant,
    /// Whether the next attempt is to take it up again.
    pub(crate) is_due: bool,
    pub(crate) is_announced: bool,
    /// Whether its target awaited a resync when it was last looked at.
    pub(crate) awaited_resync: Option<bool>,
}

/// How often a table has been paused with no long run in between.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Setbacks {
    count: u32,
    resumed: Option<Instant>,
}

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

    /// Logs each pause once. A paused table that `is_wanted` no longer has was dropped, and is paused no more.
    pub(crate) fn review_pauses(&self, is_wanted: impl Fn(&str) -> bool) {
        for target in &mut self.lock().targets {
            let TargetStatus { id, name, source, pause, is_gone, .. } = target;
            let name = &*name;
            match pause {
                Some(_) if !is_wanted(id) => {
                    tracing::info!(target = name, "{name}: {source} is gone, and its target stays as it is");
                    *pause = None;
                    *is_gone = true;
                }
                Some(pause) if !pause.is_announced => {
                    pause.is_announced = true;
                    for problem in pause.error.clone().into_list() {
                        let help = problem.help().map(|help| format!(" ({help})")).unwrap_or_default();
                        tracing::error!(target = name, "{name}: paused: {}{help}", self.message_of(&problem));
                    }
                }
                _ => {}
            }
        }
    }
}

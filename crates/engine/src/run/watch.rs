//! Looks, beside an attempt, for what would give the next one other tables: a new table, a pause, a fix or a resync.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use tenon_core::{Directory, Error, ErrorKind, Result, SinkCustody, Stop};
use tenon_plan::{Plan, TablePlan};

use crate::assemble::{Purpose, assemble};
use crate::status::{Monitor, TargetStatus, Trouble};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(3);
/// A look lists them all, so the more there are, the less often.
const INTERVAL_FOR_EACH_TABLE: Duration = Duration::from_millis(10);

pub struct Watcher<'a> {
    plan: &'a Plan,
    /// The ids of the attempt's tables.
    running: HashSet<&'a str>,
    monitor: &'a Monitor,
    directory: Option<Box<dyn Directory>>,
    custody: Option<Box<dyn SinkCustody>>,
}

pub fn tables_have_changed() -> Error {
    Error::restart("the set of tables has changed")
}

impl<'a> Watcher<'a> {
    pub fn new(plan: &'a Plan, running: &'a [String], monitor: &'a Monitor) -> Self {
        Self { plan, running: running.iter().map(String::as_str).collect(), monitor, directory: None, custody: None }
    }

    /// Ends the attempt, which `began` then, with a commit of what is whole.
    pub fn run(mut self, began: Instant, stop: &Stop) -> Result<()> {
        while !self.monitor.lock().is_flowing {
            stop.sleep(Stop::POLL)?;
        }
        // However often tables come, at least half of the time goes to rows.
        stop.sleep(began.elapsed())?;
        loop {
            stop.sleep(SHORTEST_INTERVAL.max(INTERVAL_FOR_EACH_TABLE * self.running.len() as u32))?;
            match self.has_news(stop) {
                Ok(true) if !self.monitor.lock().targets.iter().any(TargetStatus::would_start_over) => {
                    stop.raise();
                    return Err(tables_have_changed());
                }
                Err(error) if error.kind() != ErrorKind::Stopped => {
                    tracing::warn!("cannot look for new or fixed tables: {}", self.monitor.message_of(&error))
                }
                _ => {}
            }
        }
    }

    fn has_news(&mut self, stop: &Stop) -> Result<bool> {
        let plan = self.plan.expanded(&mut self.directory, stop)?;
        let wanted: HashSet<_> = plan.tables.iter().map(TablePlan::id).collect();
        self.monitor.announce_pauses(|id| !wanted.contains(id));
        let is_news = |target: &TargetStatus| self.running.contains(&*target.id) || !wanted.contains(&*target.id);
        let mut has_news = self.monitor.lock().paused().any(|(target, _)| is_news(target));
        self.probe(&plan, stop)?;
        for table in &plan.tables {
            let pause = self.monitor.lock().pause_of(table.id()).cloned();
            has_news |= match pause {
                None => !self.running.contains(table.id()),
                Some(pause) if pause.is_due => true,
                Some(pause) if pause.trouble == Trouble::Setup => false,
                Some(pause) => {
                    let is_due =
                        pause.next_try <= Instant::now() || self.is_newly_resynced(table, pause.awaited_resync, stop);
                    if let Some(pause) = self.monitor.lock().pause_of(table.id()) {
                        pause.is_due = is_due;
                    }
                    is_due
                }
            };
        }
        Ok(has_news)
    }

    /// A target that cannot be read may be why its table is paused.
    fn is_newly_resynced(&mut self, table: &TablePlan, awaited_resync: Option<bool>, stop: &Stop) -> bool {
        if awaited_resync == Some(true) {
            return false;
        }
        if self.custody.is_none() {
            self.custody = self.plan.sink.spec.custody(&self.plan.overview(false), stop).ok();
        }
        let stored = self.custody.as_ref().and_then(|custody| custody.position(table.id(), &table.main.target).ok()?);
        stored.is_some_and(|stored| stored.progress.awaits_resync())
    }

    /// Sets up, apart from the run, the tables that could not be and whose time has come.
    fn probe(&self, plan: &Plan, stop: &Stop) -> Result<()> {
        let status = self.monitor.status();
        let is_taken = |name: &str| status.targets.iter().any(|other| other.name == name && other.is_running());
        let due = status.paused().filter(|(target, pause)| {
            pause.trouble == Trouble::Setup
                && !pause.is_due
                && pause.next_try <= Instant::now()
                && !is_taken(&target.name)
        });
        let due: HashSet<_> = due.map(|(target, _)| target.id.as_str()).collect();
        if due.is_empty() {
            return Ok(());
        }
        let mut probed = plan.clone();
        probed.tables.retain(|table| due.contains(table.id()));
        probed.wait = Some(Duration::ZERO);
        let findings = Monitor::new(stop, false);
        assemble(&probed, Purpose::Probe, &findings)?;
        let mut status = self.monitor.lock();
        for id in due {
            match (findings.lock().pause_of(id), status.pause_of(id)) {
                (Some(found), _) => status.pause(found.error.clone(), Trouble::Setup),
                (None, Some(pause)) => pause.is_due = true,
                (None, None) => {}
            }
        }
        Ok(())
    }
}

//! Keeps a table in shape. The slow work runs on a thread beside the stream, one task at a time, and only its
//! commits come between the stream's. So maintenance never conflicts with the writer that it serves.

pub mod compaction;
mod deletion;
mod expiry;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use iceberg::spec::TableMetadata;
use tenon_core::{Error, ErrorKind, Result, Stop};

use self::compaction::Rewrite;
use self::expiry::LOOK_INTERVAL;
use crate::open::Open;
use crate::remote::Remote;
use crate::settings::Maintenance;

const ORPHAN_INTERVAL: Duration = Duration::from_secs(86_400);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// What has a catalog delete old metadata files.
pub fn table_properties() -> HashMap<String, String> {
    let properties = [(crate::catalog::DELETES_OLD_METADATA, "true"), ("write.metadata.previous-versions-max", "25")];
    properties.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

enum Done {
    Compaction(Vec<Rewrite>),
    /// With how long it is until more is due.
    Deletion(Option<Duration>),
}

struct Task {
    thread: JoinHandle<Result<Done>>,
    cancel: Stop,
    /// The data files that it is compacting. Any other task has none.
    inputs: HashSet<u32>,
}

/// When one kind of work may next be tried.
struct Turn {
    at: Option<Instant>,
    pause: Duration,
}

impl Turn {
    fn now() -> Self {
        Self { at: Some(Instant::now()), pause: FIRST_PAUSE }
    }

    fn is_due(&self) -> bool {
        self.at.is_some_and(|at| at <= Instant::now())
    }

    fn by(&mut self, due: Instant) {
        self.at = Some(self.at.map_or(due, |at| at.min(due)));
    }

    fn put_off(&mut self, target: &str, what: &str, error: &Error) {
        tracing::warn!(target, "{target}: {what} failed, and will be tried again: {error}");
        (self.at, self.pause) = (Some(Instant::now() + self.pause), LONGEST_PAUSE.min(self.pause * 2));
    }
}

pub struct Maintainer {
    settings: Maintenance,
    stop: Stop,
    task: Option<Task>,
    /// The table when it was last found to need nothing, and when that was.
    settled: Option<(Arc<TableMetadata>, Instant)>,
    compaction: Turn,
    expiry: Turn,
    deletion: Turn,
    deleted_last: bool,
    orphans_at: Instant,
}

impl Maintainer {
    pub fn new(settings: Maintenance, stop: &Stop) -> Self {
        Self {
            settings,
            stop: stop.clone(),
            task: None,
            settled: None,
            compaction: Turn::now(),
            expiry: Turn::now(),
            deletion: Turn::now(),
            deleted_last: false,
            orphans_at: Instant::now(),
        }
    }

    pub fn files_in_use(&self) -> HashSet<u32> {
        self.task.as_ref().map(|task| task.inputs.clone()).unwrap_or_default()
    }

    /// Commits what is ready and starts what is due. Nothing may be uncommitted.
    pub fn run(&mut self, remote: &Remote, open: &mut Open, target_bytes: usize, to_the_end: bool) -> Result<()> {
        while !self.stop.is_raised() && open.changes.is_empty() {
            if let Some(task) = self.task.take_if(|task| to_the_end || task.thread.is_finished()) {
                self.finish(task, remote, open)?;
                continue;
            }
            let is_settled = self
                .settled
                .as_ref()
                .is_some_and(|(then, at)| Arc::ptr_eq(then, &open.table.metadata) && at.elapsed() < LOOK_INTERVAL);
            let may_delete = self.settings.expire && expiry::is_allowed(&open.table.metadata);
            if may_delete && !is_settled && self.expiry.is_due() {
                self.expire(remote, open)?;
            }
            // The two take turns, since on a busy table either may always be due.
            if self.task.is_none() && !self.deleted_last {
                self.start_deletion(remote, open);
            }
            if self.task.is_none() && !is_settled && self.compaction.is_due() {
                self.start_compaction(open, target_bytes);
            }
            if self.task.is_none() {
                self.start_deletion(remote, open);
            }
            if !is_settled {
                self.settled = Some((open.table.metadata.clone(), Instant::now()));
            }
            if !to_the_end || self.task.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// The stream does not depend on it, so a catalog that refuses it does not stop the run.
    fn expire(&mut self, remote: &Remote, open: &mut Open) -> Result<()> {
        match expiry::expire(remote, open, &self.settings) {
            Ok(None) => {}
            Ok(Some(now)) => {
                self.expiry = Turn::now();
                self.deletion.by(Instant::now() + self.settings.delete_after);
                open.rebase(remote, now)?;
            }
            Err(error) => self.expiry.put_off(&remote.target.name, "expiry", &error),
        }
        Ok(())
    }

    fn start(&mut self, inputs: HashSet<u32>, work: impl FnOnce(&Stop) -> Result<Done> + Send + 'static) {
        self.deleted_last = inputs.is_empty();
        let cancel = self.stop.child();
        let stop = cancel.clone();
        self.task = Some(Task { thread: std::thread::spawn(move || work(&stop)), cancel, inputs });
    }

    fn start_compaction(&mut self, open: &Open, target_bytes: usize) {
        let groups =
            if self.settings.compact { compaction::plan(&open.ledger, target_bytes as u64) } else { Vec::new() };
        if !groups.is_empty() {
            let table = open.table.clone();
            self.start(groups.iter().flatten().map(|input| input.number).collect(), move |stop| {
                // One at a time for all tables, which bounds the memory and the cores that it takes.
                static TURN: Mutex<()> = Mutex::new(());
                let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
                compaction::rewrite(&table, groups, stop).map(Done::Compaction)
            });
        }
    }

    fn start_deletion(&mut self, remote: &Remote, open: &Open) {
        let orphans = self.settings.orphans_after.filter(|_| self.orphans_at <= Instant::now());
        if !(self.deletion.is_due() || (orphans.is_some() && self.deletion.pause == FIRST_PAUSE))
            || !expiry::is_allowed(&open.table.metadata)
        {
            return;
        }
        self.deletion.at = None;
        self.orphans_at = if orphans.is_some() { Instant::now() + ORPHAN_INTERVAL } else { self.orphans_at };
        let catalog = remote.catalog.clone();
        let name = remote.target.name.clone();
        let known = open.ledger.contents.clone();
        let uuid = open.table.metadata.uuid();
        let delay = self.settings.delete_after;
        let load = move || {
            catalog
                .load(&name)?
                .filter(|table| table.metadata.uuid() == uuid)
                .ok_or_else(|| Error::failed("the table is gone"))
        };
        self.start(HashSet::new(), move |stop| {
            let next = deletion::delete_expired(&load, &known, delay, stop)?;
            orphans
                .map_or(Ok(()), |age| deletion::delete_orphans(&load, &known, age, stop))
                .map(|()| Done::Deletion(next))
        });
    }

    fn finish(&mut self, task: Task, remote: &Remote, open: &mut Open) -> Result<()> {
        self.settled = None;
        match task.thread.join().unwrap_or_else(|_| Err(Error::failed("internal error"))) {
            Ok(Done::Compaction(rewrites)) => {
                self.compaction = Turn::now();
                compaction::commit(remote, open, rewrites)?;
            }
            Ok(Done::Deletion(wait)) => {
                let next = wait.map(|wait| Instant::now() + wait);
                self.deletion = Turn { at: self.deletion.at.into_iter().chain(next).min(), pause: FIRST_PAUSE };
            }
            Err(error) if error.kind() == ErrorKind::Stopped => {}
            Err(error) if task.inputs.is_empty() => {
                self.deletion.put_off(&remote.target.name, "deleting files", &error)
            }
            Err(error) => self.compaction.put_off(&remote.target.name, "compaction", &error),
        }
        Ok(())
    }
}

impl Drop for Maintainer {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            task.cancel.raise();
            drop(task.thread.join());
        }
    }
}

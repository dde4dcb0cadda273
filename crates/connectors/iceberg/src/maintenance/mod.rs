//! Keeps a table in shape. The slow work runs on a thread beside the stream, one task at a time, and only its
//! commits come between the stream's. So maintenance never conflicts with the writer that it serves.

pub mod compaction;
pub mod deletion;
mod expiry;
pub mod notes;
mod old_metadata;
mod retention;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use iceberg::spec::TableMetadata;
use tenon_core::{Error, ErrorKind, Result, Stop};

use self::compaction::Rewrite;
use self::expiry::LOOK_INTERVAL;
use self::notes::Notes;
pub use self::old_metadata::properties_to_set;
use crate::open::Open;
use crate::remote::Remote;
use crate::settings::Maintenance;

const ORPHAN_INTERVAL: Duration = Duration::from_secs(86_400);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Compaction,
    Deletion,
    OldMetadata,
}

enum Done {
    Rewritten(Vec<Rewrite>),
    /// Files that cannot be compacted, each with the reason.
    Unfit(Vec<(String, Error)>),
    /// With how long it is until more is due.
    Deleted(Option<Duration>),
}

struct Task {
    chore: Chore,
    thread: JoinHandle<Result<Done>>,
    cancel: Stop,
    /// The data files that it is compacting.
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

    fn succeed(&mut self, wait: Option<Duration>) {
        self.pause = FIRST_PAUSE;
        if let Some(wait) = wait {
            self.by(Instant::now() + wait);
        }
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
    old_metadata: Turn,
    /// When the table was last changed, as far as `old_metadata` has been set for.
    changed_at: i64,
    versions: u32,
    notes: Arc<Notes>,
    /// The paths of files that cannot be compacted.
    spared: HashSet<String>,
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
            old_metadata: Turn::now(),
            changed_at: 0,
            versions: 0,
            notes: Arc::default(),
            spared: HashSet::new(),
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
            self.note_version(&open.table.metadata);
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

    /// Each new one pushes an old metadata file out of the table's log.
    fn note_version(&mut self, metadata: &TableMetadata) {
        if std::mem::replace(&mut self.changed_at, metadata.last_updated_ms()) != self.changed_at {
            self.versions = (self.versions + 1) % old_metadata::VERSIONS_BETWEEN_LOOKS;
            let wait = if self.versions == 0 { Duration::ZERO } else { self.settings.delete_after };
            if self.old_metadata.pause == FIRST_PAUSE {
                self.old_metadata.by(Instant::now() + wait);
            }
        }
    }

    /// The stream does not depend on it, so a catalog that refuses it does not stop the run.
    fn expire(&mut self, remote: &Remote, open: &mut Open) -> Result<()> {
        match expiry::expire(remote, open, &self.settings, &self.notes) {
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

    fn start(&mut self, chore: Chore, inputs: HashSet<u32>, work: impl FnOnce(&Stop) -> Result<Done> + Send + 'static) {
        self.deleted_last = chore != Chore::Compaction;
        let cancel = self.stop.child();
        let stop = cancel.clone();
        self.task = Some(Task { chore, thread: std::thread::spawn(move || work(&stop)), cancel, inputs });
    }

    fn start_compaction(&mut self, open: &Open, target_bytes: usize) {
        let groups = if self.settings.compact {
            compaction::plan(&open.ledger, target_bytes as u64, &self.spared)
        } else {
            Vec::new()
        };
        if !groups.is_empty() {
            let table = open.table.clone();
            self.start(Chore::Compaction, groups.iter().flatten().map(|input| input.number).collect(), move |stop| {
                // One at a time for all tables, which bounds the memory and the cores that it takes.
                static TURN: Mutex<()> = Mutex::new(());
                let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
                match compaction::unfit(&table, &groups)? {
                    unfit if unfit.is_empty() => compaction::rewrite(&table, groups, stop).map(Done::Rewritten),
                    unfit => Ok(Done::Unfit(unfit)),
                }
            });
        }
    }

    /// Of the two kinds, the one that has waited longer.
    fn start_deletion(&mut self, remote: &Remote, open: &Open) {
        let table = &open.table;
        let orphans = self.settings.orphans_after.filter(|_| self.orphans_at <= Instant::now());
        let files_are_due = (self.deletion.is_due() || (orphans.is_some() && self.deletion.pause == FIRST_PAUSE))
            && expiry::is_allowed(&table.metadata)
            && table.storage.may_delete(table.metadata.location());
        let metadata_is_due = self.old_metadata.is_due() && old_metadata::is_our_job(table);
        let delay = self.settings.delete_after;
        if metadata_is_due && (!files_are_due || self.old_metadata.at < self.deletion.at) {
            self.old_metadata.at = None;
            let table = table.clone();
            self.start(Chore::OldMetadata, HashSet::new(), move |stop| {
                // Each round reads a part of all that wait, so it is not made for every file that comes due.
                let wait = old_metadata::delete_old(&table, delay, stop)?;
                Ok(Done::Deleted(wait.map(|wait| wait.max(delay / 4))))
            });
        } else if files_are_due {
            self.start_deleting_files(remote, open, orphans);
        }
    }

    fn start_deleting_files(&mut self, remote: &Remote, open: &Open, orphans: Option<Duration>) {
        self.deletion.at = None;
        self.orphans_at = if orphans.is_some() { Instant::now() + ORPHAN_INTERVAL } else { self.orphans_at };
        let catalog = remote.catalog.clone();
        let name = remote.target.name.clone();
        let known = open.ledger.contents.clone();
        let uuid = open.table.metadata.uuid();
        let delay = self.settings.delete_after;
        let notes = self.notes.clone();
        let load = move || {
            catalog
                .load(&name)?
                .filter(|table| table.metadata.uuid() == uuid)
                .ok_or_else(|| Error::failed("the table is gone"))
        };
        self.start(Chore::Deletion, HashSet::new(), move |stop| {
            let next = deletion::delete_expired(&load, &notes, &known, delay, stop)?;
            if let Some(age) = orphans {
                deletion::delete_orphans(&load, &notes, &known, age, stop)?;
            }
            Ok(Done::Deleted(next))
        });
    }

    fn finish(&mut self, task: Task, remote: &Remote, open: &mut Open) -> Result<()> {
        self.settled = None;
        let name = &remote.target.name;
        let (turn, what) = match task.chore {
            Chore::Compaction => (&mut self.compaction, "compaction"),
            Chore::Deletion => (&mut self.deletion, "deleting files"),
            Chore::OldMetadata => (&mut self.old_metadata, "deleting old metadata files"),
        };
        match task.thread.join().unwrap_or_else(|_| Err(Error::failed("internal error"))) {
            Ok(Done::Rewritten(rewrites)) => {
                *turn = Turn::now();
                compaction::commit(remote, open, rewrites)?;
            }
            Ok(Done::Unfit(files)) => {
                if let Some((_, reason)) = files.first().filter(|_| self.spared.is_empty()) {
                    tracing::warn!(target = name, "{name}: {reason}, so the files that hold it are not compacted");
                }
                self.spared.extend(files.into_iter().map(|(path, _)| path));
            }
            Ok(Done::Deleted(wait)) => turn.succeed(wait),
            Err(error) if error.kind() == ErrorKind::Stopped => {}
            Err(error) => turn.put_off(name, what, &error),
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

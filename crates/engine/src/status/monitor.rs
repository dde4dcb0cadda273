//! How a run is doing. Its threads write here once a batch, and anyone may take a copy at any time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tenon_core::{Count, Counter, Error, Stop, now_millis};
use tenon_plan::Transfer;
use tenon_spec::SpecFile;

use super::Counts;
use super::pause::{Pause, Setbacks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    Loading,
    Running,
    Retrying,
    Stopping,
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub phase: Phase,
    pub retries: u64,
    pub(crate) has_source_begun: bool,
    /// Whether the source has sent anything in this attempt.
    pub(crate) is_flowing: bool,
    pub(crate) pauses_tables: bool,
    /// Set if it is one worker of a group.
    pub partitions: Option<usize>,
    pub retained_log_bytes: Option<u64>,
    /// What the source's server still keeps for the pipeline, once that has ended.
    pub left_behind: Option<String>,
    pub targets: Vec<TargetStatus>,
    pub references: Vec<ReferenceStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct TargetStatus {
    pub(crate) id: String,
    /// For a mirror, the id of the table that it serves.
    pub(crate) leader: Option<String>,
    pub name: String,
    pub source: String,
    pub steps: Vec<StepStatus>,
    /// What has been through the joins. A replay counts again.
    pub joined: Counts,
    pub committed: Counts,
    pub uncommitted: u64,
    /// What was left out or set aside, by reason.
    pub others: BTreeMap<Count, u64>,
    pub commits: u64,
    pub commit_time: Duration,
    pub last_commit: Option<Instant>,
    /// Set while a table is copied or files are read.
    pub copy: Option<Load>,
    /// Whether a part of that has been committed, so that it can be resumed.
    pub(crate) is_copy_resumable: bool,
    pub(crate) backlog: Backlog,
    pub pause: Option<Pause>,
    pub(crate) setbacks: Setbacks,
    /// Whether its table was dropped.
    pub is_gone: bool,
}

#[derive(Clone, Debug, Default)]
pub struct StepStatus {
    pub name: String,
    /// Its place among the tallies.
    pub operator: usize,
    pub join_type: &'static str,
    /// Its place among the references.
    pub reference: usize,
    /// The events that have reached a `hold` and not passed it.
    pub waiting: u64,
}

#[derive(Clone, Debug, Default)]
pub struct ReferenceStatus {
    pub name: String,
    /// For a followed table, the id of its mirror.
    pub(crate) mirror: Option<String>,
    pub is_followed: bool,
    /// Absent if it is live.
    pub refresh: Option<Duration>,
    pub rows: usize,
    pub bytes: usize,
    pub loads: u64,
    pub failed_refreshes: u64,
    pub bad_records: u64,
    /// Its records and the events that came later than its `lateness`.
    pub late_records: u64,
    /// When it was last loaded or changed.
    pub updated: Option<Instant>,
    /// Set during its first load.
    pub load: Option<Load>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub rows: u64,
    /// An estimate.
    pub total: Option<u64>,
}

/// The source's times of the changes that are read and not committed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backlog {
    /// For each batch, the rows up to its end, and its first time.
    batches: VecDeque<(u64, i64)>,
    read: u64,
    committed: u64,
    /// The oldest that an earlier attempt left, so that the lag goes on growing through an outage.
    abandoned: Option<i64>,
    /// Since when the source cannot be read, and may have changes that nobody has seen.
    out_of_touch: Option<i64>,
}

impl Backlog {
    pub fn read(&mut self, rows: usize, time: Option<i64>) {
        self.read += rows as u64;
        self.batches.extend(time.map(|time| (self.read, time)));
    }

    pub fn commit(&mut self, rows: u64) {
        (self.committed, self.abandoned) = (self.committed + rows, None);
        self.batches.drain(..self.batches.partition_point(|(end, _)| *end <= self.committed));
    }

    pub fn abandon(&mut self) {
        let out_of_touch = self.out_of_touch.take();
        *self = Self { abandoned: self.oldest(), out_of_touch, ..Default::default() };
    }

    pub fn lose_touch(&mut self) {
        self.out_of_touch.get_or_insert_with(now_millis);
    }

    pub fn regain_touch(&mut self) {
        self.out_of_touch = None;
    }

    fn oldest(&self) -> Option<i64> {
        self.abandoned.into_iter().chain(self.out_of_touch).chain(self.batches.iter().map(|(_, time)| *time)).min()
    }
}

impl Status {
    pub(crate) fn target_mut(&mut self, id: &str) -> Option<&mut TargetStatus> {
        self.targets.iter_mut().find(|target| target.id == id)
    }
}

impl TargetStatus {
    pub(crate) fn of(transfer: &Transfer) -> Self {
        let Transfer { source, target, .. } = transfer;
        Self {
            id: source.id.clone(),
            name: target.value.clone(),
            source: source.name.value.clone(),
            ..Default::default()
        }
    }

    pub fn is_running(&self) -> bool {
        self.pause.is_none() && !self.is_gone
    }

    /// Whether the end of the attempt would throw away a snapshot that is under way.
    pub(crate) fn would_start_over(&self) -> bool {
        self.is_running() && self.copy.is_some() && !self.is_copy_resumable
    }

    /// The age of the oldest change that has been read and not committed, or of an outage or a pause that hides any.
    pub fn lag(&self) -> Duration {
        let oldest = self.backlog.oldest().filter(|_| !self.is_gone);
        let of_changes =
            Duration::from_millis(oldest.map_or(0, |time| now_millis().saturating_sub(time).max(0) as u64));
        of_changes.max(self.pause.as_ref().map_or(Duration::ZERO, |pause| pause.since.elapsed()))
    }
}

impl ReferenceStatus {
    pub(crate) fn record_size(&mut self, rows: usize, bytes: usize) {
        (self.rows, self.bytes, self.updated) = (rows, bytes, Some(Instant::now()));
    }
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Loading => "loading references",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Stopping => "stopping",
        }
    }
}

#[derive(Clone, Default)]
pub struct Monitor {
    status: Arc<Mutex<Status>>,
    pub(crate) stop: Stop,
    /// Whether anyone looks before the end. If not, servers are spared the questions that only serve the display.
    pub(crate) is_watched: bool,
    /// Set if errors may quote a spec's variables.
    spec: Option<Arc<SpecFile>>,
}

impl Monitor {
    pub fn new(stop: &Stop, is_watched: bool) -> Self {
        Self { status: Arc::default(), stop: stop.clone(), is_watched, spec: None }
    }

    #[must_use]
    pub fn of_spec(self, spec: Arc<SpecFile>) -> Self {
        Self { spec: Some(spec), ..self }
    }

    /// As it may be shown.
    pub fn message_of(&self, error: &Error) -> String {
        self.spec.as_ref().map_or_else(|| error.message().to_owned(), |spec| spec.message_of(error))
    }

    pub fn status(&self) -> Status {
        let mut status = self.lock().clone();
        let is_loading = status.references.iter().any(|reference| reference.load.is_some());
        match status.phase {
            _ if self.stop.is_raised() => status.phase = Phase::Stopping,
            Phase::Starting | Phase::Running if is_loading => status.phase = Phase::Loading,
            _ => {}
        }
        status
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a pipeline that is assembled again. Paused tables stay so.
    pub(crate) fn forget_all(&self) {
        let mut status = self.lock();
        let paused = std::mem::take(&mut *status).targets.into_iter().filter(|target| target.pause.is_some());
        status.targets = paused.map(|target| TargetStatus { steps: Vec::new(), ..target }).collect();
    }

    pub(crate) fn keeps_paused(&self, id: &str) -> bool {
        self.lock().pause_of(id).is_some_and(|pause| !pause.is_due)
    }

    pub(crate) fn add_reference(&self, reference: ReferenceStatus) -> Meter<ReferenceStatus> {
        let references = &mut self.lock().references;
        let known = references.iter().position(|known| known.mirror.is_some() && known.mirror == reference.mirror);
        let number = known.unwrap_or(references.len());
        references.extend(known.is_none().then_some(reference));
        Meter { monitor: self.clone(), number, list: |status| &mut status.references }
    }

    /// A table that comes back keeps its counts.
    pub(crate) fn add_target(&self, target: TargetStatus) -> Meter<TargetStatus> {
        let targets = &mut self.lock().targets;
        let number = targets.iter().position(|known| known.id == target.id).unwrap_or(targets.len());
        match targets.get_mut(number) {
            Some(known) => {
                known.steps = target.steps;
                known.is_gone = false;
            }
            None => targets.push(target),
        }
        Meter { monitor: self.clone(), number, list: |status| &mut status.targets }
    }
}

/// One target's or one reference's part of the status.
#[derive(Clone)]
pub(crate) struct Meter<T> {
    pub monitor: Monitor,
    pub number: usize,
    list: fn(&mut Status) -> &mut Vec<T>,
}

impl Meter<TargetStatus> {
    pub fn counter(&self) -> Counter {
        let meter = self.clone();
        Counter::new(move |what, count| meter.with(|target| *target.others.entry(what).or_default() += count))
    }
}

impl<T> Meter<T> {
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut (self.list)(&mut self.monitor.lock())[self.number])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lag_is_that_of_the_oldest_uncommitted_batch_and_outlasts_a_retry() {
        let mut backlog = Backlog::default();
        [(10, None), (5, Some(100)), (5, Some(200))].into_iter().for_each(|(rows, time)| backlog.read(rows, time));
        assert_eq!(backlog.oldest(), Some(100));
        backlog.commit(15);
        backlog.abandon();
        backlog.read(1, Some(300));
        assert_eq!(backlog.oldest(), Some(200));
        backlog.commit(1);
        assert_eq!(backlog.oldest(), None);
    }
}

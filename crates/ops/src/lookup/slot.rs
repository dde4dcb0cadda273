//! Where one step finds its reference. The engine fills it from one side while the step probes it from the other.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Progress, Result, Stop, now_millis};

use super::found::hits_of;
use super::stale::Stale;
use super::{Against, Image, Join, JoinSettings, LiveImage, OnChange, Under};
use crate::deriver::Deriver;

/// One load of a reference, indexed and not yet in use.
pub struct Load {
    loaded: Loaded,
    changed: Stale,
}

pub(super) struct Loaded {
    pub image: Image,
    pub rows: usize,
    /// It has every row that could be seen by then.
    pub began: Instant,
    pub took: Duration,
}

impl Load {
    pub fn memory_size(&self) -> usize {
        self.loaded.image.memory_size()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

pub struct Slot {
    /// As it was first bound. An image serves the step under any later columns of its events.
    join: Arc<Join>,
    deriver: Option<Arc<Deriver>>,
    /// The last load of a reference that is read whole.
    loaded: ArcSwapOption<Loaded>,
    /// The image of a reference that is a stream of changes, or the rows that have been found since the last load.
    live: RwLock<LiveImage>,
    /// Zero until there is something to probe.
    version: AtomicU64,
    widest_row: AtomicUsize,
    changed: (Mutex<()>, Condvar),
    stale: Mutex<Stale>,
    /// How far a stream of changes has been applied.
    reached: (Mutex<Progress>, Condvar),
}

impl Slot {
    pub(super) fn new(join: Arc<Join>, deriver: Option<Arc<Deriver>>) -> Self {
        Self {
            join,
            deriver,
            loaded: ArcSwapOption::empty(),
            live: RwLock::default(),
            version: AtomicU64::new(0),
            widest_row: AtomicUsize::new(0),
            changed: Default::default(),
            stale: Mutex::default(),
            reached: Default::default(),
        }
    }

    pub fn settings(&self) -> &JoinSettings {
        self.join.settings()
    }

    pub fn is_ready(&self) -> bool {
        self.version() > 0
    }

    /// The most bytes that a hit adds.
    pub fn widest_row(&self) -> usize {
        self.widest_row.load(Ordering::Relaxed)
    }

    /// The digest of each row's lookup key, from its columns in the order of `on`.
    pub fn digests(&self, key: &RecordBatch) -> Result<UInt32Array> {
        self.join.digests(key)
    }

    pub(super) fn join(&self) -> &Join {
        &self.join
    }

    /// The selected columns of all its rows, and of some that it had, in pieces that share its memory.
    pub(super) fn payloads(&self) -> Vec<Vec<ArrayRef>> {
        let mut pieces = self.live.read().unwrap_or_else(PoisonError::into_inner).payloads();
        pieces.extend(self.loaded().map(|loaded| loaded.image.payload.clone()));
        pieces
    }

    pub fn take_marks(&self) -> Stale {
        std::mem::take(&mut self.stale.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Comes after the change, so that whoever takes the mark also sees that.
    pub fn mark(&self, stale: Stale) {
        self.stale.lock().unwrap_or_else(PoisonError::into_inner).add(stale);
    }

    /// Wakes whoever waits for a key. The first call makes the slot ready.
    pub fn announce_change(&self) {
        let _held = self.changed.0.lock();
        self.version.fetch_add(1, Ordering::SeqCst);
        self.changed.1.notify_all();
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    pub fn wait_until_ready(&self, stop: &Stop) -> Result<()> {
        self.wait_for_change(0, None, stop)
    }

    /// Waits for another version than `seen`, until the deadline if there is one.
    pub(super) fn wait_for_change(&self, seen: u64, deadline: Option<Instant>, stop: &Stop) -> Result<()> {
        loop {
            let held = self.changed.0.lock().unwrap_or_else(PoisonError::into_inner);
            if self.version() != seen || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(());
            }
            stop.check()?;
            drop(self.changed.1.wait_timeout(held, Stop::POLL));
        }
    }

    /// A live image is locked for all of `work`, so a batch sees one state of it. The slot must be ready.
    pub(super) fn with_image<T>(&self, is_settled: bool, work: impl FnOnce(Against<'_>) -> T) -> T {
        let live = self.live.read().unwrap_or_else(PoisonError::into_inner);
        match self.loaded() {
            Some(loaded) => work(Against::Image(&loaded.image, Some(&*live).filter(|found| found.rows() > 0))),
            None if is_settled => work(Against::Settled(&live)),
            None => work(Against::Live(&live)),
        }
    }
}

/// For a reference that is read whole.
impl Slot {
    pub fn build(&self, whole: &RecordBatch, began: Instant) -> Result<Load> {
        let derived = self.deriver.as_ref().map(|deriver| deriver.rows(whole)).transpose()?;
        let image = Image::build(&self.join, derived.as_ref().unwrap_or(whole))?;
        let changed = match self.loaded() {
            Some(before) if self.settings().on_change == OnChange::Repair => {
                image.changed_since(&self.join, &before.image)?
            }
            _ => Stale::default(),
        };
        Ok(Load { loaded: Loaded { image, rows: whole.num_rows(), began, took: began.elapsed() }, changed })
    }

    /// Keeps the rows that were found after the load began.
    pub fn store(&self, Load { loaded, mut changed }: Load) -> Result<()> {
        let mut found = self.live();
        found.expire(&self.join, now_millis() - loaded.began.elapsed().as_millis() as i64 - 1)?;
        changed.add(std::mem::take(&mut found.changed));
        self.widest_row.store(loaded.image.widest_row(), Ordering::Relaxed);
        self.loaded.store(Some(Arc::new(loaded)));
        drop(found);
        self.announce_change();
        self.mark(changed);
        Ok(())
    }

    pub(super) fn loaded(&self) -> Option<Arc<Loaded>> {
        self.loaded.load_full()
    }

    /// Which of these keys, which are those of `rows`, have no row yet. A null key lacks none.
    pub(super) fn lacks(&self, keys: &[ArrayRef], rows: &Batch) -> Result<BooleanBuffer> {
        let present = keys.iter().filter_map(|key| key.nulls());
        let present = present.fold(BooleanBuffer::new_set(rows.len()), |all, present| &all & present.inner());
        self.with_image(false, |image| Ok(&present & &!&hits_of(&self.join.find(rows, keys, &present, image)?.0)))
    }

    /// Takes rows that a database has given since the last load, each with the time at which it was asked.
    pub(super) fn add_found(&self, rows: &Batch) -> Result<()> {
        self.live().apply(&self.join, rows)?;
        self.mark(self.take_changed());
        self.announce_change();
        Ok(())
    }
}

/// For a stream of changes.
impl Slot {
    fn live(&self) -> RwLockWriteGuard<'_, LiveImage> {
        self.live.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many rows were skipped for want of a key of the right type.
    pub fn apply(&self, changes: &Batch) -> Result<usize> {
        let derived = self.deriver.as_ref().map(|deriver| deriver.changes(changes)).transpose()?;
        let mut image = self.live();
        let skipped = image.apply(&self.join, derived.as_ref().unwrap_or(changes))?;
        self.widest_row.store(image.widest_row, Ordering::Relaxed);
        Ok(skipped)
    }

    pub fn reach(&self, progress: &Progress) {
        self.reached.0.lock().unwrap_or_else(PoisonError::into_inner).clone_from(progress);
        self.reached.1.notify_all();
    }

    pub(super) fn wait_to_reach(&self, end: &Progress, stop: &Stop) -> Result<()> {
        loop {
            let reached = self.reached.0.lock().unwrap_or_else(PoisonError::into_inner);
            if reached.has_reached(end) {
                return Ok(());
            }
            stop.check()?;
            drop(self.reached.1.wait_timeout(reached, Stop::POLL));
        }
    }

    /// The keys that have changed since the last call.
    pub fn take_changed(&self) -> Stale {
        std::mem::take(&mut self.live().changed)
    }

    pub fn clear(&self) {
        *self.live() = LiveImage::default();
        self.widest_row.store(0, Ordering::Relaxed);
    }

    /// Fails if any key has rows that disagree.
    pub fn check_duplicates(&self) -> Result<()> {
        self.live().check_duplicates(&self.join)
    }

    /// Which of these rows of a followed table it holds, and each selected column as it has it for those.
    pub fn recall(&self, rows: &Batch, under: Under) -> Result<(BooleanBuffer, Vec<(String, ArrayRef)>)> {
        let (is_held, payload) = self.live().recall(&self.join, rows, under)?;
        let names = self.join.selected.iter().map(|selected| selected.reference.name().clone());
        Ok((is_held, names.zip(payload).collect()))
    }

    /// Clears it within a transaction. The settled view keeps what it had until `settle`.
    pub fn truncate(&self) {
        self.live().empty();
    }

    /// Ends the transactions so far, once all events up to them have been joined, and marks what they changed.
    pub fn settle(&self) -> Result<()> {
        let mut image = self.live();
        self.mark(Stale { all: image.settle()?, ..std::mem::take(&mut image.changed) });
        Ok(())
    }

    pub fn size(&self) -> Size {
        let image = self.live.read().unwrap_or_else(PoisonError::into_inner);
        Size { rows: image.rows(), bytes: image.memory_size() }
    }
}

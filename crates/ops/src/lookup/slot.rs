//! Where one step finds its reference. The engine fills it from one side while the step probes it from the other.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use arrow_array::{RecordBatch, UInt32Array};
use tenon_core::{Batch, Result, Stop};

use super::{Against, Image, Join, JoinSettings, LiveImage, OnChange};

/// The keys of a reference whose rows in the target may be out of date.
#[derive(Clone, Default)]
pub struct Stale {
    pub all: bool,
    pub digests: Vec<u32>,
}

impl Stale {
    pub const ALL: Self = Self { all: true, digests: Vec::new() };

    pub fn is_empty(&self) -> bool {
        !self.all && self.digests.is_empty()
    }

    pub fn add(&mut self, more: Self) {
        self.all |= more.all;
        if self.all { self.digests = Vec::new() } else { self.digests.extend(more.digests) }
    }
}

/// One load of a reference, indexed and not yet in use.
pub struct Load {
    image: Image,
    changed: Vec<u32>,
}

impl Load {
    pub fn memory_size(&self) -> usize {
        self.image.memory_size()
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
    /// The last load of a reference that is read whole.
    loaded: ArcSwapOption<Image>,
    /// The image of a reference that is a stream of changes.
    live: RwLock<LiveImage>,
    /// Zero until there is something to probe.
    version: AtomicU64,
    widest_row: AtomicUsize,
    changed: (Mutex<()>, Condvar),
    stale: Mutex<Stale>,
}

impl Slot {
    pub(super) fn new(join: Arc<Join>) -> Self {
        Self {
            join,
            loaded: ArcSwapOption::empty(),
            live: RwLock::default(),
            version: AtomicU64::new(0),
            widest_row: AtomicUsize::new(0),
            changed: Default::default(),
            stale: Mutex::default(),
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
        if let Some(image) = self.loaded.load_full() {
            return work(Against::Image(&image));
        }
        let image = self.live.read().unwrap_or_else(PoisonError::into_inner);
        work(if is_settled { Against::Settled(&image) } else { Against::Live(&image) })
    }
}

/// For a reference that is read whole.
impl Slot {
    pub fn build(&self, whole: &RecordBatch) -> Result<Load> {
        let image = Image::build(&self.join, whole)?;
        let changed = match self.loaded.load_full() {
            Some(before) if self.settings().on_change == OnChange::Repair => image.changed_since(&before)?,
            _ => Vec::new(),
        };
        Ok(Load { image, changed })
    }

    pub fn store(&self, load: Load) {
        self.widest_row.store(load.image.widest_row(), Ordering::Relaxed);
        self.loaded.store(Some(Arc::new(load.image)));
        self.announce_change();
        self.mark(Stale { all: false, digests: load.changed });
    }
}

/// For a stream of changes.
impl Slot {
    fn live(&self) -> RwLockWriteGuard<'_, LiveImage> {
        self.live.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many rows were skipped for want of a key of the right type.
    pub fn apply(&self, changes: &Batch) -> Result<usize> {
        let mut image = self.live();
        let skipped = image.apply(&self.join, changes)?;
        self.widest_row.store(image.widest_row, Ordering::Relaxed);
        Ok(skipped)
    }

    /// The keys that have changed since the last call.
    pub fn take_changed(&self) -> Stale {
        Stale { all: false, digests: std::mem::take(&mut self.live().changed) }
    }

    pub fn clear(&self) {
        *self.live() = LiveImage::default();
        self.widest_row.store(0, Ordering::Relaxed);
    }

    /// Clears it within a transaction. The settled view keeps what it had until `settle`.
    pub fn truncate(&self) {
        self.live().empty();
    }

    /// Ends the transactions so far, once all events up to them have been joined, and marks what they changed.
    pub fn settle(&self) -> Result<()> {
        let mut image = self.live();
        self.mark(Stale { all: image.settle()?, digests: std::mem::take(&mut image.changed) });
        Ok(())
    }

    pub fn size(&self) -> Size {
        let image = self.live.read().unwrap_or_else(PoisonError::into_inner);
        Size { rows: image.rows(), bytes: image.memory_size() }
    }
}

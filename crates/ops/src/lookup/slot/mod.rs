//! Where one step finds its reference. The engine fills it from one side while the step probes it from the other.

mod loads;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Keys, Progress, Result, Stop, declared};
use tenon_sql::Anchor;

pub use self::loads::Load;
use super::sorted::{SortedImage, message_micros};
use super::stale::Stale;
use super::window::{Event, Reading, Window};
use super::{Against, Changing, Image, Join, JoinSettings, LiveImage, Matches, Under};
use crate::deriver::Deriver;

/// When a database was asked for the rows of some keys, or of all, and what it gave.
type Answer = (Instant, Option<Keys>, Option<RecordBatch>);

pub(super) struct Loaded {
    /// `None` if the slot's image is sorted.
    pub image: Option<Image>,
    pub rows: usize,
    /// It has every row that could be seen by then.
    pub began: Instant,
    pub took: Duration,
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
    /// Used instead of both, if a key alone does not answer the join.
    sorted: RwLock<SortedImage>,
    /// Those that it has taken since its last load began.
    answers: Mutex<Vec<Answer>>,
    window: Option<Window>,
    /// Zero until there is something to probe.
    version: AtomicU64,
    widest_row: AtomicUsize,
    changed: (Mutex<()>, Condvar),
    stale: Mutex<Stale>,
    /// How far a stream of changes has been applied.
    reached: (Mutex<Progress>, Condvar),
}

impl Slot {
    pub(super) fn new(join: Arc<Join>, deriver: Option<Arc<Deriver>>, window: Option<Window>) -> Self {
        Self {
            join,
            deriver,
            loaded: ArcSwapOption::empty(),
            live: RwLock::default(),
            sorted: RwLock::default(),
            answers: Mutex::default(),
            window,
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

    /// Set if the join has one.
    pub fn anchor(&self) -> Option<&Anchor> {
        self.settings().search.as_ref()?.anchor.as_ref()
    }

    pub fn window(&self) -> Option<&Window> {
        self.window.as_ref()
    }

    pub(super) fn join(&self) -> &Join {
        &self.join
    }

    pub(super) fn loaded(&self) -> Option<Arc<Loaded>> {
        self.loaded.load_full()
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
        if self.settings().is_sorted() {
            return work(Against::Sorted(&self.sorted.read().unwrap_or_else(PoisonError::into_inner), is_settled));
        }
        let live = self.live.read().unwrap_or_else(PoisonError::into_inner);
        match self.loaded().as_ref().and_then(|loaded| loaded.image.as_ref()) {
            Some(image) => work(Against::Image(image, Some(&*live).filter(|found| found.rows() > 0))),
            None if is_settled => work(Against::Settled(&live)),
            None => work(Against::Live(&live)),
        }
    }
}

/// For a stream of changes.
impl Slot {
    fn changing(&self) -> &RwLock<dyn Changing> {
        if self.settings().is_sorted() { &self.sorted } else { &self.live }
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, dyn Changing + 'static> {
        self.changing().read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, dyn Changing + 'static> {
        self.changing().write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many rows were skipped, since they can match nothing.
    pub fn apply(&self, changes: &Batch) -> Result<usize> {
        let derived = self.deriver.as_ref().map(|deriver| deriver.changes(changes)).transpose()?;
        let changes = derived.as_ref().unwrap_or(changes);
        let skipped = match &self.window {
            Some(window) => window.admit(&self.join, &self.sorted, changes),
            None => self.write().apply(&self.join, changes),
        }?;
        self.widest_row.store(self.read().widest_row(), Ordering::Relaxed);
        Ok(skipped)
    }

    pub fn reach(&self, progress: &Progress) {
        if let Some(window) = &self.window {
            window.reach(progress);
        }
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
    pub fn take_changed(&self) -> Result<Stale> {
        self.write().take_changed(&self.join)
    }

    pub fn clear(&self) {
        self.write().clear();
        self.widest_row.store(0, Ordering::Relaxed);
    }

    /// Fails if any key has rows that disagree.
    pub fn check_duplicates(&self) -> Result<()> {
        self.live.read().unwrap_or_else(PoisonError::into_inner).check_duplicates(&self.join)
    }

    /// Which of these rows of a followed table it holds, and each selected column as it has it for those.
    pub fn recall(&self, rows: &Batch, under: Under) -> Result<(BooleanBuffer, Vec<(String, ArrayRef)>)> {
        let (is_held, payload) = self.write().recall(&self.join, rows, under)?;
        let names = self.join.selected.iter().map(|selected| selected.reference.name().clone());
        Ok((is_held, names.zip(payload).collect()))
    }

    /// Clears it within a transaction. The settled view keeps what it had until `settle`.
    pub fn truncate(&self) {
        self.write().empty();
    }

    /// Ends the transactions so far, once all events up to them have been joined, and marks what they changed.
    pub fn settle(&self) -> Result<()> {
        let mut image = self.write();
        let was_emptied = image.settle()?;
        let changed = image.take_changed(&self.join)?;
        self.mark(if was_emptied { Stale::ALL } else { changed });
        Ok(())
    }

    pub fn size(&self) -> Size {
        let image = self.read();
        Size { rows: image.rows(), bytes: image.memory_size() }
    }
}

/// For a topic that is joined by time.
impl Slot {
    /// Empties the image for a pass through the topic. `None` if it has no window.
    pub fn begin_reading(&self, stop: &Stop) -> Option<Reading> {
        Some(self.window.as_ref()?.begin(&self.sorted, stop))
    }

    /// Returns once the events have use for more records. `on_pause` is called before any wait.
    pub fn pace(&self, on_pause: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.window.as_ref().map_or(Ok(()), |window| window.pace(&self.sorted, on_pause))
    }

    /// Those that count toward `minRows`, and toward `maxRows`.
    pub fn counted_rows(&self) -> [usize; 2] {
        self.window.as_ref().map_or_else(|| [self.read().rows(); 2], |window| window.counts(&self.sorted))
    }

    /// Unless it `is_final`, the same events will be probed again.
    pub(super) fn probe_in_window(&self, join: &Join, batch: &Batch, is_final: bool, stop: &Stop) -> Result<Matches> {
        let events = match self.anchor() {
            Some(anchor) => {
                Event::all_of(batch, anchor.positions(batch.rows()?)?.iter().map(|time| Some(time? as i64)))
            }
            None => Event::all_of(batch, message_micros(batch).map(Some)),
        };
        let mut parts = Vec::new();
        declared(self.window.as_ref())?.pass(
            &self.sorted,
            &events,
            batch.details.visible_by,
            is_final,
            stop,
            &mut |rows| {
                let part = batch.slice(rows.start, rows.len())?;
                self.with_image(false, |image| join.probe(&part, image)).map(|matches| parts.push(matches))
            },
        )?;
        Matches::concat(parts)
    }
}

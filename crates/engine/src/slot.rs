use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use tenon_core::{Batch, Error, Result, Stop};
use tenon_join::{Image, Join, LiveImage, Lookup, Matches};

pub enum Content {
    Fixed(Box<Image>),
    Live(Arc<RwLock<LiveImage>>),
}

impl Content {
    /// A live image is locked for the whole probe, so a batch sees one state of it.
    pub fn probe(&self, join: &Join, batch: &Batch, view: fn(&LiveImage) -> Lookup<'_>) -> Result<Matches> {
        self.with_lookup(view, |lookup| join.probe(batch, lookup))
    }

    pub fn with_lookup<T>(&self, view: fn(&LiveImage) -> Lookup<'_>, work: impl FnOnce(Lookup<'_>) -> T) -> T {
        match self {
            Self::Fixed(image) => work(Lookup::Image(image)),
            Self::Live(image) => work(view(&image.read().unwrap_or_else(PoisonError::into_inner))),
        }
    }
}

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

/// Where one step finds its reference.
#[derive(Default)]
pub struct Slot {
    /// Its reference's place in the status.
    pub reference: usize,
    content: ArcSwapOption<Content>,
    version: AtomicU64,
    widest_row: AtomicUsize,
    changed: (Mutex<()>, Condvar),
    stale: Mutex<Stale>,
}

impl Slot {
    pub fn new(reference: usize) -> Arc<Self> {
        Arc::new(Self { reference, ..Default::default() })
    }
    pub fn store(&self, content: Content) {
        self.content.store(Some(Arc::new(content)));
        self.announce_change();
    }

    /// Comes after the change, so that whoever takes the mark also sees that.
    pub fn mark(&self, stale: Stale) {
        self.stale.lock().unwrap_or_else(PoisonError::into_inner).add(stale);
    }

    pub fn take_marks(&self) -> Stale {
        std::mem::take(&mut self.stale.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For a repair, which waits until every reference has loaded.
    pub fn probe_settled(&self, join: &Join, batch: &Batch) -> Result<Matches> {
        self.current()
            .ok_or_else(|| Error::failed("it has not been loaded"))?
            .probe(join, batch, |image| Lookup::Settled(image))
    }

    pub fn set_widest_row(&self, bytes: usize) {
        self.widest_row.store(bytes, Ordering::Relaxed);
    }

    /// The most bytes that a hit adds.
    pub fn widest_row(&self) -> usize {
        self.widest_row.load(Ordering::Relaxed)
    }

    pub fn announce_change(&self) {
        let _held = self.changed.0.lock();
        self.version.fetch_add(1, Ordering::SeqCst);
        self.changed.1.notify_all();
    }

    /// `None` until the first load.
    pub fn current(&self) -> Option<Arc<Content>> {
        self.content.load_full()
    }

    /// Zero until the first load.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    /// Waits for another version than `seen`, until the deadline if there is one.
    pub fn wait_for_change(&self, seen: u64, deadline: Option<Instant>, stop: &Stop) -> Result<()> {
        loop {
            let held = self.changed.0.lock().unwrap_or_else(PoisonError::into_inner);
            if self.version() != seen || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(());
            }
            stop.check()?;
            drop(self.changed.1.wait_timeout(held, Stop::POLL));
        }
    }
}

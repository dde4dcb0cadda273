use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use tenon_core::{Batch, Result, Stop};
use tenon_join::{Image, Join, LiveImage, Lookup, Matches};

pub enum Content {
    Fixed(Box<Image>),
    Live(Arc<RwLock<LiveImage>>),
}

impl Content {
    /// A live image is locked for the whole probe, so a batch sees one state of it.
    pub fn probe(&self, join: &Join, batch: &Batch) -> Result<Matches> {
        match self {
            Self::Fixed(image) => join.probe(batch, Lookup::Image(image)),
            Self::Live(image) => join.probe(batch, Lookup::Live(&image.read().unwrap_or_else(PoisonError::into_inner))),
        }
    }
}

/// Where one step finds its reference.
#[derive(Default)]
pub struct Slot {
    content: ArcSwapOption<Content>,
    version: AtomicU64,
    widest_row: AtomicUsize,
    changed: (Mutex<()>, Condvar),
}

impl Slot {
    pub fn store(&self, content: Content) {
        self.content.store(Some(Arc::new(content)));
        self.announce_change();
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

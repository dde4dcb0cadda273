use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// A request to stop. It is a plain flag, so that a signal handler can raise it.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    flag: Arc<AtomicBool>,
    parent: Option<Arc<Stop>>,
}

impl Stop {
    /// How long anything that waits may go without looking at the flag.
    pub const POLL: Duration = Duration::from_millis(50);

    pub fn flag(&self) -> Arc<AtomicBool> {
        self.flag.clone()
    }

    /// A stop that follows this one, and can also be raised alone.
    pub fn child(&self) -> Self {
        Self { flag: Arc::default(), parent: Some(Arc::new(self.clone())) }
    }

    /// The one that all its parents follow.
    pub fn root(&self) -> &Self {
        self.parent.as_ref().map_or(self, |parent| parent.root())
    }

    pub fn raise(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.flag.load(Ordering::Relaxed) || self.parent.as_ref().is_some_and(|parent| parent.is_raised())
    }

    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::stopped()) } else { Ok(()) }
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(left) = duration.checked_sub(started.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(Self::POLL));
        }
        self.check()
    }
}

/// Waits that double from 200 ms to 30 s, with jitter so that workers do not return in step.
#[derive(Debug, Default)]
pub struct Backoff {
    attempts: u32,
}

impl Backoff {
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    pub fn next_wait(&mut self) -> Duration {
        let longest = (200u64 << self.attempts.min(10)).min(30_000);
        self.attempts += 1;
        Duration::from_millis(fastrand::u64(longest * 3 / 4..=longest))
    }
}

//! Waits for a server that is down at the start.

use std::time::{Duration, Instant};

use tenon_core::{Backoff, ErrorKind, Result, Stop};
use tenon_plan::Plan;

/// For a command that is meant to end.
const USUAL_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Patience {
    /// `None` if it has no end.
    wait: Option<Duration>,
    stop: Stop,
}

impl Patience {
    pub fn new(plan: &Plan, once: bool, stop: &Stop) -> Self {
        let is_finite = once || !plan.source.kind.can.tell_time;
        Self { wait: plan.wait.or(is_finite.then_some(USUAL_WAIT)), stop: stop.clone() }
    }

    /// Tries again for as long as all of the problems are transient.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let mut backoff = Backoff::default();
        loop {
            let error = match attempt() {
                Err(error) if error.clone().into_list().iter().all(|one| one.kind() == ErrorKind::Transient) => error,
                outcome => return outcome,
            };
            let left = self.wait.map_or(Duration::MAX, |wait| wait.saturating_sub(started.elapsed()));
            if left.is_zero() {
                // It has had its time, so no outer loop tries it again.
                return Err(error.with_kind(ErrorKind::Failed).of_the_run());
            }
            let wait = backoff.next_wait().min(left);
            tracing::warn!(attempt = backoff.attempts(), "{error}; trying again in {wait:.1?}");
            self.stop.sleep(wait)?;
        }
    }
}

//! A queue between two threads that holds a bounded number of bytes, so that a slow sink slows the source.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tenon_core::{Error, Result};

/// What an item weighs besides its rows, so that empty ones are bounded too.
pub const OVERHEAD: usize = 4096;

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    closed: bool,
}

/// Either end. Dropping one closes the queue.
pub struct End<T> {
    shared: Arc<Shared<T>>,
    capacity: usize,
}

pub enum Received<T> {
    Item(T),
    Nothing,
    Closed,
}

pub fn bounded<T>(capacity: usize) -> (End<T>, End<T>) {
    let state = Mutex::new(State { items: VecDeque::new(), bytes: 0, closed: false });
    let shared = Arc::new(Shared { state, changed: Condvar::new() });
    (End { shared: shared.clone(), capacity }, End { shared, capacity })
}

impl<T> End<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for room. The last item in may go past the capacity, so that one of any size fits.
    pub fn send(&self, bytes: usize, item: T) -> Result<()> {
        let full = |state: &mut State<T>| !state.closed && state.bytes >= self.capacity;
        let mut state = self.shared.changed.wait_while(self.lock(), full).unwrap_or_else(PoisonError::into_inner);
        if state.closed {
            return Err(Error::stopped());
        }
        state.bytes += bytes + OVERHEAD;
        state.items.push_back((item, bytes + OVERHEAD));
        self.shared.changed.notify_all();
        Ok(())
    }

    /// What was sent before the queue closed still arrives.
    pub fn receive(&self, timeout: Duration) -> Received<T> {
        let empty = |state: &mut State<T>| !state.closed && state.items.is_empty();
        let waited = self.shared.changed.wait_timeout_while(self.lock(), timeout, empty);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match state.items.pop_front() {
            Some((item, bytes)) => {
                state.bytes -= bytes;
                self.shared.changed.notify_all();
                Received::Item(item)
            }
            None if state.closed => Received::Closed,
            None => Received::Nothing,
        }
    }
}

impl<T> Drop for End<T> {
    fn drop(&mut self) {
        self.lock().closed = true;
        self.shared.changed.notify_all();
    }
}

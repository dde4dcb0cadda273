use std::sync::Mutex;

use tenon_core::lock;

/// Connections that are in a clean state, for whichever thread needs one next.
pub struct Pool<C>(Mutex<Vec<C>>);

impl<C> Default for Pool<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C> Pool<C> {
    /// The one that was last in use.
    pub fn take(&self) -> Option<C> {
        lock(&self.0).pop()
    }

    pub fn put(&self, connection: C) {
        lock(&self.0).push(connection);
    }

    /// Closes all but that many.
    pub fn shrink_to(&self, count: usize) {
        let mut idle = lock(&self.0);
        let surplus = idle.len().saturating_sub(count);
        idle.drain(..surplus);
    }
}

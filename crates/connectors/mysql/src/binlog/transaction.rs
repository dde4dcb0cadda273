use tenon_database::{Changes, Tracked};

use crate::point::{Point, TransactionId};

pub struct Transaction {
    pub id: TransactionId,
    /// When it committed, in microseconds.
    pub time: i64,
    /// Whether it lasts until a commit. Otherwise its first statement is all of it.
    pub is_explicit: bool,
    /// Whether its statement is the announcement or the rollback of an ALTER, and so changes nothing.
    pub is_void: bool,
    /// Whether it may end by being prepared, and be committed or rolled back later.
    pub is_xa: bool,
}

impl Transaction {
    /// The tables whose targets do not hold it yet.
    pub fn wanted_by<'a>(&'a self, changes: &'a Changes<'_, Point>) -> impl Iterator<Item = usize> + 'a {
        (0..changes.tables.len()).filter(|&at| self.is_wanted_by(&changes.tables[at]))
    }

    pub fn is_wanted_by(&self, tracked: &Tracked<Point>) -> bool {
        !self.is_void && !tracked.held.contains(&self.id)
    }
}

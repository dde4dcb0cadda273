//! Takes back the rows of a rollback. The log has those if the transaction also did something that cannot be undone, such
//! as creating a temporary table, and says so only afterwards.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_core::{Error, Result};
use tenon_database::{Changes, Mark};

use super::transaction::Transaction;
use crate::point::Point;

/// For a transaction whose rows had gone too far to be taken back, and is read again: its id, and which of its rows events
/// to pass over. It outlasts an attempt.
#[derive(Default)]
pub struct Undone(Mutex<(String, Vec<Range<u64>>)>);

impl Undone {
    fn lock(&self) -> MutexGuard<'_, (String, Vec<Range<u64>>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Rollbacks<'a> {
    undone: &'a Undone,
    /// What that was when the log was opened.
    known: (String, Vec<Range<u64>>),
    is_known: bool,
    /// How many rows events the transaction has had, and how many it had after the last that was of use.
    events: u64,
    last_used: u64,
    /// Each with the number of events before it.
    savepoints: Vec<(String, u64, Mark)>,
}

impl<'a> Rollbacks<'a> {
    pub fn new(undone: &'a Undone) -> Self {
        Self { undone, known: undone.lock().clone(), is_known: false, events: 0, last_used: 0, savepoints: Vec::new() }
    }

    pub fn begin(&mut self, transaction: &Transaction) {
        self.is_known = !self.known.1.is_empty() && self.known.0 == transaction.id.to_string();
        self.events = 0;
        self.last_used = 0;
        self.savepoints.clear();
    }

    /// Counts a rows event, and returns whether to read it.
    pub fn admits(&mut self, is_of_use: bool) -> bool {
        let number = self.events;
        self.events += 1;
        let is_admitted = is_of_use && !(self.is_known && self.known.1.iter().any(|events| events.contains(&number)));
        if is_admitted {
            self.last_used = self.events;
        }
        is_admitted
    }

    pub fn savepoint(&mut self, name: &str, changes: &Changes<'_, Point>) {
        let name = name.to_lowercase();
        self.savepoints.retain(|(earlier, ..)| *earlier != name);
        self.savepoints.push((name, self.events, changes.mark()));
    }

    /// To a savepoint that is not in the log, it goes back to the beginning, since that is where it was set.
    pub fn roll_back(
        &mut self,
        to: Option<&str>,
        transaction: &Transaction,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let to = to.map(str::to_lowercase);
        let savepoint = self.savepoints.iter().find(|(name, ..)| Some(name) == to.as_ref());
        let first = savepoint.map_or(0, |(_, events, _)| *events);
        if self.last_used <= first || changes.undo(savepoint.map(|(.., mark)| mark)) {
            return Ok(());
        }
        let mut events = if self.is_known { self.known.1.clone() } else { Vec::new() };
        events.push(first..self.events);
        *self.undone.lock() = (transaction.id.to_string(), events);
        Err(Error::restart(format!(
            "transaction {}: reading it again, without the rows that it rolled back",
            transaction.id
        )))
    }
}

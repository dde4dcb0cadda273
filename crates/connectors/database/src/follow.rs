//! Paces the reading of a log: when to send what has been gathered, when to look at the catalog, and when to end.

use std::time::{Duration, Instant};

use tenon_core::{Error, ErrorKind, Result, Stop};

use crate::{Blame, Changes, Definition, LogReader, Point, Server, group};

/// Small transactions are gathered for this long, so that a trickle still makes batches.
const LINGER: Duration = Duration::from_millis(50);
/// How long a stop waits for the end of the transaction in hand.
const GRACE: Duration = Duration::from_secs(5);

/// What the catalog said of a table that the log has not brought there yet.
struct Expected<P> {
    /// By this point the log has had its chance.
    by: P,
    tracked: Definition,
    catalog: Result<Definition>,
}

pub(crate) struct Follower<'a, S: Server> {
    pub changes: Changes<'a, S::Point>,
    stop: &'a Stop,
    server: &'a S,
    until: Option<S::Point>,
    /// Whether a table is waiting to join.
    is_interrupted: &'a dyn Fn() -> bool,
    expected: Vec<Option<Expected<S::Point>>>,
    last_look: Instant,
}

impl<'a, S: Server> Follower<'a, S> {
    pub fn new(
        server: &'a S,
        changes: Changes<'a, S::Point>,
        until: Option<S::Point>,
        is_interrupted: &'a dyn Fn() -> bool,
        stop: &'a Stop,
    ) -> Self {
        let expected = changes.tables.iter().map(|_| None).collect();
        Self { changes, stop, server, until, is_interrupted, expected, last_look: Instant::now() }
    }

    /// Returns whether it has reached `until`. Otherwise the set of tables has to change, or the run was stopped.
    pub fn run(&mut self) -> Result<bool> {
        let mut follow = || {
            self.server.check_history(self.changes.tables, self.stop)?;
            self.compare_with_catalog(true)?;
            if self.is_over() {
                return Ok(());
            }
            let from = self.changes.seen().clone();
            self.server.follow(&from, self.stop, &mut |log| self.read(log))
        };
        // Whatever ends it, the transactions that are whole can still be committed.
        match (follow(), self.changes.finish()) {
            (Err(error), _) if error.kind() != ErrorKind::Stopped => Err(error),
            (outcome, finished) => finished.and(outcome).map(|()| self.is_caught_up()),
        }
    }

    fn read(&mut self, log: &mut dyn LogReader<S::Point>) -> Result<()> {
        let mut last_flush = Instant::now();
        let mut stopping = None;
        loop {
            log.read(&mut self.changes)?;
            if !log.is_between_transactions() {
                if self.stop.is_raised() && stopping.get_or_insert_with(Instant::now).elapsed() > GRACE {
                    return Err(Error::stopped());
                }
            } else if self.stop.is_raised() || self.changes.has_outdated || self.is_caught_up() {
                return Ok(());
            } else if last_flush.elapsed() >= LINGER {
                let is_due = S::CATALOG_INTERVAL.is_some_and(|interval| self.last_look.elapsed() >= interval);
                self.compare_with_catalog(is_due)?;
                if self.is_over() {
                    return Ok(());
                }
                self.changes.flush()?;
                self.changes.sweep()?;
                last_flush = Instant::now();
            }
        }
    }

    fn is_caught_up(&self) -> bool {
        self.until.as_ref().is_some_and(|until| self.changes.seen().covers(until))
            && self
                .changes
                .tables
                .iter()
                .all(|tracked| tracked.is_current && tracked.copy.is_none() && !tracked.owes_sweep)
    }

    fn is_over(&self) -> bool {
        self.is_caught_up() || (self.is_interrupted)() || group::due_for_copy(self.changes.tables).is_some()
    }

    /// Looks at the tables that the log has changed, and if `polls` at those that the catalog has.
    fn compare_with_catalog(&mut self, polls: bool) -> Result<()> {
        let polls = polls && S::CATALOG_INTERVAL.is_some();
        let stamps = if polls { self.server.stamps(self.changes.tables, self.stop)? } else { Vec::new() };
        let mut stamps = stamps.into_iter();
        for at in 0..self.expected.len() {
            let tracked = &self.changes.tables[at];
            let stamp = stamps.next().flatten();
            if !tracked.is_current || (polls && (stamp.is_none() || stamp != tracked.stamp)) {
                self.compare(at, stamp).blame(&self.changes.tables[at].table)?;
            }
        }
        if polls {
            self.last_look = Instant::now();
        }
        Ok(())
    }

    fn compare(&mut self, at: usize, stamp: Option<String>) -> Result<()> {
        let tracked = &mut self.changes.tables[at];
        tracked.stamp = None;
        // If the log has changed the table since, it may have gone past what the catalog said.
        let is_relevant = |expected: &Expected<_>| expected.tracked == tracked.definition;
        let expected = match self.expected[at].take().filter(is_relevant) {
            Some(expected) => expected,
            None => {
                let catalog = match self.server.definition(&tracked.table, self.stop) {
                    Err(error) if error.kind() != ErrorKind::Failed => return Err(error),
                    catalog => catalog,
                };
                if let Ok(catalog) = &catalog {
                    tracked.table.check(catalog)?;
                    S::check_unbroken(tracked, catalog)?;
                    let has_same_contents = tracked.definition.contents == catalog.contents;
                    // A copy waits for the log in any case, which may have changes that cancel out.
                    if tracked.copy.is_none() && has_same_contents && S::agree(&tracked.definition, catalog) {
                        tracked.confirm(catalog.clone());
                        tracked.stamp = stamp;
                        return Ok(());
                    }
                }
                Expected { by: self.server.now(self.stop)?, tracked: tracked.definition.clone(), catalog }
            }
        };
        tracked.is_current = false;
        if !self.changes.seen().covers(&expected.by) {
            self.expected[at] = Some(expected);
            return Ok(());
        }
        self.changes.alter(at, self.server.reconcile(&self.changes.tables[at], expected.catalog?, self.stop)?)?;
        self.changes.advance(|_| ());
        self.changes.tables[at].is_current = true;
        Ok(())
    }
}

//! Turns the log's entries into the captured tables' changes, a transaction at a time.

use tenon_core::{Error, ErrorKind, RESYNC, Result};
use tenon_database::Changes;

use super::Lookups;
use super::event::{Entry, Query};
use super::rows::{RowReader, RowsEvent};
use super::statements::{StatementReader, miss_changes};
use super::transaction::Transaction;
use super::undo::{Rollbacks, Undone};
use super::xa::Undecided;
use crate::Dialect;
use crate::ddl::{Control, Statement};
use crate::point::{Offset, Point};
use crate::wire::malformed;

pub struct Capture<'a> {
    dialect: Dialect,
    lookups: &'a dyn Lookups,
    open: Option<Transaction>,
    rows: RowReader<'a>,
    statements: StatementReader<'a>,
    rollbacks: Rollbacks<'a>,
    undecided: Undecided,
    has_incident: bool,
    /// How many transactions have ended.
    pub commits: u64,
}

impl<'a> Capture<'a> {
    pub fn new(dialect: Dialect, lookups: &'a dyn Lookups, undone: &'a Undone) -> Self {
        Self {
            dialect,
            lookups,
            open: None,
            rows: RowReader::new(dialect, lookups),
            statements: StatementReader::new(dialect, lookups),
            rollbacks: Rollbacks::new(undone),
            undecided: Undecided::default(),
            has_incident: false,
            commits: 0,
        }
    }

    pub fn is_between_transactions(&self) -> bool {
        self.open.is_none()
    }

    pub fn take(&mut self, entry: Entry<'_>, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        let is_xa = self.open.as_ref().is_some_and(|open| open.is_xa);
        if is_xa {
            self.undecided.keep(&entry);
        }
        let outcome = match entry {
            Entry::Begin(transaction) => self.begin(transaction, changes),
            // In one phase.
            Entry::Commit if is_xa => {
                self.undecided.prepare();
                self.commit_xa(&self.undecided.id.clone(), end, changes)
            }
            Entry::Commit => self.commit(end, changes),
            Entry::PrepareXa => {
                self.undecided.prepare();
                self.commit(end, changes)
            }
            Entry::Statement(query) => self.statement(&query, end, changes),
            Entry::TableMap { .. } | Entry::Rows { .. } if is_xa => Ok(()),
            Entry::TableMap { .. } | Entry::Rows { .. } => self.change(entry, end, changes),
            // MariaDB sends one even from before the position, and says so only afterwards.
            Entry::Incident if self.dialect.is_mariadb && self.open.is_none() => {
                self.has_incident = true;
                Ok(())
            }
            Entry::Incident => Err(incident()),
            Entry::Arrived => {
                self.has_incident = false;
                Ok(())
            }
            Entry::Harmless => {
                if self.open.is_none() && matches!(changes.seen(), Point::File(..)) {
                    changes.advance(|seen| seen.pass(None, end));
                }
                Ok(())
            }
        };
        outcome.map_err(|error| match &self.open {
            Some(open) if error.kind() == ErrorKind::Failed => error.within(format_args!("transaction {}", open.id)),
            _ => error,
        })
    }

    fn begin(&mut self, transaction: Transaction, changes: &Changes<'_, Point>) -> Result<()> {
        if self.has_incident {
            return Err(incident());
        }
        if self.open.is_some() {
            return Err(Error::transient("a transaction in the log was cut short by the next"));
        }
        let open = self.open.insert(transaction);
        self.rollbacks.begin(open);
        if open.is_xa {
            self.undecided.begin();
        }
        let seen = changes.seen();
        // It would be taken for one that the targets hold.
        if matches!(seen, Point::Mariadb(_)) && seen.contains(&open.id) {
            return Err(Error::failed(format!("it follows {seen}, so the GTIDs of its domain are out of order"))
                .with_help(format!("turn on gtid_strict_mode, and {RESYNC}")));
        }
        Ok(())
    }

    fn commit(&mut self, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        changes.settle_followed()?;
        let ended = self.open.take().ok_or_else(malformed)?;
        changes.advance(|seen| seen.pass(Some(&ended.id), end));
        self.rows.end_transaction();
        self.commits += 1;
        Ok(())
    }

    /// Delivers what it changed as the open transaction's, and ends that.
    fn commit_xa(&mut self, id: &str, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        let open = self.open.as_ref().ok_or_else(malformed)?;
        let wanting = Vec::from_iter(open.wanted_by(changes));
        let mut until = changes.seen().clone();
        until.pass(Some(&open.id), end);
        let lookups = self.lookups;
        match self.undecided.take(id) {
            Some(entries) => entries.replay(|entry| self.change(entry, end, changes))?,
            None if wanting.is_empty() => {}
            None if lookups.replay_xa(id, &until, &mut |entry, _| self.change(entry, end, changes))? => {}
            None => {
                for at in wanting {
                    miss_changes(at, "it commits an XA transaction whose rows are in a log that was purged", changes)?;
                }
            }
        }
        self.commit(end, changes)
    }

    /// Takes an entry from the inside of a transaction.
    fn change(&mut self, entry: Entry<'_>, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        let open = self.open.as_ref().ok_or_else(malformed)?;
        match entry {
            Entry::TableMap { id, body } => self.rows.map(id, body, open, changes),
            Entry::Rows { id, change, is_compressed, body } => {
                match self.rollbacks.admits(self.rows.has_use_for(id)?) {
                    true => self.rows.read(&RowsEvent { id, change, is_compressed, body }, open, end, changes),
                    false => Ok(()),
                }
            }
            Entry::Statement(query) => {
                self.apply(&super::parse(&query, self.dialect, self.lookups)?, query.sql, end, changes)
            }
            _ => Ok(()),
        }
    }

    fn statement(&mut self, query: &Query<'_>, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        let statement = super::parse(query, self.dialect, self.lookups)?;
        let open = self.open.as_mut().ok_or_else(malformed)?;
        match statement.control() {
            Some(Control::Begin) => open.is_explicit = true,
            Some(Control::XaStart) => {
                open.is_explicit = true;
                open.is_xa = true;
                self.undecided.begin();
            }
            Some(Control::XaEnd(id)) => self.undecided.id = id,
            Some(Control::Commit) => return self.commit(end, changes),
            Some(Control::XaCommit(id)) => {
                if open.is_xa {
                    self.undecided.prepare();
                }
                return self.commit_xa(&id, end, changes);
            }
            Some(Control::XaRollback(id)) => {
                self.undecided.take(&id);
                return self.commit(end, changes);
            }
            Some(Control::Rollback) => {
                self.rollbacks.roll_back(None, open, changes)?;
                return self.commit(end, changes);
            }
            _ if open.is_xa => {}
            _ if open.is_explicit => self.apply(&statement, query.sql, end, changes)?,
            _ => self.apply(&statement, query.sql, end, changes).and_then(|()| self.commit(end, changes))?,
        }
        Ok(())
    }

    fn apply(
        &mut self,
        statement: &Statement<'_>,
        sql: &[u8],
        end: &Offset,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let open = self.open.as_ref().ok_or_else(malformed)?;
        match statement.control() {
            Some(Control::Savepoint(name)) => self.rollbacks.savepoint(name, changes),
            Some(Control::RollbackTo(name)) => self.rollbacks.roll_back(Some(name), open, changes)?,
            Some(_) => {}
            None => {
                for at in self.statements.read(statement, sql, open, end, changes)? {
                    self.rows.forget(at);
                }
            }
        }
        Ok(())
    }
}

fn incident() -> Error {
    Error::failed("the log has an INCIDENT event: the server lost changes").with_help(RESYNC)
}

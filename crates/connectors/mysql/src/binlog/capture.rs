//! Turns the log's entries into the captured tables' changes.

use std::collections::{HashMap, HashSet};

use tenon_core::{Context, Detail, Error, ErrorKind, Op, RESYNC, Result, text};
use tenon_database::Changes;

use super::event::{Change, Entry, mapped_name};
use super::layout::{Image, Layout};
use super::transaction::Transaction;
use super::{Lookups, mariadb};
use crate::Dialect;
use crate::ddl::{Control, Draft, Effect, Shadows, Statement};
use crate::point::{Offset, Point};
use crate::wire::{Cursor, malformed};

pub struct Capture<'a> {
    dialect: Dialect,
    lookups: &'a dyn Lookups,
    open: Option<Transaction>,
    /// Whether the open transaction has changed a captured table.
    has_rows: bool,
    /// The captured tables behind each id of this transaction.
    table_ids: HashMap<u64, Vec<usize>>,
    /// Each table's, with the bytes of the event that it was read from, which nearly always repeat.
    layouts: HashMap<usize, (Vec<u8>, Layout)>,
    shadows: HashMap<usize, Shadows>,
    /// The XA transactions that were seen to change no captured table.
    harmless_xa: HashSet<String>,
    has_incident: bool,
    has_warned_of_statements: bool,
    inflated: Vec<u8>,
}

impl<'a> Capture<'a> {
    pub fn new(dialect: Dialect, lookups: &'a dyn Lookups) -> Self {
        let (table_ids, layouts, shadows, harmless_xa, has_incident, has_warned_of_statements) = Default::default();
        Self {
            dialect,
            lookups,
            open: None,
            has_rows: false,
            table_ids,
            layouts,
            shadows,
            harmless_xa,
            has_incident,
            has_warned_of_statements,
            inflated: Vec::new(),
        }
    }

    pub fn is_between_transactions(&self) -> bool {
        self.open.is_none()
    }

    pub fn take(&mut self, entry: Entry<'_>, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        let outcome = match entry {
            Entry::Begin(transaction) => self.begin(transaction, changes),
            Entry::Commit => self.commit(end, changes),
            Entry::PrepareXa => {
                self.refuse_if_captured("a prepared XA transaction").and_then(|()| self.commit(end, changes))
            }
            Entry::Statement(query) => super::parse(&query, self.dialect, self.lookups)
                .and_then(|statement| self.statement(&statement, query.sql, end, changes)),
            Entry::TableMap { id, body } => self.map_table(id, body, changes),
            Entry::Rows { id, change, is_compressed, body } => self.rows(id, change, is_compressed, body, changes),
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
        let seen = changes.seen();
        // It would be taken for one that the targets hold.
        if matches!(seen, Point::Mariadb(_)) && seen.contains(&open.id) {
            return Err(Error::failed(format!("it follows {seen}, so the GTIDs of its domain are out of order"))
                .with_help(format!("turn on gtid_strict_mode, and {RESYNC}")));
        }
        Ok(())
    }

    fn commit(&mut self, end: &Offset, changes: &mut Changes<'_, Point>) -> Result<()> {
        let ended = self.open.take().ok_or_else(malformed)?;
        changes.advance(|seen| seen.pass(Some(&ended.id), end));
        self.table_ids.clear();
        self.has_rows = false;
        Ok(())
    }

    fn refuse_if_captured(&self, what: &str) -> Result<()> {
        if self.has_rows {
            return Err(Error::failed(format!("{what} changes a captured table, which Tenon does not handle"))
                .with_help(RESYNC));
        }
        Ok(())
    }

    /// The tables whose targets do not hold the open transaction yet.
    fn wanting(&self, changes: &Changes<'_, Point>) -> Result<Vec<usize>> {
        let open = self.open.as_ref().ok_or_else(malformed)?;
        Ok((0..changes.tables.len())
            .filter(|&at| !open.is_void && !changes.tables[at].held.contains(&open.id))
            .collect())
    }

    fn statement(
        &mut self,
        statement: &Statement<'_>,
        sql: &[u8],
        end: &Offset,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(malformed)?;
        let is_explicit = open.is_explicit;
        match statement.control() {
            Some(Control::Begin) => {
                open.is_explicit = true;
                return Ok(());
            }
            Some(Control::Commit) => return self.commit(end, changes),
            // It is logged, with the rows that it undoes, only beside changes to a table without transactions.
            Some(Control::Rollback) => {
                return self.refuse_if_captured("a logged ROLLBACK").and_then(|()| self.commit(end, changes));
            }
            Some(Control::RollbackTo) => return self.refuse_if_captured("a logged ROLLBACK TO SAVEPOINT"),
            None => {}
        }
        self.watch_xa(statement, changes)?;
        if statement.changes_rows() && !std::mem::replace(&mut self.has_warned_of_statements, true) {
            tracing::warn!(
                "a session logs statements, not rows, so what they change through views or triggers is missed"
            );
        }
        for at in self.wanting(changes)? {
            let followed = self.follow(statement, at, end, changes);
            followed.within(text::excerpt(sql)).within(&changes.tables[at].table)?;
        }
        if is_explicit { Ok(()) } else { self.commit(end, changes) }
    }

    /// The rows of an XA transaction are logged when it is prepared, which may be before a copy that did not see them.
    fn watch_xa(&mut self, statement: &Statement<'_>, changes: &Changes<'_, Point>) -> Result<()> {
        let wanting = self.wanting(changes)?;
        self.harmless_xa.extend(statement.xa_id("END").filter(|_| wanting.len() == changes.tables.len()));
        statement.xa_id("ROLLBACK").inspect(|id| _ = self.harmless_xa.remove(id));
        let Some(id) = statement.xa_id("COMMIT").filter(|id| !self.harmless_xa.remove(id) && !wanting.is_empty())
        else {
            return Ok(());
        };
        let tables = Vec::from_iter(wanting.into_iter().map(|at| &changes.tables[at].table));
        match self.lookups.was_changed_by_xa(&id, changes.seen(), &tables)? {
            Some(false) => Ok(()),
            _ => Err(Error::failed(
                "it commits an XA transaction that was prepared before the copy, which may have missed its rows",
            )
            .with_help(RESYNC)),
        }
    }

    fn follow(
        &mut self,
        statement: &Statement<'_>,
        at: usize,
        end: &Offset,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let table = &changes.tables[at].table;
        let definition = &changes.tables[at].definition;
        if statement.adds_cascade(table) {
            tracing::warn!(%table, "{table}: a new foreign key cascades, and the server does not log what a cascade changes");
        }
        let alteration = match statement.effect(table, definition, self.shadows.entry(at).or_default()) {
            Effect::None => return Ok(()),
            Effect::Truncate => return changes.truncate(at),
            Effect::Altered(alteration) => alteration,
            Effect::Swapped(kind) => {
                let mut swap = changes.seen().clone();
                swap.pass(self.open.as_ref().map(|open| &open.id), end);
                Draft::of(&self.lookups.swapped_in(table, &swap)?).into_alteration(definition, Some(kind))
            }
            Effect::Unhandled(what) => {
                return Err(Error::failed(format!("Tenon does not follow {what}")).with_help(RESYNC));
            }
        };
        self.layouts.remove(&at);
        changes.alter(at, alteration)
    }

    fn map_table(&mut self, id: u64, mut body: Cursor<'_>, changes: &Changes<'_, Point>) -> Result<()> {
        let (database, name) = mapped_name(&mut body)?;
        let mut places = self.wanting(changes)?;
        places.retain(|&at| self.dialect.is_table(&changes.tables[at].table, &database, &name));
        for &at in &places {
            if self.layouts.get(&at).is_none_or(|(known, _)| known != body.0) {
                let tracked = &changes.tables[at];
                let layout = Layout::new(tracked, body, self.dialect, self.lookups).within(&tracked.table)?;
                self.layouts.insert(at, (body.0.to_vec(), layout));
            }
        }
        self.table_ids.insert(id, places);
        Ok(())
    }

    fn rows(
        &mut self,
        id: u64,
        change: Change,
        is_compressed: bool,
        body: Cursor<'_>,
        changes: &mut Changes<'_, Point>,
    ) -> Result<()> {
        let open = self.open.as_ref().ok_or_else(malformed)?;
        for &at in self.table_ids.get(&id).ok_or_else(malformed)? {
            self.has_rows = true;
            let (_, layout) = self.layouts.get_mut(&at).ok_or_else(malformed)?;
            let mut body = body;
            let mut decode = || {
                layout.check_whole_rows(&mut body, change)?;
                let rows = if is_compressed { Cursor(mariadb::inflate(body.0, &mut self.inflated)?) } else { body };
                push_rows(layout, change, rows, open, at, changes)
            };
            decode().within(&changes.tables[at].table)?;
        }
        Ok(())
    }
}

fn incident() -> Error {
    Error::failed("the log has an INCIDENT event: the server lost changes").with_help(RESYNC)
}

fn push_rows(
    layout: &mut Layout,
    change: Change,
    mut body: Cursor<'_>,
    transaction: &Transaction,
    at: usize,
    changes: &mut Changes<'_, Point>,
) -> Result<()> {
    let position =
        if changes.tables[at].table.reports(Detail::Position) { transaction.id.to_string() } else { String::new() };
    let mut first = Image::default();
    let mut second = Image::default();
    while !body.0.is_empty() {
        layout.split(&mut body, &mut first)?;
        let rows: &[(Op, &Image<'_>)] = match change {
            Change::Insert => &[(Op::Insert, &first)],
            Change::Delete => &[(Op::Delete, &first)],
            Change::Update | Change::PartialUpdate => {
                if change == Change::PartialUpdate {
                    second.patched = layout.read_patched(&mut body, &first)?;
                }
                layout.split(&mut body, &mut second)?;
                match changes.tables[at].key.iter().all(|&column| first.values[column] == second.values[column]) {
                    true => &[(Op::Update, &second)],
                    false => &[(Op::Delete, &first), (Op::Insert, &second)],
                }
            }
        };
        for (op, image) in rows {
            changes.push(at, *op, (transaction.time, &position), |rows| layout.push(image, rows))?;
        }
    }
    Ok(())
}

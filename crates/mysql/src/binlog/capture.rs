//! Gathers the captured tables' changes into batches, and marks where transactions end.

use std::collections::HashMap;

use tenon_core::{
    Batch, Context, Data, Detail, DetailsBuilder, Error, ErrorKind, Event, Feed, Op, Result, RowsBuilder, Value, text,
};

use super::layout::{Image, Layout};
use super::statement::{self, Control, Effect};
use crate::gtid::{GtidSet, Origin};
use crate::table::{COPY_AFRESH, Table};
use crate::wire::{Cursor, malformed};

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Insert,
    Update,
    PartialUpdate,
    Delete,
}

pub struct Capture<'a> {
    tables: Vec<Captured<'a>>,
    feed: &'a mut dyn Feed,
    /// Every transaction that all targets hold, or that has been read to its end.
    seen: GtidSet,
    /// Whether `seen` has grown since the last checkpoints.
    advanced: bool,
    transaction: Option<Transaction>,
    /// The captured tables behind each id of this transaction.
    table_ids: HashMap<u64, Vec<usize>>,
}

struct Transaction {
    origin: Origin,
    number: u64,
    /// When it committed, in milliseconds.
    time: i64,
    /// Whether it said BEGIN. Without that, its first statement is all of it.
    explicit: bool,
    has_rows: bool,
}

impl std::fmt::Display for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.origin, self.number)
    }
}

struct Captured<'a> {
    table: &'a Table,
    held: GtidSet,
    /// With the bytes of the event that it was read from, which nearly always repeat.
    layout: Option<(Vec<u8>, Layout)>,
    rows: RowsBuilder,
    ops: Vec<Op>,
    details: DetailsBuilder,
    /// How many of the gathered rows belong to transactions that have ended.
    whole: usize,
    /// Whether part of the open transaction has been sent.
    spilled: bool,
    invalid_dates: u64,
}

impl<'a> Capture<'a> {
    pub fn new(tables: &'a [Table], held: Vec<GtidSet>, feed: &'a mut dyn Feed) -> Self {
        let seen = held.iter().cloned().reduce(|all, one| all.intersection(&one)).unwrap_or_default();
        let tables = tables.iter().zip(held).map(|(table, held)| Captured {
            table,
            held,
            layout: None,
            rows: RowsBuilder::new(table.schema.clone()),
            ops: Vec::new(),
            details: DetailsBuilder::new(
                [Detail::Time].into_iter().chain(table.reports_positions.then_some(Detail::Position)),
            ),
            whole: 0,
            spilled: false,
            invalid_dates: 0,
        });
        Self { tables: tables.collect(), feed, seen, advanced: false, transaction: None, table_ids: HashMap::new() }
    }

    pub fn seen(&self) -> &GtidSet {
        &self.seen
    }

    pub fn is_between_transactions(&self) -> bool {
        self.transaction.is_none()
    }

    pub fn locate(&self, error: Error) -> Error {
        match &self.transaction {
            Some(open) if error.kind() == ErrorKind::Failed => error.within(format_args!("transaction {open}")),
            _ => error,
        }
    }

    pub fn begin(&mut self, origin: Origin, number: u64, time: i64) -> Result<()> {
        if self.transaction.is_some() {
            return Err(Error::transient("a transaction in the log was cut short by the next"));
        }
        self.transaction = Some(Transaction { origin, number, time, explicit: false, has_rows: false });
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let ended = self.transaction.take().ok_or_else(malformed)?;
        self.seen.insert(&ended.origin, ended.number, ended.number);
        self.advanced = true;
        self.table_ids.clear();
        for table in &mut self.tables {
            (table.whole, table.spilled) = (table.ops.len(), false);
        }
        Ok(())
    }

    pub fn prepare_xa(&mut self) -> Result<()> {
        self.refuse_if_captured("a prepared XA transaction")?;
        self.commit()
    }

    fn refuse_if_captured(&self, what: &str) -> Result<()> {
        if self.transaction.as_ref().is_some_and(|open| open.has_rows) {
            return Err(Error::failed(format!("{what} changes a captured table, which Tenon does not handle"))
                .with_help(COPY_AFRESH));
        }
        Ok(())
    }

    /// The tables whose targets do not hold the open transaction yet.
    fn wanting(&self) -> Result<Vec<usize>> {
        let Transaction { origin, number, .. } = self.transaction.as_ref().ok_or_else(malformed)?;
        Ok((0..self.tables.len()).filter(|&at| !self.tables[at].held.contains(origin, *number, *number)).collect())
    }

    pub fn statement(&mut self, database: &str, sql: &[u8]) -> Result<()> {
        let open = self.transaction.as_mut().ok_or_else(malformed)?;
        let explicit = open.explicit;
        let parsed = statement::parse(sql);
        match parsed.control() {
            Some(Control::Begin) => {
                open.explicit = true;
                return Ok(());
            }
            Some(Control::Commit) => return self.commit(),
            // It is logged, with the rows that it undoes, only beside changes to a table without transactions.
            Some(Control::Rollback) => {
                return self.refuse_if_captured("a logged ROLLBACK").and_then(|()| self.commit());
            }
            Some(Control::RollbackTo) => return self.refuse_if_captured("a logged ROLLBACK TO SAVEPOINT"),
            None => {}
        }
        for number in self.wanting()? {
            let table = self.tables[number].table;
            match parsed.effect(database, table) {
                Effect::None => {}
                Effect::AddsCascade => {
                    tracing::warn!("{table}: a new foreign key cascades, and MySQL does not log what a cascade changes")
                }
                Effect::Truncate => {
                    self.spill(number)?;
                    self.feed.send(number, Event::Truncate)?;
                }
                Effect::Unhandled(what) => {
                    let message = format!("{table}: Tenon does not follow {what}: {}", text::excerpt(sql));
                    return Err(Error::failed(message).with_help(COPY_AFRESH));
                }
            }
        }
        if explicit { Ok(()) } else { self.commit() }
    }

    pub fn map_table(&mut self, id: u64, mut body: Cursor<'_>) -> Result<()> {
        let (_flags, database, _) = (body.int(2)?, String::from_utf8_lossy(body.prefixed(1)?), body.byte()?);
        let (name, _) = (String::from_utf8_lossy(body.prefixed(1)?), body.byte()?);
        let mut numbers = self.wanting()?;
        numbers.retain(|&number| self.tables[number].table.is_named(&database, &name));
        for &number in &numbers {
            let captured = &mut self.tables[number];
            if captured.layout.as_ref().is_none_or(|(known, _)| known != body.0) {
                captured.layout = Some((body.0.to_vec(), Layout::new(captured.table, body).within(captured.table)?));
            }
        }
        self.table_ids.insert(id, numbers);
        Ok(())
    }

    pub fn rows(&mut self, id: u64, change: Change, body: Cursor<'_>) -> Result<()> {
        for at in 0..self.table_ids.get(&id).ok_or_else(malformed)?.len() {
            let number = self.table_ids[&id][at];
            let (open, captured) = (self.transaction.as_mut().ok_or_else(malformed)?, &mut self.tables[number]);
            open.has_rows = true;
            captured.decode(change, body, open).inspect_err(|_| captured.rows.discard_row()).within(captured.table)?;
            if captured.rows.is_full() {
                self.spill(number)?;
            }
        }
        Ok(())
    }

    /// Sends all of a table's rows in the middle of a transaction, with a checkpoint where that began.
    fn spill(&mut self, number: usize) -> Result<()> {
        let rest = self.send_whole(number)?;
        self.tables[number].spilled = true;
        self.feed.send(number, Event::Changes(rest))
    }

    /// Sends the rows of ended transactions and their checkpoint, and returns the other rows.
    fn send_whole(&mut self, number: usize) -> Result<Batch> {
        let captured = &mut self.tables[number];
        // If the rows cannot be finished they are gone, and no checkpoint may follow.
        let rows = captured.rows.finish().inspect_err(|_| captured.spilled = true).within(captured.table)?;
        let (ops, details) = (std::mem::take(&mut captured.ops), captured.details.finish()?);
        let (all, whole) = (Batch { data: Data::Rows(rows), ops, details }, std::mem::take(&mut captured.whole));
        if !captured.spilled {
            self.feed.send(number, Event::Changes(all.slice(0, whole)?))?;
            let count = std::mem::take(&mut captured.invalid_dates);
            self.feed.send(number, Event::Counted { reason: crate::INVALID_DATES, count })?;
            self.feed
                .send(number, Event::Checkpoint(captured.table.progress(&captured.held.union(&self.seen), None)))?;
        }
        all.slice(whole, all.len() - whole)
    }

    /// Only between transactions.
    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.advanced) { self.flush_whole_transactions() } else { Ok(()) }
    }

    /// Drops the rows of an open transaction, so nothing may be read after it unless there is none.
    pub fn flush_whole_transactions(&mut self) -> Result<()> {
        for number in 0..self.tables.len() {
            if !self.tables[number].spilled {
                self.send_whole(number)?;
            }
        }
        Ok(())
    }
}

impl Captured<'_> {
    fn decode(&mut self, change: Change, mut body: Cursor<'_>, transaction: &Transaction) -> Result<()> {
        let gtid = if self.table.reports_positions { transaction.to_string() } else { String::new() };
        let detail =
            |detail| if detail == Detail::Time { Value::Int(transaction.time) } else { Value::Bytes(gtid.as_bytes()) };
        let (_, layout) = self.layout.as_mut().ok_or_else(malformed)?;
        if change == Change::PartialUpdate {
            return Err(Error::failed("an update was logged under binlog_row_value_options=PARTIAL_JSON")
                .with_help(format!("turn that off in every session; then {COPY_AFRESH}")));
        }
        layout.check_whole_rows(&mut body, if change == Change::Update { 2 } else { 1 })?;
        let (mut first, mut second) = (Image::new(), Image::new());
        while !body.0.is_empty() {
            layout.split(&mut body, &mut first)?;
            let changes: &[(Op, &Image<'_>)] = match change {
                Change::Insert => &[(Op::Insert, &first)],
                Change::Delete => &[(Op::Delete, &first)],
                Change::Update | Change::PartialUpdate => {
                    layout.split(&mut body, &mut second)?;
                    match self.table.key.iter().all(|&column| first[column] == second[column]) {
                        true => &[(Op::Update, &second)],
                        false => &[(Op::Delete, &first), (Op::Insert, &second)],
                    }
                }
            };
            for (op, image) in changes {
                self.invalid_dates += layout.push(image, &mut self.rows)?;
                self.ops.push(*op);
                self.details.push(detail)?;
            }
        }
        Ok(())
    }
}

//! The first copy of a table, and the point at which the log takes over.
//!
//! **Upsert.** Key ranges are read one after another, each in a short transaction of its own, and the log is
//! then replayed from before the first. A row that changed meanwhile is in that replay, whose last word on each
//! key is the true one. A row that did not is the same whenever it was read. So no lock is needed.
//!
//! **Append.** A replayed change would be a second row, so the snapshot must match its position exactly. A read
//! lock, held for a few round trips, waits out the table's writers while both are taken.

use base64::prelude::{BASE64_STANDARD, Engine};
use tenon_core::{Address, Batch, CopyProgress, Error, Event, Result, Stop};

use crate::gtid::GtidSet;
use crate::preflight::executed;
use crate::results::RowDecoder;
use crate::table::Table;
use crate::wire::{Connection, Parameter, Statement, quote};

/// No padding of CHAR values, which the log does not do; no limit of time or rows set by the server's defaults.
const SESSION: &str = "SET sql_mode = '', max_execution_time = 0, sql_select_limit = 18446744073709551615, \
    transaction_isolation = 'REPEATABLE-READ'";

pub struct Copier<'a> {
    pub address: &'a Address,
    pub table: &'a Table,
    pub chunk_rows: u64,
    pub stop: &'a Stop,
    pub emit: &'a mut dyn FnMut(Event) -> Result<()>,
}

impl Copier<'_> {
    fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(self.address, self.stop)?;
        connection.query(SESSION)?;
        Ok(connection)
    }

    /// Returns the transactions that the copy holds.
    pub fn snapshot(&mut self) -> Result<GtidSet> {
        let (mut reader, mut locker, table) = (self.connect()?, self.connect()?, self.table);
        // Writers queue behind a waiting lock, so it is better to give up soon and try again.
        [&mut reader, &mut locker]
            .into_iter()
            .try_for_each(|connection| connection.query("SET lock_wait_timeout = 2").map(drop))?;
        locker.query(&format!("LOCK TABLES {} READ", table.quoted()))?;
        reader.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
        // Keeps TRUNCATE and ALTER out from here on.
        reader.query(&format!("SELECT 1 FROM {} LIMIT 1", table.quoted()))?;
        let held = executed(&mut locker)?;
        locker.query("UNLOCK TABLES")?;
        drop(locker);

        table.check_unchanged(&mut reader)?;
        let statement = reader.prepare(&table.select(&table.kept))?;
        self.read(&mut reader, &statement, &[])?;
        (self.emit)(Event::Checkpoint(table.progress(&held, None)))?;
        Ok(held)
    }

    /// Returns the transactions from before the first range.
    pub fn ranges(&mut self, resume: Option<(GtidSet, &CopyProgress)>) -> Result<GtidSet> {
        let (mut connection, table) = (self.connect()?, self.table);
        let order = range_key(table);
        let key = table.names(order);
        let (held, mut after) = match resume {
            None => (executed(&mut connection)?, None),
            Some((held, copy)) if copy.key != key => (held, None),
            Some((held, copy)) => (held, Some(decode_key(&copy.after)?)),
        };
        table.check_unchanged(&mut connection)?;

        let extra = order.iter().filter(|column| !table.kept.contains(column));
        let selected: Vec<usize> = table.kept.iter().chain(extra).copied().collect();
        let select = table.select(&selected);
        if order.is_empty() {
            let statement = connection.prepare(&select)?;
            self.read(&mut connection, &statement, &[])?;
        } else {
            let range = format!("ORDER BY {} LIMIT {}", table.column_list(order), self.chunk_rows);
            let first = connection.prepare(&format!("{select} FORCE INDEX (PRIMARY) {range}"))?;
            let later =
                connection.prepare(&format!("{select} FORCE INDEX (PRIMARY) WHERE {} {range}", greater_than(&key)))?;
            loop {
                let (statement, bound) =
                    after.map_or((&first, Vec::new()), |after| (&later, bind_greater_than(&after)));
                let Some(last_row) = self.read(&mut connection, statement, &bound)? else { break };
                let places = order.iter().filter_map(|column| selected.iter().position(|other| other == column));
                let last_key: Vec<Parameter> = places.map(|at| last_row[at].clone()).collect();
                let copy = CopyProgress {
                    key: key.clone(),
                    after: last_key.iter().map(|part| BASE64_STANDARD.encode(&part.0)).collect(),
                };
                (self.emit)(Event::Checkpoint(table.progress(&held, Some(copy))))?;
                after = Some(last_key);
            }
        }
        (self.emit)(Event::Checkpoint(table.progress(&held, None)))?;
        Ok(held)
    }

    /// Sends a statement's rows, and returns the last of them if they fill a range.
    fn read(
        &mut self,
        connection: &mut Connection,
        statement: &Statement,
        bound: &[Parameter],
    ) -> Result<Option<Vec<Parameter>>> {
        self.stop.check()?;
        let columns = connection.execute(statement, bound)?;
        let mut decoder = RowDecoder::new(&columns, self.table.kept.len())?;
        if *decoder.rows.schema() != self.table.schema {
            return Err(Error::failed("its columns changed during the copy").with_help(crate::table::COPY_AFRESH));
        }
        let (mut count, mut last_row) = (0, None);
        while let Some(row) = connection.next_row()? {
            decoder.push(row)?;
            count += 1;
            if count == self.chunk_rows {
                last_row = Some(decoder.parameters(row, &columns)?);
            }
            if decoder.rows.is_full() {
                self.stop.check()?;
                (self.emit)(Event::Changes(Batch::inserts(decoder.rows.finish()?)))?;
            }
        }
        (self.emit)(Event::Changes(Batch::inserts(decoder.rows.finish()?)))?;
        (self.emit)(Event::Counted { reason: crate::INVALID_DATES, count: decoder.invalid_dates })?;
        Ok(last_row)
    }
}

/// The primary key, unless a part of it sorts in one order and compares in another.
fn range_key(table: &Table) -> &[usize] {
    let is_awkward =
        |&at: &usize| ["enum", "set", "bit"].iter().any(|kind| table.columns[at].declared_type.starts_with(kind));
    if table.primary_key.iter().any(is_awkward) { &[] } else { &table.primary_key }
}

fn decode_key(parts: &[String]) -> Result<Vec<Parameter>> {
    let damaged = |_| Error::failed("the stored position of the copy is damaged");
    parts.iter().map(|part| BASE64_STANDARD.decode(part).map(Parameter).map_err(damaged)).collect()
}

/// Spelled out, since MySQL scans the whole index for `(a, b) > (?, ?)`.
fn greater_than(key: &[String]) -> String {
    let alternative = |last: usize| {
        let equal: String = key[..last].iter().map(|name| format!("{} = ? AND ", quote(name))).collect();
        format!("({equal}{} > ?)", quote(&key[last]))
    };
    (0..key.len()).map(alternative).collect::<Vec<_>>().join(" OR ")
}

fn bind_greater_than(key: &[Parameter]) -> Vec<Parameter> {
    (0..key.len()).flat_map(|last| &key[..=last]).cloned().collect()
}

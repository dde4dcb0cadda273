//! The copy of a table, and the point at which the log takes over.
//!
//! **Upsert.** Each key range is read in a short transaction of its own, and the log is then replayed from before
//! the first. A row that changed meanwhile is in that replay, whose last word on each key is the true one. A row
//! that did not is the same whenever it was read. So no lock is needed, and a copy can be laid over older rows.
//!
//! **Append.** A replayed change would be a second row, so all readers share one snapshot at an exact point.
//!
//! Ranges are read in waves, one for each reader. A checkpoint follows a whole wave, so a resumed copy repeats nothing.

use std::thread;

use tenon_core::settings::{CopySettings, WriteMode};
use tenon_core::{Batch, Context, CopyProgress, Error, Event, Reshape, Result, Stop};

use crate::changes::Emit;
use crate::{End, Key, Point, Range, RangeReader, Server, Snapshot, Table, Tracked, UNHELD};

pub(crate) enum Job<P> {
    First(usize, Box<Table>),
    Owed(Box<Tracked<P>>),
}

pub(crate) struct Copier<'a, S> {
    pub server: &'a S,
    pub settings: CopySettings,
    pub emit: Emit<'a>,
    pub stop: &'a Stop,
}

impl<S: Server> Copier<'_, S> {
    pub fn run(&self, job: Job<S::Point>) -> Result<Tracked<S::Point>> {
        let table = match &job {
            Job::First(_, table) => Table::clone(table),
            Job::Owed(tracked) => tracked.table.clone(),
        };
        self.copy(&table, job).within(&table)
    }

    fn copy(&self, table: &Table, job: Job<S::Point>) -> Result<Tracked<S::Point>> {
        let Snapshot { point, definition, mut readers } =
            self.server.snapshot(table, self.settings.workers, self.stop)?;
        table.check_primary_key(&definition.primary_key)?;
        let (sorting, order) =
            (definition.order.clone(), Vec::from_iter(definition.order.iter().map(|(name, _)| name.clone())));
        // A key says how far a copy has come only under the same collation.
        let key =
            Vec::from_iter(sorting.iter().map(|(name, collation)| format!("{name} {collation}").trim_end().to_owned()));
        let mut tracked = match job {
            Job::Owed(tracked) if !point.covers(&tracked.held) => {
                return Err(Error::transient("the server does not show yet what its log has sent"));
            }
            Job::Owed(tracked) if S::agree(&tracked.definition, &definition) => *tracked,
            Job::Owed(_) => return Err(changed()),
            Job::First(number, table) => {
                let tracked = Tracked::new(number, *table, point, definition)?;
                (self.emit)(number, Event::Reshape(Reshape::to(tracked.schema.clone())))?;
                tracked
            }
        };
        let owed = tracked.copy.take();
        if owed.as_ref().is_some_and(|owed| owed.replaces) {
            (self.emit)(tracked.number, Event::Replace)?;
        }
        let how =
            owed.as_ref().map_or("", |owed| if owed.after.is_empty() { " again" } else { ", from where it stopped" });
        tracing::info!("{table}: copying{how}");

        let mut after = owed.filter(|owed| owed.key == key && !owed.after.is_empty()).map(|owed| owed.after);
        loop {
            let range = Range { table, schema: &tracked.schema, order: &order, after, end: End::OfTable };
            let wave = self.read_wave(tracked.number, range, &mut readers);
            // A range that failed, or was read under other columns, is tried again once the log has explained why.
            if table.mode == WriteMode::Upsert {
                let now =
                    if wave.is_ok() { readers[0].definition(table) } else { self.server.definition(table, self.stop) };
                if now.as_ref().is_ok_and(|now| now.order != sorting || !S::agree(&tracked.definition, now)) {
                    return Err(changed());
                }
                after = wave.and_then(|last| now.map(|_| last))?;
            } else {
                after = wave?;
            }
            tracked.copy = after.clone().map(|after| CopyProgress { key: key.clone(), after, replaces: false });
            if after.is_none() || table.mode == WriteMode::Upsert {
                (self.emit)(tracked.number, Event::Checkpoint(tracked.progress(&tracked.held)))?;
            }
            if after.is_none() {
                tracked.copied_until =
                    (table.mode == WriteMode::Upsert).then(|| self.server.now(self.stop)).transpose()?;
                return Ok(tracked);
            }
        }
    }

    /// Returns the last key, unless the table has ended.
    fn read_wave(&self, number: usize, mut range: Range<'_>, readers: &mut [S::Reader]) -> Result<Option<Key>> {
        let (rows, count) = (self.settings.chunk_rows, readers.len());
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for (at, reader) in readers.iter_mut().enumerate() {
                // The last range finds its own end, so a lone reader scans the table once.
                range.end = match at + 1 == count {
                    _ if range.order.is_empty() => End::OfTable,
                    true => End::AfterRows(rows),
                    false => reader.key_at(&range, rows)?.map_or(End::OfTable, End::At),
                };
                let own = range.clone();
                threads.push(scope.spawn(move || self.read(number, reader, &own)));
                let End::At(key) = &range.end else { break };
                range.after = Some(key.clone());
            }
            let ends = threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(ends.collect::<Result<Vec<_>>>()?.pop().flatten())
        })
    }

    fn read(&self, number: usize, reader: &mut S::Reader, range: &Range<'_>) -> Result<Option<Key>> {
        let (last, unheld) = reader.read(range, &mut |rows| {
            self.stop.check()?;
            if rows.schema_ref() != range.schema {
                return Err(Error::failed("the server sent other types than its catalog has"));
            }
            (self.emit)(number, Event::Changes(Batch::inserts(rows)))
        })?;
        (self.emit)(number, Event::Counted { reason: UNHELD, count: unheld }).map(|()| last)
    }
}

fn changed() -> Error {
    Error::transient("its columns changed during the copy")
}

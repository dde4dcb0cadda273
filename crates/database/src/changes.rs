//! Gathers the followed tables' changes into batches, and marks where transactions end.

use tenon_core::{Batch, Context, Data, Detail, DetailsBuilder, Event, Op, Reshape, Result, RowsBuilder, Value};

use crate::{Alteration, Point, Tracked, UNHELD};

/// Sends an event for the table with this number.
pub(crate) type Emit<'a> = &'a (dyn Fn(usize, Event) -> Result<()> + Sync);

pub struct Changes<'a, P> {
    pub tables: &'a mut [Tracked<P>],
    gathered: Vec<Gathered>,
    emit: Emit<'a>,
    /// Every transaction that all targets hold, or that has been read to its end.
    seen: P,
    /// Whether there is anything new for the next checkpoints.
    advanced: bool,
}

struct Gathered {
    rows: RowsBuilder,
    ops: Vec<Op>,
    details: DetailsBuilder,
    /// How many of the rows belong to transactions that have ended.
    whole: usize,
    /// Whether part of the open transaction has been sent.
    spilled: bool,
    unheld: u64,
}

impl<'a, P: Point> Changes<'a, P> {
    /// `None` if there are no tables.
    pub fn new(tables: &'a mut [Tracked<P>], emit: Emit<'a>) -> Option<Self> {
        let seen = tables.iter().map(|tracked| tracked.held.clone()).reduce(|all, one| all.intersection(&one))?;
        let gathered = tables.iter().map(|tracked| Gathered {
            rows: RowsBuilder::new(tracked.schema.clone()),
            ops: Vec::new(),
            details: DetailsBuilder::new(
                [Detail::Time].into_iter().chain(tracked.table.reports_positions().then_some(Detail::Position)),
            ),
            whole: 0,
            spilled: false,
            unheld: 0,
        });
        Some(Self { gathered: gathered.collect(), tables, emit, seen, advanced: false })
    }

    pub fn seen(&self) -> &P {
        &self.seen
    }

    /// Ends a transaction, or passes a stretch of the log that has none.
    pub fn advance(&mut self, past: impl FnOnce(&mut P)) {
        past(&mut self.seen);
        self.advanced = true;
        for gathered in &mut self.gathered {
            (gathered.whole, gathered.spilled) = (gathered.ops.len(), false);
        }
    }

    /// Adds a change of the transaction that committed at `time`. `decode` pushes a value to each column, and
    /// returns how many of them it could not hold.
    #[inline]
    pub fn push(
        &mut self,
        at: usize,
        op: Op,
        (time, position): (i64, &str),
        decode: impl FnOnce(&mut RowsBuilder) -> Result<u64>,
    ) -> Result<()> {
        let gathered = &mut self.gathered[at];
        gathered.unheld += decode(&mut gathered.rows).inspect_err(|_| gathered.rows.discard_row())?;
        gathered.rows.end_row();
        gathered.ops.push(op);
        let detail = |detail| if detail == Detail::Time { Value::Int(time) } else { Value::Bytes(position.as_bytes()) };
        gathered.details.push(detail)?;
        if gathered.rows.is_full() { self.spill(at) } else { Ok(()) }
    }

    pub fn truncate(&mut self, at: usize) -> Result<()> {
        self.spill(at)?;
        self.send(at, Event::Truncate)
    }

    pub fn alter(&mut self, at: usize, alteration: Alteration) -> Result<()> {
        self.spill(at)?;
        let (next, change) = self.tables[at].altered(alteration)?;
        let Reshape { added, dropped, renamed, schema } = &change;
        if *schema != self.tables[at].schema || !(added.is_empty() && dropped.is_empty() && renamed.is_empty()) {
            tracing::info!("{}: following a change of its columns", next.table);
            self.gathered[at].rows = RowsBuilder::new(schema.clone());
            self.send(at, Event::Reshape(change))?;
        }
        self.tables[at] = next;
        Ok(())
    }

    fn send(&self, at: usize, event: Event) -> Result<()> {
        (self.emit)(self.tables[at].number, event)
    }

    /// Sends all of a table's rows in the middle of a transaction, with a checkpoint where that began.
    fn spill(&mut self, at: usize) -> Result<()> {
        let rest = self.send_whole(at)?;
        self.gathered[at].spilled = true;
        self.send(at, Event::Changes(rest))
    }

    /// Sends the rows of ended transactions and their checkpoint, and returns the other rows.
    fn send_whole(&mut self, at: usize) -> Result<Batch> {
        let (gathered, tracked) = (&mut self.gathered[at], &mut self.tables[at]);
        // If the rows cannot be finished they are gone, and no checkpoint may follow.
        let rows = gathered.rows.finish().inspect_err(|_| gathered.spilled = true).within(&tracked.table)?;
        let (ops, details) = (std::mem::take(&mut gathered.ops), gathered.details.finish()?);
        let (all, whole) = (Batch { data: Data::Rows(rows), ops, details }, std::mem::take(&mut gathered.whole));
        if !gathered.spilled {
            tracked.held = tracked.held.union(&self.seen);
            let counted = Event::Counted { reason: UNHELD, count: std::mem::take(&mut gathered.unheld) };
            let events =
                [Event::Changes(all.slice(0, whole)?), counted, Event::Checkpoint(tracked.progress(&tracked.held))];
            events.into_iter().try_for_each(|event| self.send(at, event))?;
        }
        all.slice(whole, all.len() - whole)
    }

    /// Only between transactions.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.advanced) { self.finish() } else { Ok(()) }
    }

    /// Drops the rows of an open transaction, so nothing may be read after it unless there is none.
    pub fn finish(&mut self) -> Result<()> {
        for at in 0..self.tables.len() {
            if !self.gathered[at].spilled {
                self.send_whole(at)?;
            }
        }
        Ok(())
    }
}

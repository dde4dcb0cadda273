//! Gathers the tables' changes into batches, and marks where transactions end.
//!
//! A group is sent as one: the followed tables' changes, then the leader's, then all their checkpoints. The leader's
//! part of a transaction waits until that has ended.

use std::ops::Range;
use std::time::{Duration, Instant};

use tenon_core::{Batch, Context, Count, Data, Detail, DetailsBuilder, Event, Op, Reshape, Result, RowsBuilder, Value};

use crate::waiting::Waiting;
use crate::{Alteration, Point, Tracked, group};

/// A database logs a commit just before others can see it.
const UNTIL_VISIBLE: Duration = Duration::from_millis(20);

/// Sends an event for the table with this number.
pub(crate) type Emit<'a> = &'a (dyn Fn(usize, Event) -> Result<()> + Sync);

/// The end of the log when a run began. What lies before it is older than any reference that is loaded afterwards.
pub(crate) struct Backlog<P> {
    pub end: P,
    pub micros: i64,
    pub measured: Instant,
}

pub struct Changes<'a, P> {
    pub tables: &'a mut [Tracked<P>],
    gathered: Vec<Gathered>,
    emit: Emit<'a>,
    /// Every transaction that all targets hold, or that has been read to its end.
    seen: P,
    /// Whether there is anything new for the next checkpoints.
    advanced: bool,
    transaction: i64,
    /// When the last transaction that had a change committed.
    micros: i64,
    pub(crate) backlog: Option<&'a Backlog<P>>,
    /// Whether a followed table has to be copied before the next transaction.
    pub(crate) has_outdated: bool,
}

struct Gathered {
    group: Range<usize>,
    waiting: Waiting,
    rows: RowsBuilder,
    ops: Vec<Op>,
    details: DetailsBuilder,
    /// How many of the rows belong to transactions that have ended.
    whole: usize,
    /// Whether part of the open transaction has left the group's builders. Only the leader's counts.
    spilled: bool,
    unheld: u64,
}

impl<'a, P: Point> Changes<'a, P> {
    /// `None` if there are no tables.
    pub fn new(tables: &'a mut [Tracked<P>], emit: Emit<'a>) -> Option<Self> {
        let seen = tables.iter().map(|tracked| tracked.held.clone()).reduce(|all, one| all.intersection(&one))?;
        let groups = group::ranges(tables.iter().map(|tracked| &tracked.table));
        let gathered =
            groups.into_iter().flat_map(|group| group.clone().map(move |at| (at, group.clone()))).map(|(at, group)| {
                let wanted = [
                    (Detail::Time, true),
                    (Detail::ExactTime, tables[at].table.reports(Detail::ExactTime)),
                    (Detail::Position, tables[at].table.reports(Detail::Position)),
                    (Detail::Transaction, group.len() > 1),
                ];
                Gathered {
                    group,
                    waiting: Waiting::default(),
                    rows: RowsBuilder::new(tables[at].schema.clone()),
                    ops: Vec::new(),
                    details: DetailsBuilder::new(
                        wanted.into_iter().filter_map(|(detail, is_wanted)| is_wanted.then_some(detail)),
                    ),
                    whole: 0,
                    spilled: false,
                    unheld: 0,
                }
            });
        Some(Self {
            gathered: gathered.collect(),
            tables,
            emit,
            seen,
            advanced: true,
            transaction: 0,
            micros: 0,
            backlog: None,
            has_outdated: false,
        })
    }

    pub fn seen(&self) -> &P {
        &self.seen
    }

    /// Ends a transaction, or passes a stretch of the log that has none.
    pub fn advance(&mut self, past: impl FnOnce(&mut P)) {
        past(&mut self.seen);
        (self.advanced, self.transaction) = (true, self.transaction + 1);
        for gathered in &mut self.gathered {
            (gathered.whole, gathered.spilled) = (gathered.ops.len(), false);
        }
    }

    /// Adds a change of the transaction that committed at `micros`. `decode` pushes a value to each column, and
    /// returns how many of them it could not hold.
    #[inline]
    pub fn push(
        &mut self,
        at: usize,
        op: Op,
        (micros, position): (i64, &str),
        decode: impl FnOnce(&mut RowsBuilder) -> Result<u64>,
    ) -> Result<()> {
        self.micros = micros;
        let gathered = &mut self.gathered[at];
        gathered.unheld += decode(&mut gathered.rows).inspect_err(|_| gathered.rows.discard_row())?;
        gathered.rows.end_row();
        gathered.ops.push(op);
        gathered.details.push(|detail| match detail {
            Detail::Time => Value::Int(micros / 1000),
            Detail::ExactTime => Value::Int(micros),
            Detail::Transaction => Value::Int(self.transaction),
            _ => Value::Bytes(position.as_bytes()),
        })?;
        if gathered.rows.is_full() { self.spill(at) } else { Ok(()) }
    }

    pub fn truncate(&mut self, at: usize) -> Result<()> {
        self.spill(at)?;
        self.send_open(at, Event::Truncate)
    }

    pub fn alter(&mut self, at: usize, alteration: Alteration) -> Result<()> {
        self.spill(at)?;
        let (next, change) = self.tables[at].altered(alteration)?;
        let Reshape { added, dropped, renamed, schema } = &change;
        if *schema != self.tables[at].schema || !(added.is_empty() && dropped.is_empty() && renamed.is_empty()) {
            tracing::info!(table = %next.table, "{}: following a change of its columns", next.table);
            self.gathered[at].rows = RowsBuilder::new(schema.clone());
            self.send_open(at, Event::Reshape(change))?;
        }
        self.has_outdated |= next.is_outdated();
        self.tables[at] = next;
        Ok(())
    }

    fn send(&self, at: usize, mut event: Event) -> Result<()> {
        if let Event::Changes(batch) = &mut event {
            // The open transaction is in no point yet, so its time has to tell.
            let backlog = self.backlog.filter(|backlog| {
                backlog.end.covers(&self.seen) && !self.seen.covers(&backlog.end) && self.micros < backlog.micros
            });
            batch.details.visible_by =
                Some(backlog.map_or_else(|| Instant::now() + UNTIL_VISIBLE, |backlog| backlog.measured));
        }
        (self.emit)(self.tables[at].number, event)
    }

    /// For an event of the open transaction.
    fn send_open(&mut self, at: usize, event: Event) -> Result<()> {
        let Gathered { group, waiting, .. } = &mut self.gathered[at];
        if group.start == at && group.len() > 1 { waiting.push(event) } else { self.send(at, event) }
    }

    /// Sends all of a group's rows in the middle of a transaction, with checkpoints where that began.
    fn spill(&mut self, at: usize) -> Result<()> {
        let group = self.gathered[at].group.clone();
        let rests = self.send_whole(group.clone())?;
        self.gathered[group.start].spilled = true;
        group.zip(rests).try_for_each(|(at, rest)| self.send_open(at, Event::Changes(rest)))
    }

    /// Sends the rows of ended transactions and their checkpoints, and returns each table's other rows.
    fn send_whole(&mut self, group: Range<usize>) -> Result<Vec<Batch>> {
        // If this fails, rows are gone and no checkpoint may follow.
        let was_spilled = std::mem::replace(&mut self.gathered[group.start].spilled, true);
        let mut rests = Vec::new();
        for at in group.clone().rev() {
            let gathered = &mut self.gathered[at];
            let rows = gathered.rows.finish().within(&self.tables[at].table)?;
            let ops = std::mem::take(&mut gathered.ops);
            let details = gathered.details.finish()?;
            let all = Batch { data: Data::Rows(rows), ops, details };
            let whole = std::mem::take(&mut gathered.whole);
            rests.insert(0, all.slice(whole, all.len() - whole)?);
            if !was_spilled {
                let counted =
                    Event::Counted { reason: Count::UnheldValues, count: std::mem::take(&mut gathered.unheld) };
                std::mem::take(&mut gathered.waiting).release(|event| self.send(at, event))?;
                self.send(at, Event::Changes(all.slice(0, whole)?))?;
                self.send(at, counted)?;
            }
        }
        if !was_spilled {
            self.send_checkpoints(group.clone())?;
        }
        self.gathered[group.start].spilled = was_spilled;
        Ok(rests)
    }

    fn send_checkpoints(&mut self, group: Range<usize>) -> Result<()> {
        for tracked in &mut self.tables[group.clone()] {
            tracked.is_ahead &= tracked.held.covers(&self.seen);
            tracked.held = tracked.held.union(&self.seen);
        }
        let first = group.start + usize::from(!group::is_in_step(&self.tables[group.clone()]));
        // A mirror stays behind what has outdated it, so that a later run comes upon that in the log too.
        (first..group.end)
            .rev()
            .filter(|&at| !self.tables[at].is_outdated())
            .try_for_each(|at| self.send(at, self.tables[at].checkpoint()?))
    }

    /// Only between transactions.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.advanced) { self.finish() } else { Ok(()) }
    }

    /// Drops the rows of an open transaction, so nothing may be read after it unless there is none.
    pub fn finish(&mut self) -> Result<()> {
        for at in 0..self.tables.len() {
            let Gathered { group, spilled, .. } = &self.gathered[at];
            if group.start == at && !spilled {
                self.send_whole(group.clone())?;
            }
        }
        Ok(())
    }
}

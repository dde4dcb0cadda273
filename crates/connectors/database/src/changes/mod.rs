//! Gathers the tables' changes into batches, and marks where transactions end.
//!
//! A group is sent as one: the followed tables' changes, then the leader's, then all their checkpoints. The leader's
//! part of a transaction waits until that has ended.

mod cascades;
mod send;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use tenon_core::{Detail, DetailsBuilder, ErrorKind, Event, Op, Recopy, Reshape, Result, RowsBuilder, Value};

pub use self::cascades::Redefinition;
use crate::cascade::Cascades;
use crate::gathered::{Gap, Gathered};
use crate::present::Present;
use crate::waiting::Waiting;
use crate::{Alteration, Definition, Hidden, Point, Tracked, Unfits, group};

/// Sends an event for the table with this number.
pub(crate) type Emit<'a> = &'a (dyn Fn(usize, Event) -> Result<()> + Sync);

/// The end of the log when a run began. What lies before it is older than any reference that is loaded afterwards.
pub(crate) struct Backlog<P> {
    pub end: P,
    pub micros: i64,
    pub measured: Instant,
}

/// When a change committed, and where, as text.
#[derive(Clone, Copy)]
pub struct Logged<'a> {
    pub micros: i64,
    pub position: &'a str,
}

/// A moment in the open transaction, to which it can be rolled back.
pub struct Mark {
    rows: Vec<usize>,
    irrevocable: u64,
}

pub struct Changes<'a, P: Point> {
    pub tables: &'a mut [Tracked<P>],
    lanes: Vec<Lane<P>>,
    emit: Emit<'a>,
    /// Every transaction that all targets hold, or that has been read to its end.
    seen: P,
    /// Of the last transaction that has been read to its end.
    pub landmark: Option<P::Landmark>,
    /// Whether there is anything new for the next checkpoints.
    advanced: bool,
    /// The leaders of the groups that the log has had something for since their last checkpoints.
    touched: Vec<usize>,
    /// When all groups next get one. `None` while none of them lacks one.
    round: Option<Instant>,
    last_round: Option<Instant>,
    transaction: i64,
    /// When the last transaction that had a change committed.
    micros: i64,
    /// Counts what a rollback could not take back, and what it was when the open transaction began.
    irrevocable: u64,
    irrevocable_before: u64,
    pub(crate) backlog: Option<&'a Backlog<P>>,
    pub(crate) present: Option<&'a dyn Present<P>>,
    pub(crate) cascades: Cascades<P>,
    /// Whether a followed table has to be copied before the next transaction.
    pub(crate) has_outdated: bool,
}

/// One table's way out.
struct Lane<P: Point> {
    group: Range<usize>,
    gathered: Gathered<P>,
    waiting: Waiting,
    /// Whether part of the open transaction has left the group's builders. Only the leader's counts.
    spilled: bool,
    is_touched: bool,
    /// For the rows of the open transaction that are gathered.
    recopy: Option<Recopy>,
}

impl<'a, P: Point> Changes<'a, P> {
    /// `None` if there are no tables.
    pub fn new(tables: &'a mut [Tracked<P>], emit: Emit<'a>) -> Option<Self> {
        let seen = tables.iter().map(|tracked| tracked.held.clone()).reduce(|all, one| all.intersection(&one))?;
        let groups = group::ranges(tables.iter().map(|tracked| &tracked.table));
        let members = groups.into_iter().flat_map(|group| group.clone().map(move |at| (at, group.clone())));
        let lanes = members.map(|(at, group)| Lane {
            gathered: Gathered::new(&tables[at], group.len() > 1),
            group,
            waiting: Waiting::default(),
            spilled: false,
            is_touched: false,
            recopy: None,
        });
        Some(Self {
            lanes: lanes.collect(),
            tables,
            emit,
            seen,
            landmark: None,
            advanced: true,
            touched: Vec::new(),
            round: None,
            last_round: None,
            transaction: 0,
            micros: 0,
            irrevocable: 0,
            irrevocable_before: 0,
            backlog: None,
            present: None,
            cascades: Cascades::default(),
            has_outdated: false,
        })
    }

    pub fn seen(&self) -> &P {
        &self.seen
    }

    /// Ends a transaction, or passes a stretch of the log that has none.
    pub fn advance(&mut self, past: impl FnOnce(&mut P)) {
        past(&mut self.seen);
        self.advanced = true;
        self.transaction += 1;
        self.irrevocable_before = self.irrevocable;
        for &leader in &self.touched {
            let group = self.lanes[leader].group.clone();
            for lane in &mut self.lanes[group] {
                lane.gathered.whole = lane.gathered.ops.len();
                lane.spilled = false;
            }
        }
    }

    #[inline]
    fn touch(&mut self, at: usize) {
        let leader = self.lanes[at].group.start;
        if !std::mem::replace(&mut self.lanes[leader].is_touched, true) {
            self.touched.push(leader);
        }
    }

    /// Adds a change. `decode` pushes a value to each column.
    #[inline]
    pub fn push(
        &mut self,
        at: usize,
        op: Op,
        logged: Logged<'_>,
        decode: impl FnOnce(&mut RowsBuilder, &mut Unfits) -> Result<()>,
    ) -> Result<()> {
        self.micros = logged.micros;
        self.touch(at);
        let gathered = &mut self.lanes[at].gathered;
        if let Err(error) = decode(&mut gathered.rows, &mut gathered.unfit) {
            gathered.rows.discard_row();
            gathered.undo_from(gathered.ops.len());
            return Err(error);
        }
        gathered.rows.end_row();
        gathered.ops.push(op);
        push_details(&mut gathered.details, logged, self.transaction)?;
        if gathered.is_full() { self.spill(at) } else { Ok(()) }
    }

    /// Gives the old row of the update that comes next, if the target wants to know it.
    #[inline]
    pub fn push_old(
        &mut self,
        at: usize,
        decode: impl FnOnce(&mut RowsBuilder, &mut Unfits) -> Result<()>,
    ) -> Result<()> {
        let Gathered { old_rows, updates, ops, .. } = &mut self.lanes[at].gathered;
        if self.tables[at].table.reports(Detail::Before) && updates.last() != Some(&ops.len()) {
            decode(old_rows, &mut Unfits::default()).inspect_err(|_| old_rows.discard_row())?;
            old_rows.end_row();
            updates.push(ops.len());
        }
        Ok(())
    }

    /// Adds a change of an upsert for which the database has to supply these of the captured columns.
    pub fn push_partial(
        &mut self,
        at: usize,
        op: Op,
        logged: Logged<'_>,
        (columns, transaction): (Vec<usize>, P::Transaction),
        decode: impl FnOnce(&mut RowsBuilder, &mut Unfits) -> Result<()>,
    ) -> Result<()> {
        let names = columns.iter().map(|&column| self.tables[at].schema.field(column).name().clone());
        let unchanged = (op != Op::Delete && !columns.is_empty()).then(|| names.collect());
        self.apart(at, unchanged, |changes| {
            let gathered = &mut changes.lanes[at].gathered;
            let row = gathered.ops.len();
            gathered.gaps.push(Gap { row, columns, transaction });
            changes
                .push(at, op, logged, decode)
                .inspect_err(|_| changes.lanes[at].gathered.gaps.retain(|gap| gap.row < row))
        })
    }

    /// Deletes a row that a partial insert is about to bring back under another key.
    pub fn push_moved(
        &mut self,
        at: usize,
        logged: Logged<'_>,
        decode: impl FnOnce(&mut RowsBuilder, &mut Unfits) -> Result<()>,
    ) -> Result<()> {
        self.apart(at, Some(Arc::default()), |changes| changes.push(at, Op::Delete, logged, decode))
    }

    /// A followed table's image has unchanged columns as they were, and is asked for one row at a time.
    fn apart(
        &mut self,
        at: usize,
        unchanged: Option<Arc<[String]>>,
        push: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(unchanged) = unchanged.filter(|_| self.tables[at].table.is_followed()) else { return push(self) };
        self.spill(at)?;
        self.lanes[at].recopy = Some(Recopy::Unchanged(unchanged));
        push(self).and_then(|()| self.spill(at))
    }

    pub fn mark(&self) -> Mark {
        Mark { rows: self.lanes.iter().map(|lane| lane.gathered.ops.len()).collect(), irrevocable: self.irrevocable }
    }

    /// Takes back the open transaction's changes since the mark, or all. Returns false if some have gone too far.
    pub fn undo(&mut self, since: Option<&Mark>) -> bool {
        let can = since.map_or(self.irrevocable_before, |mark| mark.irrevocable) == self.irrevocable;
        for (at, lane) in self.lanes.iter_mut().enumerate().filter(|_| can) {
            lane.gathered.undo_from(since.map_or(lane.gathered.whole, |mark| mark.rows[at]));
        }
        can
    }

    pub fn truncate(&mut self, at: usize) -> Result<()> {
        self.spill(at)?;
        self.send_open(at, Event::Truncate)
    }

    pub fn alter(&mut self, at: usize, alteration: Alteration) -> Result<()> {
        // Tried first, so that a refusal finds nothing of the open transaction sent.
        let (next, change) = self.tables[at].altered(alteration.clone())?;
        let is_reshaped = change.schema != self.tables[at].schema;
        if is_reshaped && let Some(now) = self.catalog(at)? {
            next.table.check_is_as_bound(&now)?;
        }
        self.spill(at)?;
        let (next, change) = self.tables[at].altered(alteration)?;
        let Reshape { added, dropped, renamed, schema } = &change;
        if is_reshaped || !(added.is_empty() && dropped.is_empty() && renamed.is_empty()) {
            tracing::info!(table = %next.table, "{}: following a change of its columns", next.table);
            self.lanes[at].gathered.rows = RowsBuilder::new(schema.clone());
            self.lanes[at].gathered.old_rows = RowsBuilder::new(schema.clone());
            self.send_open(at, Event::Reshape(change))?;
        }
        self.has_outdated |= next.is_outdated();
        self.tables[at] = next;
        Ok(())
    }

    /// `None` if the table is gone. What it had before is still worth delivering.
    pub fn catalog(&self, at: usize) -> Result<Option<Definition>> {
        match self.present.map(|present| present.definition(&self.tables[at].table)).transpose() {
            Err(error) if error.kind() == ErrorKind::Failed => Ok(None),
            found => found,
        }
    }

    /// Has an upsert target copied again, once the log has been caught up with.
    pub fn owe(&mut self, at: usize, hidden: Hidden, why: &str) {
        self.touch(at);
        let tracked = &mut self.tables[at];
        let was_owed = tracked.copy.is_some();
        tracked.owe_rows(hidden);
        if !was_owed && tracked.copy.is_some() {
            tracing::info!(table = %tracked.table, "{}: {why}, so it needs an automatic resync", tracked.table);
        }
    }
}

#[inline]
fn push_details(details: &mut DetailsBuilder, logged: Logged<'_>, transaction: i64) -> Result<()> {
    details.push(|detail| match detail {
        Detail::Time => Value::Int(logged.micros / 1000),
        Detail::ExactTime => Value::Int(logged.micros),
        Detail::Transaction => Value::Int(transaction),
        _ => Value::Bytes(logged.position.as_bytes()),
    })
}

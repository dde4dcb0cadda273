//! Passes the log's word of parents to each table's family, and sends the changes that it finds.

use std::time::Instant;

use arrow_array::RecordBatch;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Event, Op, Result, RowsBuilder, now_micros};

use super::send::UNTIL_VISIBLE;
use super::{Changes, Logged, push_details};
use crate::cascade::{Family, Found, Outcome, Watched};
use crate::gathered::details_of;
use crate::present::Present;
use crate::{Blame, Hidden, Point, Tracked};

impl<P: Point> Changes<'_, P> {
    /// The tables whose rows decide, through foreign keys, what happens to this one's. It is the first of them.
    pub fn watched(&self, at: usize) -> &[Watched<P>] {
        self.family(at).map_or(&[], |family| &family.watched)
    }

    /// Whether the rows of those are wanted even if they start no cascade.
    pub fn watches_all_rows(&self, at: usize) -> bool {
        self.family(at).is_some_and(Family::is_indexed)
    }

    fn family(&self, at: usize) -> Option<&Family<P>> {
        self.cascades.families.get(&self.tables[at].number)
    }

    /// Comes before the rows of a change that may have started a cascade.
    pub fn expect_cascade(&mut self, at: usize, transaction: &P::Transaction) -> Result<()> {
        self.touch(at);
        let tracked = &mut self.tables[at];
        let Some(family) = self.cascades.families.get_mut(&tracked.number) else { return Ok(()) };
        family.last_cause = Some(transaction.clone());
        if tracked.copy.is_some() || !family.can_be_indexed() {
            tracked.owes_sweep = true;
        } else if family.is_indexed() {
            family.is_pending = true;
        } else {
            return Err(self.cascades.ask_for_rows(tracked));
        }
        Ok(())
    }

    /// Takes a row of a watched table. An `Update` is the row before, and the `Insert` that follows it the row after.
    pub fn watch(
        &mut self,
        at: usize,
        watched: usize,
        op: Op,
        decode: impl FnOnce(&mut RowsBuilder) -> Result<()>,
    ) -> Result<()> {
        self.irrevocable += 1;
        self.touch(at);
        self.cascades
            .families
            .get_mut(&self.tables[at].number)
            .map_or(Ok(()), |family| family.take(watched, op, decode))
    }

    /// For changes of a watched table that cannot be read.
    pub fn lose_track(&mut self, at: usize, transaction: &P::Transaction) {
        self.touch(at);
        if let Some(family) = self.cascades.families.get_mut(&self.tables[at].number) {
            family.last_cause = Some(transaction.clone());
            family.forget_links();
            self.tables[at].owes_sweep = true;
        }
    }

    /// Comes before the end of a transaction. Events are joined to a followed table as of that, so it cannot wait.
    pub fn settle_followed(&mut self) -> Result<()> {
        let touched = self.touched.iter().filter(|_| !self.cascades.families.is_empty());
        for at in Vec::from_iter(touched.flat_map(|&leader| self.lanes[leader].group.clone().skip(1))) {
            if self.family(at).is_some_and(|family| family.is_pending) {
                self.spill(at)?;
                self.follow_cascades(at)?;
            }
        }
        Ok(())
    }

    /// After a statement that has defined the table, or one that it watches, anew. `is_before` tells whether it lies
    /// before a point. The catalog then had the foreign keys and columns of a later time than the rows that were read.
    pub fn redefine(&mut self, at: usize, statement: &Redefinition, is_before: impl Fn(&P) -> bool) -> Result<()> {
        // Only the keys as they were can trace what they have done.
        if self.family(at).is_some_and(|family| family.is_pending) {
            self.spill(at)?;
        }
        let tracked = &mut self.tables[at];
        tracked.is_current &= !statement.is_of_itself;
        let (WriteMode::Upsert, Some(present)) = (tracked.table.mode, self.present) else { return Ok(()) };
        let before = self.cascades.families.remove(&tracked.number);
        let was_ahead = self.cascades.read_by.get(&tracked.number).is_none_or(is_before);
        tracked.owes_sweep |= before.is_some_and(|family| family.is_pending || (was_ahead && statement.is_of_relative));
        let is_untraced = was_ahead || tracked.owes_sweep;
        if statement.drops_key && statement.is_of_itself && std::mem::take(&mut tracked.has_cascades) && is_untraced {
            tracked.owe_rows(Hidden::Removals);
        }
        tracked.has_cascades |= statement.adds_cascade;
        self.cascades.read_graph(tracked, present).blame(&tracked.table)
    }

    pub(super) fn follow_cascades(&mut self, at: usize) -> Result<()> {
        if self.family(at).is_some_and(|family| family.is_pending) {
            let outcome = self.with_family(at, Family::follow)?;
            self.tables[at].owes_sweep |= outcome != Outcome::Done;
        }
        Ok(())
    }

    /// Only between transactions.
    pub(crate) fn sweep(&mut self) -> Result<()> {
        for at in 0..self.tables.len() {
            let tracked = &self.tables[at];
            if self.family(at).is_some_and(Family::is_bloated) {
                return Err(self.cascades.start_over(tracked));
            }
            if !tracked.owes_sweep || !tracked.is_current || tracked.copy.is_some() {
                continue;
            }
            let outcome = match self.family(at) {
                None => Outcome::Done,
                Some(family) if !family.can_be_indexed() => Outcome::Redefined,
                Some(family) if !family.is_indexed() => {
                    return Err(self.cascades.ask_for_rows(tracked).blame(&tracked.table));
                }
                Some(_) => self.with_family(at, Family::sweep)?,
            };
            self.touch(at);
            let tracked = &mut self.tables[at];
            match (outcome, self.present) {
                (Outcome::Done, _) => {
                    tracked.owes_sweep = false;
                    self.advance(|_| ());
                }
                (Outcome::Redefined, Some(present)) => {
                    tracked.is_current = false;
                    self.cascades.read_graph(tracked, present)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn with_family(
        &mut self,
        at: usize,
        work: impl FnOnce(&mut Family<P>, &Tracked<P>, &dyn Present<P>, Found<'_>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let tracked = &self.tables[at];
        let (Some(present), Some(mut family)) = (self.present, self.cascades.families.remove(&tracked.number)) else {
            return Ok(Outcome::Done);
        };
        let outcome = work(&mut family, tracked, present, &mut |op, rows| self.send_found(at, op, rows));
        self.cascades.families.insert(tracked.number, family);
        outcome.blame(&tracked.table)
    }

    fn send_found(&self, at: usize, op: Op, rows: RecordBatch) -> Result<()> {
        let mut details = details_of(&self.tables[at], self.lanes[at].group.len() > 1);
        let logged = Logged { micros: now_micros(), position: &self.seen.to_string() };
        (0..rows.num_rows()).try_for_each(|_| push_details(&mut details, logged, self.transaction))?;
        let mut batch = Batch { ops: vec![op; rows.num_rows()], data: Data::Rows(rows), details: details.finish()? };
        batch.details.visible_by = Some(Instant::now() + UNTIL_VISIBLE);
        self.send(at, Event::Changes(batch))
    }
}

/// What a statement that defines a table has to do with a captured one's foreign keys.
pub struct Redefinition {
    pub is_of_itself: bool,
    /// Whether it is of another table that this one watches.
    pub is_of_relative: bool,
    pub drops_key: bool,
    pub adds_cascade: bool,
}

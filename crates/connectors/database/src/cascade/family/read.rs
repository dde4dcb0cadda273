//! Finds in the database what a family's cascades have done.

use std::time::Instant;

use arrow_array::{RecordBatch, new_null_array};
use arrow_select::filter::filter_record_batch;
use tenon_core::{BATCH_ROWS, Op, Result};

use super::{Family, Found, Known, Outcome, SPARE_ENTRIES, unindexed};
use crate::cascade::index::{Index, Trace};
use crate::present::{Present, Wanted};
use crate::{Point, Tracked};

/// Sweeps that follow each other take at most one part in this many of the time.
const REST_PER_SWEEP: u32 = 4;

impl<P: Point> Family<P> {
    /// Reads again the rows that the cascades since the last call may have touched.
    pub fn follow(&mut self, own: &Tracked<P>, present: &dyn Present<P>, found: Found<'_>) -> Result<Outcome> {
        self.absorb()?;
        self.is_pending = false;
        let Trace { suspects, deleting, changing, .. } = std::mem::take(&mut self.trace);
        let known = self.known.as_mut().ok_or_else(unindexed)?;
        // The keys that such a change gives to the rows in between are in no log.
        let edges = &self.graph.edges;
        if changing.iter().any(|&at| self.graph.rekeys(edges[at].child, &edges[at].key.columns)) {
            known.surveyed_by = None;
            known.is_recalled.fill(false);
        }
        let is_surveyed = known.surveyed_by.as_ref().is_some_and(|by| own.held.covers(by));
        let is_traced = !known.is_blind && (is_surveyed || deleting.union(&changing).all(|&at| known.is_recalled[at]));

        let mut is_read = self.reread(&Vec::from_iter(suspects), own, present, found)?;
        for among in std::mem::take(&mut self.arrivals) {
            is_read &= self.read_changed(Some(&among), own, present, found, &mut |_| true)?;
        }
        Ok(if is_read && is_traced { Outcome::Done } else { Outcome::Unfinished })
    }

    /// Adds the links that the database has now. The captured table comes last, so that whatever a cascade takes from
    /// the others before they are read has gone from it too.
    pub(super) fn survey(&mut self, present: &dyn Present<P>) -> Result<bool> {
        let Self { watched, graph, known: Some(known), .. } = self else { return Err(unindexed()) };
        let index = &mut known.index;
        for (at, watched) in watched.iter().enumerate().rev() {
            let Some(tracked) = watched.tracked.as_ref().filter(|_| graph.edges.iter().any(|edge| edge.child == at))
            else {
                continue;
            };
            let wanted = Wanted { tracked, schema: &tracked.schema, among: None, after: &[] };
            let is_read = present.read(&wanted, &mut |rows| {
                let numbers = if at == 0 { index.roster.numbers(&rows)? } else { Vec::new() };
                index.link(graph, at, &rows, &numbers, |_| true)
            })?;
            if !is_read {
                return Ok(false);
            }
        }
        known.most_entries = known.most_entries.max(index.size() + SPARE_ENTRIES);
        known.surveyed_by = Some(present.now()?);
        Ok(true)
    }

    /// Finds the rows that differ from the target's, once the log has passed all the cascades that the survey cannot trace.
    pub fn sweep(&mut self, own: &Tracked<P>, present: &dyn Present<P>, found: Found<'_>) -> Result<Outcome> {
        let started = Instant::now();
        if started < self.next_sweep {
            return Ok(Outcome::Unfinished);
        }
        self.absorb()?;
        if self.known.as_ref().is_some_and(|known| known.surveyed_by.is_none()) && !self.survey(present)? {
            return Ok(Outcome::Redefined);
        }
        let known = self.known.as_mut().ok_or_else(unindexed)?;
        if !known.surveyed_by.as_ref().is_some_and(|by| own.held.covers(by)) {
            return Ok(Outcome::Unfinished);
        }
        let tracked = self.watched[0].tracked.as_ref().ok_or_else(unindexed)?;
        let roster = &mut known.index.roster;
        let mut now = Vec::new();
        let wanted = Wanted { tracked, schema: &tracked.schema, among: None, after: self.last_cause.as_slice() };
        let is_read = present.read(&wanted, &mut |rows| {
            let numbers = roster.numbers(&rows)?;
            now.resize(roster.held.len(), None);
            for (number, imprint) in numbers.into_iter().zip(roster.imprints(&rows)?) {
                now[number as usize] = Some(imprint);
            }
            Ok(())
        })?;
        now.resize(roster.held.len(), None);
        let takes_unheld = known.brings_rows.contains(&true);
        let rows = (0..).zip(roster.held.iter().zip(now));
        let differing = rows.filter(|(_, (held, now))| *held != now && (held.is_some() || takes_unheld));
        let suspects = Vec::from_iter(differing.map(|(number, _)| number));
        if !is_read || !self.reread(&suspects, own, present, found)? {
            return Ok(Outcome::Redefined);
        }
        self.next_sweep = Instant::now() + started.elapsed() * REST_PER_SWEEP;
        Ok(Outcome::Done)
    }

    /// Returns false if the table's columns have changed.
    fn reread(
        &mut self,
        suspects: &[u32],
        own: &Tracked<P>,
        present: &dyn Present<P>,
        found: Found<'_>,
    ) -> Result<bool> {
        for suspects in suspects.chunks(BATCH_ROWS) {
            let keys = self.known.as_ref().ok_or_else(unindexed)?.index.roster.keys(suspects)?;
            let mut is_there = vec![false; suspects.len()];
            let mut is_suspect = |number: u32| suspects.binary_search(&number).map(|at| is_there[at] = true).is_ok();
            if !self.read_changed(Some(&keys), own, present, found, &mut is_suspect)? {
                return Ok(false);
            }
            let Known { index: Index { roster, .. }, has_forgotten, .. } = self.known.as_mut().ok_or_else(unindexed)?;
            let mut gone = Vec::from_iter(
                suspects.iter().zip(is_there).filter(|(_, is_there)| !is_there).map(|(number, _)| *number),
            );
            gone.retain(|&number| roster.held[number as usize].take().is_some() || *has_forgotten);
            let keys = roster.keys(&gone)?;
            let columns = own.schema.fields().iter().map(|field| {
                keys.column_by_name(field.name())
                    .cloned()
                    .unwrap_or_else(|| new_null_array(field.data_type(), gone.len()))
            });
            found(Op::Delete, RecordBatch::try_new(own.schema.clone(), columns.collect())?)?;
        }
        Ok(true)
    }

    /// Passes on the wanted rows that the target has otherwise. One that it has as it is keeps what was joined to it.
    fn read_changed(
        &mut self,
        among: Option<&RecordBatch>,
        own: &Tracked<P>,
        present: &dyn Present<P>,
        found: Found<'_>,
        is_wanted: &mut dyn FnMut(u32) -> bool,
    ) -> Result<bool> {
        let Self { graph, known: Some(known), last_cause, .. } = self else { return Err(unindexed()) };
        let takes_unheld = known.has_forgotten || known.brings_rows.contains(&true);
        let index = &mut known.index;
        present.read(&Wanted { tracked: own, schema: &own.schema, among, after: last_cause.as_slice() }, &mut |rows| {
            let numbers = index.roster.numbers(&rows)?;
            let imprints = index.roster.imprints(&rows)?;
            let changed = Vec::from_iter(numbers.iter().zip(imprints).map(|(&number, imprint)| {
                let held = &mut index.roster.held[number as usize];
                is_wanted(number) && (held.is_some() || takes_unheld) && held.replace(imprint) != Some(imprint)
            }));
            index.link(graph, 0, &rows, &numbers, |row| changed[row])?;
            found(Op::Update, filter_record_batch(&rows, &changed.into())?)
        })
    }
}

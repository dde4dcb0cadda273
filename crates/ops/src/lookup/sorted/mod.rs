//! The image of a reference whose keys have many rows: a few sorted runs, each at least twice the size of the next.
//!
//! A load is one run. A batch of changes adds another, and marks the members that it replaces as dead. Runs are merged as they
//! pile up, so a change costs a logarithm of the reference's size, and a probe looks into as many runs.

mod changes;
mod members;
mod ordinals;
mod pairs;
mod run;
mod search;
#[cfg(test)]
mod tests;
mod within;

use std::sync::{Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::BooleanBuffer;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashSet};
use tenon_core::{Batch, Detail, Keys, Op, Result};

use self::members::{Changed, IDENTITY, Life, PAYLOAD};
pub(super) use self::members::{Members, TIME, keys_at, message_micros};
use self::run::Place;
pub(super) use self::run::Run;
use super::changing::{Changing, Under};
use super::image::widest_row;
use super::key::bytes_of;
use super::numbers::Spelling;
use super::{Join, OnChange, Stale};
use crate::compare::comparison;

const SMALL_RUN: usize = if cfg!(test) { 4 } else { 1 << 15 };

#[derive(Default)]
pub struct SortedImage {
    runs: Vec<Run>,
    rows: usize,
    pub(super) spellings: Vec<Spelling>,
    /// The keys that a transaction has changed since the last `settle`.
    unsettled: HashSet<Box<[u8]>, RandomState>,
    /// What its search gives now for some keys that have many members, if the event has no say in that.
    answers: Mutex<HashMap<Box<[u8]>, Vec<ArrayRef>, RandomState>>,
    /// What it was before it was emptied, until the next `settle`.
    emptied: Option<Box<Self>>,
    /// The members that have come and gone, if the join repairs.
    changed: Vec<Changed>,
    is_respelled: bool,
    widest_row: usize,
}

impl SortedImage {
    pub(super) fn settled(&self) -> &Self {
        self.emptied.as_deref().unwrap_or(self)
    }

    /// None if they are integers.
    pub(super) fn byte_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.runs.iter().filter_map(|run| run.keys.as_array().as_binary_opt::<i32>()).flatten().flatten()
    }

    pub(super) fn take_spellings(&mut self, more: Vec<Spelling>) {
        self.spellings.resize_with(more.len(), Spelling::default);
        for (known, more) in self.spellings.iter_mut().zip(more) {
            self.is_respelled |= known.add(more) && self.rows > 0;
        }
    }

    pub(super) fn respell(&mut self, spellings: Vec<Spelling>) {
        self.is_respelled |= std::mem::replace(&mut self.spellings, spellings) != self.spellings && self.rows > 0;
    }

    pub(super) fn add(&mut self, run: Option<Run>) -> Result<()> {
        if let Some(run) = run {
            self.widest_row = self.widest_row.max(widest_row(&run.columns[PAYLOAD..]));
            self.rows += (0..run.len()).filter(|&row| run.life(row).is_alive()).count();
            self.runs.push(run);
        }
        self.merge()
    }

    fn merge(&mut self) -> Result<()> {
        let mut first = self.runs.iter().position(|run| run.gone * 2 > run.len()).unwrap_or(self.runs.len());
        let mut rows = 0;
        for (at, run) in self.runs.iter().enumerate().rev() {
            // A window's runs expire in turn. Merging the large ones would only double their memory for a moment.
            if !run.times.is_empty() && run.len() > (self.rows / 3).max(SMALL_RUN) {
                break;
            }
            first = if run.len() <= rows * 2 { first.min(at) } else { first };
            if at < first && at + 1 < self.runs.len() {
                break;
            }
            rows += run.len() - run.gone;
        }
        self.merge_from(first)
    }

    fn merge_from(&mut self, first: usize) -> Result<()> {
        let members = self.runs.drain(first..).map(|run| run.members(run.remaining()));
        if let Some(members) = Members::concat(members.collect::<Result<_>>()?)? {
            self.runs.extend(Run::new(&members, &Vec::from_iter(0..members.len() as u32))?);
        }
        Ok(())
    }

    /// The living member that has each of these identities.
    fn places_of(&self, identities: &BinaryArray) -> Vec<Option<Place>> {
        let mut places = vec![None; identities.len()];
        for (number, run) in self.runs.iter().enumerate() {
            for (at, row) in run.rows_of(&Keys::Bytes(identities.clone())) {
                places[at] = Some((number, row));
            }
        }
        places
    }

    /// In the order of the runs.
    fn members_at(&self, places: &[Place]) -> Result<Option<Members>> {
        let members = places
            .chunk_by(|a, b| a.0 == b.0)
            .map(|own| self.runs[own[0].0].members(own.iter().map(|(_, row)| *row as u32).collect()));
        Members::concat(members.collect::<Result<_>>()?)
    }

    /// Takes back what the image knew of these keys.
    fn touch(&mut self, keys: &Keys, is_unsettled: bool) -> Result<()> {
        let answers = self.answers.get_mut().unwrap_or_else(PoisonError::into_inner);
        for key in
            bytes_of(keys.clone())?.iter().flatten().filter(|_| is_unsettled || !answers.is_empty()).collect::<Vec<_>>()
        {
            answers.remove(key);
            if is_unsettled && !self.unsettled.contains(key) {
                self.unsettled.insert(key.into());
            }
        }
        Ok(())
    }

    /// How many records have a time from the first of these up to the second.
    pub(super) fn count_between(&self, first: i64, end: i64) -> usize {
        let before = |run: &Run, time: i64| run.times.partition_point(|own| *own < time);
        self.runs.iter().map(|run| before(run, end).saturating_sub(before(run, first))).sum()
    }

    /// Lets go of records from before this time, once enough of a run are.
    pub(super) fn forget_before(&mut self, time: i64) -> Result<()> {
        for run in std::mem::take(&mut self.runs) {
            if run.times[run.len() / 3] >= time {
                self.runs.push(run);
                continue;
            }
            let times = run.columns[TIME].as_primitive::<Int64Type>().values();
            let kept = Vec::from_iter((0..).zip(times).filter(|(_, own)| **own >= time).map(|(row, _)| row));
            self.rows -= run.len() - kept.len();
            self.runs.extend(Run::new(&run.members(Vec::from_iter(0..run.len() as u32))?, &kept)?);
        }
        Ok(())
    }

    /// Those of a batch's rows that say again what the image has. A topic's would still move in the order of ties.
    fn repeats(&self, batch: &Batch, members: &Members, earlier: &[Option<Place>]) -> Result<Vec<bool>> {
        let mut repeats = vec![false; members.len()];
        let mut updates = Vec::from_iter((0..batch.len()).filter_map(|row| Some((earlier[row]?, row))));
        updates.retain(|(_, row)| batch.ops[*row] != Op::Delete && batch.details.get(Detail::Offset).is_none());
        updates.sort_unstable();
        if let Some(before) = self.members_at(&Vec::from_iter(updates.iter().map(|(place, _)| *place)))? {
            let differs = comparison(&before.columns[PAYLOAD..], &members.columns[PAYLOAD..])?;
            let [old_keys, new_keys] = [bytes_of(before.keys)?, bytes_of(members.keys.clone())?];
            for (at, (_, row)) in updates.into_iter().enumerate() {
                repeats[row] = !differs(at, row) && new_keys.is_valid(row) && old_keys.value(at) == new_keys.value(row);
            }
        }
        Ok(repeats)
    }
}

impl Changing for SortedImage {
    fn rows(&self) -> usize {
        self.rows
    }

    fn memory_size(&self) -> usize {
        self.runs.iter().map(Run::memory_size).sum()
    }

    fn widest_row(&self) -> usize {
        self.widest_row
    }

    fn apply(&mut self, join: &Join, batch: &Batch) -> Result<usize> {
        let (mut members, spellings) = Members::of(join, batch, true)?;
        self.take_spellings(spellings);
        let identities = members.columns[IDENTITY].as_binary::<i32>().clone();
        let transactions = batch.details.numbers(Detail::Transaction);
        let can_match = members.can_match();
        let earlier = self.places_of(&identities);
        let repeats = self.repeats(batch, &members, &earlier)?;
        let mut in_batch = HashMap::<_, usize, RandomState>::default();
        let mut replaced = Vec::new();
        let mut skipped = 0;
        members.lives = vec![Life::GONE; batch.len()];
        for (row, identity) in identities.iter().enumerate() {
            let transaction = transactions(row);
            let last = identity.and_then(|identity| in_batch.get(identity).copied());
            if last.is_none() && repeats[row] {
                continue;
            }
            match (last, earlier[row]) {
                (Some(last), _) if members.lives[last].is_alive() => {
                    members.lives[last] = transaction.map_or(Life::GONE, |died| Life { died, ..members.lives[last] });
                }
                (None, Some(place)) => replaced.push((place, transaction)),
                _ => {}
            }
            in_batch.extend(identity.map(|identity| (identity, row)));
            if batch.ops[row] != Op::Delete && can_match.value(row) {
                members.lives[row] = Life { born: transaction.unwrap_or(i64::MIN), ..Life::SETTLED };
            }
            skipped += usize::from(batch.ops[row] != Op::Delete && !can_match.value(row));
        }

        replaced.sort_unstable();
        let gone = self.members_at(&Vec::from_iter(replaced.iter().map(|(place, _)| *place)))?;
        for ((run, row), transaction) in replaced {
            self.runs[run].kill(row, transaction);
            self.rows -= 1;
        }
        let come =
            Vec::from_iter((0..).zip(&members.lives).filter(|(_, life)| **life != Life::GONE).map(|(row, _)| row));
        let run = Run::new(&members, &come)?;
        let come = run.as_ref().map(|run| run.members(run.remaining())).transpose()?;
        for changed in gone.into_iter().chain(come) {
            self.touch(&changed.keys, batch.details.get(Detail::Transaction).is_some())?;
            self.changed.extend((join.settings.on_change == OnChange::Repair).then(|| Changed::of(join, changed)));
        }
        self.add(run).map(|()| skipped)
    }

    fn take_changed(&mut self, join: &Join) -> Result<Stale> {
        let mut stale = if std::mem::take(&mut self.is_respelled) { Stale::ALL } else { Stale::default() };
        for changed in std::mem::take(&mut self.changed) {
            stale.add(self.concerned(join, changed)?);
        }
        Ok(stale)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }

    fn empty(&mut self) {
        let mut before = std::mem::take(self);
        self.emptied = before.emptied.take().or(Some(Box::new(before)));
    }

    fn settle(&mut self) -> Result<bool> {
        self.unsettled = HashSet::default();
        for run in &mut self.runs {
            run.settle();
        }
        self.merge().map(|()| self.emptied.take().is_some())
    }

    fn recall(&mut self, join: &Join, rows: &Batch, under: Under) -> Result<(BooleanBuffer, Vec<ArrayRef>)> {
        let members = Members::of(join, rows, true)?.0;
        let places =
            members.columns[IDENTITY].as_binary_opt().map_or(vec![None; rows.len()], |own| self.places_of(own));
        let keys = bytes_of(members.keys)?;
        let mut is_held = Vec::new();
        for (row, place) in places.iter().enumerate() {
            let key_of = |(run, own): Place| bytes_of(self.runs[run].members(vec![own as u32])?.keys);
            let held = place.filter(|_| under == Under::SameKey).map(key_of).transpose()?;
            is_held.push(
                place.is_some() && held.is_none_or(|held| keys.is_valid(row) && held.value(0) == keys.value(row)),
            );
        }
        let places =
            Vec::from_iter(places.into_iter().zip(&is_held).filter_map(|(place, is_held)| place.filter(|_| *is_held)));
        let columns = (PAYLOAD..members.columns.len()).filter(|_| !places.is_empty());
        Ok((is_held.into(), columns.map(|at| self.gather(at, &places)).collect::<Result<_>>()?))
    }

    fn traced_where(
        &self,
        join: &Join,
        pick: &dyn Fn(&[ArrayRef]) -> Result<BooleanBuffer>,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let mut pieces = Vec::new();
        for run in &self.runs {
            let rows = Vec::from_iter(pick(&run.columns[PAYLOAD..])?.set_indices_u32());
            if !rows.is_empty() {
                pieces.extend(self.concerned(join, Changed::of(join, run.members(rows)?))?.values);
            }
        }
        Ok(pieces)
    }
}

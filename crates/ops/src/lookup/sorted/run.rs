//! Members in the order of their keys and their starts. Nothing in a run changes, but for when its members die.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use tenon_core::{Batch, Keys, Result};

use super::members::{END, IDENTITY, Life, Members, START, TIME, gather_all, keys_at};
use super::ordinals::Ordinals;
use crate::lookup::image::memory_size;
use crate::lookup::index::Index;
use crate::lookup::join::Join;
use crate::lookup::numbers::Spelling;

/// A run's number, and a row of it.
pub type Place = (usize, usize);

pub struct Run {
    /// Each once, with where its members begin. One more place has the end of the last.
    pub keys: Keys,
    firsts: Vec<u32>,
    index: Index,
    pub columns: Vec<ArrayRef>,
    pub starts: Ordinals,
    pub ends: Ordinals,
    /// For each member, one past the nearest before it that ends later. Those between cannot meet an event that it is too short for.
    /// Empty if no member has one.
    pub longer: Vec<u32>,
    /// Of those that were alive when it was made.
    identities: Option<Index>,
    /// In order, under a window.
    pub times: Vec<i64>,
    /// Empty if all are settled.
    lives: Vec<Life>,
    unsettled: Vec<u32>,
    pub gone: usize,
}

/// Returns the rows by their keys, and where those of each key begin.
fn grouped(keys: &Keys, rows: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let count = keys.as_array().len();
    let index: Index = Index::build(keys.clone(), &mut |first, _| first);
    let leaders = index.probe(keys, &BooleanBuffer::new_set(count));
    let mut places = vec![0; count];
    for &row in rows {
        places[leaders.value(row as usize) as usize] += 1;
    }
    let mut firsts = vec![0];
    let mut end = 0;
    for place in places.iter_mut().filter(|size| **size > 0) {
        end += std::mem::replace(place, end);
        firsts.push(end);
    }
    let mut order = vec![0; rows.len()];
    for &row in rows {
        let place = &mut places[leaders.value(row as usize) as usize];
        order[*place as usize] = row;
        *place += 1;
    }
    (order, firsts)
}

fn sort_by_starts(rows: &mut [u32], starts: &[i128], scratch: &mut Vec<(i128, u32)>) {
    if !rows.is_sorted_by_key(|row| starts[*row as usize]) {
        scratch.clear();
        scratch.extend(rows.iter().map(|&row| (starts[row as usize], row)));
        scratch.sort_by_key(|(start, _)| *start);
        for (row, (_, sorted)) in rows.iter_mut().zip(scratch) {
            *row = *sorted;
        }
    }
}

fn longer_ones(ends: &[i128], firsts: &[u32]) -> Vec<u32> {
    if ends.is_empty() || firsts.windows(2).all(|group| ends[group[0] as usize..group[1] as usize].is_sorted()) {
        return Vec::new();
    }
    let mut longer = Vec::with_capacity(ends.len());
    for group in firsts.windows(2) {
        for row in group[0]..group[1] {
            let mut past = row;
            while past > group[0] && ends[past as usize - 1] <= ends[row as usize] {
                past = longer[past as usize - 1];
            }
            longer.push(past);
        }
    }
    longer
}

impl Run {
    /// Of some of these. `None` of none.
    pub fn new(members: &Members, rows: &[u32]) -> Result<Option<Self>> {
        if rows.is_empty() {
            return Ok(None);
        }
        let (mut order, firsts) = grouped(&members.keys, rows);
        let starts = Members::ordinals(&members.columns[START]);
        let mut scratch = Vec::new();
        for group in firsts.windows(2).filter(|_| !starts.is_empty()) {
            sort_by_starts(&mut order[group[0] as usize..group[1] as usize], starts, &mut scratch);
        }
        drop(scratch);
        let leaders =
            UInt32Array::from_iter_values(firsts[..firsts.len() - 1].iter().map(|first| order[*first as usize]));
        let keys = keys_at(&members.keys, &leaders)?;
        let Members { columns, lives, .. } = members.take(order)?;
        let identities = columns[IDENTITY].as_binary_opt::<i32>().map(|own| {
            let is_alive = (!lives.is_empty()).then(|| NullBuffer::from_iter(lives.iter().map(|life| life.is_alive())));
            let own = BinaryArray::try_new(
                own.offsets().clone(),
                own.values().clone(),
                NullBuffer::union(own.nulls(), is_alive.as_ref()),
            );
            own.map(|own| Index::build(Keys::Bytes(own), &mut |first, _| first))
        });
        let mut times = columns[TIME].as_primitive_opt::<Int64Type>().map_or(Vec::new(), |own| own.values().to_vec());
        times.sort_unstable();
        let unsettled =
            Vec::from_iter((0..).zip(&lives).filter(|(_, life)| **life != Life::SETTLED).map(|(row, _)| row));
        Ok(Some(Self {
            index: Index::build(keys.clone(), &mut |first, _| first),
            starts: Ordinals::new(&columns[START]),
            ends: Ordinals::new(&columns[END]),
            longer: longer_ones(Members::ordinals(&columns[END]), &firsts),
            identities: identities.transpose()?,
            lives: if unsettled.is_empty() { Vec::new() } else { lives },
            keys,
            firsts,
            columns,
            times,
            unsettled,
            gone: 0,
        }))
    }

    pub fn of_load(join: &Join, rows: &RecordBatch) -> Result<(Option<Self>, Vec<Spelling>)> {
        let (members, spellings) = Members::of(join, &Batch::inserts(rows.clone()), false)?;
        Ok((Self::new(&members, &Vec::from_iter(members.can_match().set_indices_u32()))?, spellings))
    }

    /// Counting those that are gone.
    pub fn len(&self) -> usize {
        self.columns[START].len()
    }

    pub fn memory_size(&self) -> usize {
        let identities = self.identities.as_ref().map_or(0, |_| self.len() * 6);
        let lists = size_of_val(&self.firsts[..])
            + size_of_val(&self.longer[..])
            + size_of_val(&self.times[..])
            + size_of_val(&self.lives[..]);
        memory_size(&self.columns)
            + self.starts.memory_size()
            + self.ends.memory_size()
            + self.index.memory_size()
            + identities
            + lists
    }

    #[inline]
    pub fn life(&self, row: usize) -> Life {
        self.lives.get(row).copied().unwrap_or(Life::SETTLED)
    }

    pub fn group(&self, number: usize) -> Range<usize> {
        self.firsts[number] as usize..self.firsts[number + 1] as usize
    }

    /// The rows of each key, which are none where it is not `asked`.
    pub fn groups_of(&self, keys: &Keys, asked: &BooleanBuffer) -> Vec<Range<usize>> {
        self.index
            .probe(keys, asked)
            .iter()
            .map(|number| number.map_or(0..0, |number| self.group(number as usize)))
            .collect()
    }

    /// For each, its row if that is alive.
    pub fn rows_of(&self, identities: &Keys) -> impl Iterator<Item = (usize, usize)> {
        let all = BooleanBuffer::new_set(identities.as_array().len());
        let found = self.identities.as_ref().map(|index| index.probe(identities, &all));
        let found =
            Vec::from_iter(found.iter().flatten().enumerate().filter_map(|(at, row)| Some((at, row? as usize))));
        found.into_iter().filter(|(_, row)| self.life(*row).is_alive())
    }

    /// With no transaction, it is gone for every event at once.
    pub fn kill(&mut self, row: usize, transaction: Option<i64>) {
        self.lives.resize(self.len(), Life::SETTLED);
        match transaction {
            Some(transaction) => {
                self.lives[row].died = transaction;
                self.unsettled.push(row as u32);
            }
            None => {
                self.lives[row] = Life::GONE;
                self.gone += 1;
            }
        }
    }

    pub fn settle(&mut self) {
        for row in self.unsettled.drain(..) {
            let life = &mut self.lives[row as usize];
            self.gone += usize::from(!life.is_alive() && *life != Life::GONE);
            *life = if life.is_alive() { Life::SETTLED } else { Life::GONE };
        }
    }

    /// Those that are not gone.
    pub fn remaining(&self) -> Vec<u32> {
        (0..self.len() as u32).filter(|&row| self.life(row as usize) != Life::GONE).collect()
    }

    pub fn members(&self, rows: Vec<u32>) -> Result<Members> {
        let mut group = 0;
        let groups = UInt32Array::from_iter_values(rows.iter().map(|row| {
            if !(self.firsts[group]..self.firsts[group + 1]).contains(row) {
                let is_next =
                    self.firsts.get(group + 2).is_some_and(|end| (self.firsts[group + 1]..*end).contains(row));
                group = if is_next { group + 1 } else { self.firsts.partition_point(|first| first <= row) - 1 };
            }
            group as u32
        }));
        let lives = rows.iter().filter_map(|&row| self.lives.get(row as usize).copied()).collect();
        let columns = match rows.len() == self.len() && rows.is_sorted() {
            true => self.columns.clone(),
            false => gather_all(&self.columns, &rows.into())?,
        };
        Ok(Members { keys: keys_at(&self.keys, &groups)?, columns, lives })
    }
}

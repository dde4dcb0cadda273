//! Which events a member's coming or going concerns, and what a new load has changed.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Float64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_buffer::BooleanBuffer;
use tenon_core::{Keys, Result, Stretch};
use tenon_sql::Direction;

use super::SortedImage;
use super::members::{Changed, Members, PAYLOAD, RANK, START};
use super::pairs::{NOW, Probes, Reach};
use super::run::{Place, Run};
use crate::compare::comparison;
use crate::lookup::key::bytes_of;
use crate::lookup::{Join, OnChange, Stale};

impl SortedImage {
    pub(super) fn start_at(&self, (run, row): Place) -> i128 {
        Members::ordinals(&self.runs[run].columns[START])[row]
    }

    pub(super) fn concerned(&self, join: &Join, Changed { keys, starts, ends, mut traced }: Changed) -> Result<Stale> {
        let digests = Vec::from_iter(bytes_of(keys.clone())?.iter().map(|key| join.digest(key.unwrap_or_default())));
        let mut stretches = Vec::new();
        if let Some((search, anchor)) = join.settings.search.as_ref().and_then(|own| Some((own, own.anchor.as_ref()?)))
        {
            let starts = Members::ordinals(&starts);
            let ends = if search.end.is_some() { Members::ordinals(&ends) } else { starts };
            let hidden = self.hiding(&keys, starts, search.nearest.filter(|_| search.is_shadowed))?;
            stretches.extend((0..digests.len()).map(|at| Stretch {
                digest: digests[at],
                positions: anchor.meeting(starts[at], ends[at], hidden[at]),
            }));
            let positions = stretches.iter().map(|own| &own.positions);
            traced.push(Arc::new(Float64Array::from_iter_values(positions.clone().map(|own| *own.start()))));
            traced.push(Arc::new(Float64Array::from_iter_values(positions.map(|own| *own.end()))));
        }
        Ok(Stale { all: false, digests, stretches, values: Vec::from_iter((!traced.is_empty()).then_some(traced)) })
    }

    /// For each member, the start of the next one below it or above it, if the events beyond that take that one instead.
    fn hiding(&self, keys: &Keys, starts: &[i128], nearest: Option<Direction>) -> Result<Vec<[Option<i128>; 2]>> {
        let mut hidden = vec![[None; 2]; starts.len()];
        let Some(is_above) = nearest.map(|direction| direction == Direction::Down) else { return Ok(hidden) };
        let beside = Vec::from_iter(starts.iter().map(|start| start.saturating_add(if is_above { 1 } else { -1 })));
        let (from, to) = if is_above { (Some(&beside[..]), None) } else { (None, Some(&beside[..])) };
        let probes = Probes { keys, asked: BooleanBuffer::new_set(starts.len()), from, to, as_of: &|_| NOW };
        let reach = Reach::Nearest(if is_above { Direction::Up } else { Direction::Down }, 1);
        self.pairs(&probes, &Vec::from_iter(0..starts.len()), reach, &mut |pairs| {
            for (range, &member) in pairs.ranges().zip(&pairs.events) {
                let starts = pairs.places[range].iter().map(|place| self.start_at(*place));
                hidden[member][usize::from(is_above)] = if is_above { starts.min() } else { starts.max() };
            }
            Ok(())
        })?;
        Ok(hidden)
    }

    /// Puts a run that was read whole in the place of the members of some keys, or with `None` of all.
    pub(in crate::lookup) fn replace(
        &mut self,
        join: &Join,
        keys: Option<&Keys>,
        new: Option<Run>,
        is_in_use: bool,
    ) -> Result<()> {
        let mut old = Vec::new();
        match keys {
            None if self.runs.len() > 1 || self.runs.iter().any(|run| run.gone > 0) => self.merge_from(0)?,
            None => {}
            Some(keys) => {
                let count = keys.as_array().len();
                let probes =
                    Probes { keys, asked: BooleanBuffer::new_set(count), from: None, to: None, as_of: &|_| NOW };
                self.pairs(&probes, &Vec::from_iter(0..count), Reach::All, &mut |pairs| {
                    old.extend(pairs.places);
                    Ok(())
                })?;
                old.sort_unstable();
            }
        }
        let before = match self.members_at(&old)? {
            Some(members) => Run::new(&members, &Vec::from_iter(0..members.len() as u32))?,
            None => self.runs.pop_if(|_| keys.is_none()),
        };
        for (run, row) in old {
            self.runs[run].kill(row, None);
        }
        self.rows -= before.as_ref().map_or(0, Run::len);
        self.answers = Default::default();
        if join.settings.on_change == OnChange::Repair && is_in_use {
            for (own, other) in [(&before, &new), (&new, &before)] {
                let Some(own) = own else { continue };
                let rows = other.as_ref().map_or_else(|| Ok(own.remaining()), |other| differing(own, other))?;
                self.changed.push(Changed::of(join, own.members(rows)?));
            }
        }
        self.add(new)
    }
}

/// The rows of one run that the other does not have alike, or whose key it has in another order.
fn differing(own: &Run, other: &Run) -> Result<Vec<u32>> {
    let differs = comparison(&own.columns[PAYLOAD..], &other.columns[PAYLOAD..])?;
    let [own_starts, other_starts] = [own, other].map(|run| Members::ordinals(&run.columns[START]));
    let [own_ranks, other_ranks] = [own, other].map(|run| run.columns[RANK].as_primitive::<UInt32Type>().values());
    let tied = |starts: &[i128], rows: Range<usize>, start: Option<&i128>| {
        let before = |is_before: &dyn Fn(&i128) -> bool| {
            rows.start + starts[rows.clone()].iter().take_while(|own| is_before(own)).count()
        };
        start.map_or(rows.clone(), |start| before(&|own| own < start)..before(&|own| own <= start))
    };
    let mut rows = Vec::new();
    let mut alike = Vec::new();
    let groups = other.groups_of(&own.keys, &BooleanBuffer::new_set(own.keys.as_array().len()));
    for (number, mut theirs) in groups.into_iter().enumerate() {
        let mut ours = own.group(number);
        let first = rows.len();
        while !ours.is_empty() {
            let start = own_starts.get(ours.start);
            let [a, b] = [tied(own_starts, ours.clone(), start), tied(other_starts, theirs.clone(), start)];
            (ours.start, theirs.start) = (a.end, b.end);
            match a.len() == b.len() && a.clone().zip(b.clone()).all(|(a, b)| !differs(a, b)) {
                true => alike.extend(a.zip(b).map(|(a, b)| (own_ranks[a], other_ranks[b]))),
                false => rows.extend(a),
            }
        }
        alike.sort_unstable();
        if !alike.drain(..).map(|(_, rank)| rank).is_sorted() {
            rows.splice(first.., own.group(number));
        }
    }
    Ok(rows.into_iter().map(|row| row as u32).collect())
}

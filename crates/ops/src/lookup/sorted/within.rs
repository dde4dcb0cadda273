//! `within`: the latest record at or before an event, or else the earliest after it.

use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Keys, Result};
use tenon_sql::Direction;

use super::SortedImage;
use super::members::{IS_TOMBSTONE, PAYLOAD, message_micros};
use super::pairs::{NOW, Probes, Reach};
use crate::lookup::found::{Answers, Found};
use crate::lookup::{Duplicates, Join};

impl SortedImage {
    pub(in crate::lookup) fn nearest(
        &self,
        join: &Join,
        within: Duration,
        batch: &Batch,
        keys: &Keys,
        asked: &BooleanBuffer,
    ) -> Result<Found> {
        let mut answers = Answers::new(batch.len());
        let times = Vec::from_iter(message_micros(batch).map(i128::from));
        let moved = |by: i128| Vec::from_iter(times.iter().map(|time| time + by));
        let within = within.as_micros() as i128;
        let mut open = Vec::from_iter((0..batch.len()).filter(|_| !self.runs.is_empty()));
        for (direction, from, to) in [(Direction::Down, -within, 0), (Direction::Up, 1, within)] {
            let (from, to) = (moved(from), moved(to));
            let probes = Probes { keys, asked: asked.clone(), from: Some(&from), to: Some(&to), as_of: &|_| NOW };
            self.pairs(&probes, &std::mem::take(&mut open), Reach::Nearest(direction, 1), &mut |mut pairs| {
                let takes_last = join.settings.duplicates != Duplicates::First;
                let starts = Vec::from_iter(pairs.places.iter().map(|place| self.start_at(*place)));
                let by_rank = self.by_rank(&pairs, takes_last)?;
                let is_tombstone = self.gather(IS_TOMBSTONE, &pairs.places)?;
                let distance = |pair: usize| if direction == Direction::Up { starts[pair] } else { -starts[pair] };
                pairs.rearrange(|own| {
                    let nearest =
                        own.drain(..).min_by(|a, b| distance(*a).cmp(&distance(*b)).then_with(|| by_rank(*a, *b)));
                    own.extend(nearest.filter(|pair| !is_tombstone.as_boolean().value(*pair)));
                });
                let hits = Vec::from_iter(
                    pairs.ranges().zip(&pairs.events).map(|(range, event)| (!range.is_empty()).then_some(*event)),
                );
                open.extend(hits.iter().zip(&pairs.events).filter(|(hit, _)| hit.is_none()).map(|(_, event)| event));
                let columns = (PAYLOAD..self.runs[0].columns.len()).map(|at| self.gather_first(at, &pairs));
                answers.add(hits, columns.collect::<Result<_>>()?);
                Ok(())
            })?;
        }
        answers.finish()
    }
}

//! Answers a query's search for a batch of events.

use std::cmp::Ordering;
use std::sync::{Arc, PoisonError};

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_ord::ord::make_comparator;
use arrow_schema::{Field, Schema, SortOptions};
use arrow_select::take::take;
use foldhash::fast::RandomState;
use hashbrown::HashMap;
use tenon_core::{Batch, Error, Keys, Result};
use tenon_sql::{Expr, Search, Take};

use super::SortedImage;
use super::members::{PAYLOAD, RANK, gather_all};
use super::pairs::{NOW, Pairs, Probes, Reach};
use crate::compare::comparison;
use crate::lookup::found::{Answers, Found};
use crate::lookup::key::bytes_of;
use crate::lookup::{Duplicates, Join};

/// The answer for a key that has so many members is kept until one of them changes.
const MANY_MEMBERS: usize = if cfg!(test) { 3 } else { 256 };
/// By this factor a search reaches farther for the events whose nearest members have all failed its condition.
const GROWTH: usize = 8;

struct Searching<'a> {
    image: &'a SortedImage,
    join: &'a Join,
    search: &'a Search,
    events: &'a RecordBatch,
}

impl SortedImage {
    /// Each event sees the transactions up to the one that `as_of` gives, or else all.
    pub(in crate::lookup) fn search(
        &self,
        join: &Join,
        search: &Search,
        batch: &Batch,
        keys: &Keys,
        asked: &BooleanBuffer,
        as_of: &dyn Fn(usize) -> Option<i64>,
    ) -> Result<Found> {
        let mut answers = Answers::new(batch.len());
        if self.runs.is_empty() {
            return answers.finish();
        }
        let events = batch.rows()?;
        let ordinals = |end: &Option<Expr>| end.as_ref().map(|end| end.ordinals(events)).transpose();
        let [from, to] = [ordinals(&search.from)?, ordinals(&search.to)?];
        let nulls = from.iter().chain(&to).filter_map(Array::nulls);
        let as_of = |event| if self.unsettled.is_empty() { NOW } else { as_of(event).unwrap_or(NOW) };
        let probes = Probes {
            keys,
            asked: nulls.fold(asked.clone(), |all, nulls| &all & nulls.inner()),
            from: from.as_ref().map(|own| &own.values()[..]),
            to: to.as_ref().map(|own| &own.values()[..]),
            as_of: &as_of,
        };
        let searching = Searching { image: self, join, search, events };
        match join.reads.len() == join.keys.len() && search.from.is_none() && search.to.is_none() {
            true => searching.once_for_each_key(&probes, &mut answers)?,
            false => searching.answer(&probes, Vec::from_iter(0..batch.len()), &mut answers, &mut |_, _| Ok(()))?,
        }
        answers.finish()
    }

    /// The order of the reference.
    pub(super) fn by_rank(&self, pairs: &Pairs, takes_last: bool) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
        let ranks = self.gather(RANK, &pairs.places)?;
        Ok(make_comparator(&ranks, &ranks, SortOptions { descending: takes_last, nulls_first: true })?)
    }
}

/// Takes an event that has many members, and its answer.
type OnLarge<'a> = &'a mut dyn FnMut(usize, Vec<ArrayRef>) -> Result<()>;

impl Searching<'_> {
    fn once_for_each_key(&self, probes: &Probes<'_>, answers: &mut Answers) -> Result<()> {
        let keys = bytes_of(probes.keys.clone())?;
        let state =
            |event: usize| if self.image.unsettled.contains(keys.value(event)) { (probes.as_of)(event) } else { NOW };
        let mut kept = self.image.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut firsts = HashMap::<_, usize, RandomState>::default();
        let mut repeats = Vec::new();
        let mut open = Vec::new();
        for event in probes.asked.set_indices().filter(|&event| keys.is_valid(event)) {
            let key = (keys.value(event), state(event));
            match *firsts.entry(key).or_insert(event) {
                first if first != event => repeats.push((event, first)),
                _ if let Some(answer) = kept.get(key.0).filter(|_| key.1 == NOW) => {
                    answers.add([Some(event)], answer.clone())
                }
                _ => open.push(event),
            }
        }
        self.answer(probes, open, answers, &mut |event, answer| {
            kept.extend((state(event) == NOW).then(|| (keys.value(event).into(), answer)));
            Ok(())
        })?;
        for (event, first) in repeats {
            answers.share(event, first);
        }
        Ok(())
    }

    fn answer(
        &self,
        probes: &Probes<'_>,
        mut open: Vec<usize>,
        answers: &mut Answers,
        on_large: OnLarge<'_>,
    ) -> Result<()> {
        let Self { image, search, .. } = self;
        let mut count = 1;
        while !open.is_empty() {
            let reach = match (search.take, search.nearest) {
                (Take::Any, _) => Reach::Any(count),
                (Take::First, Some(direction)) => Reach::Nearest(direction, count),
                _ => Reach::All,
            };
            image.pairs(probes, &std::mem::take(&mut open), reach, &mut |mut pairs| {
                let large = Vec::from_iter(
                    pairs.ranges().enumerate().filter(|(_, range)| range.len() >= MANY_MEMBERS).map(|(at, _)| at),
                );
                if search.condition.is_some() {
                    let passing = search.passing(&self.rows_of(&pairs)?)?;
                    pairs.rearrange(|own| own.retain(|pair| passing.value(*pair)));
                }
                self.choose(&mut pairs)?;
                let hits = Vec::from_iter(
                    pairs.ranges().zip(&pairs.events).map(|(range, event)| (!range.is_empty()).then_some(*event)),
                );
                open.extend(
                    (0..hits.len()).filter(|&at| hits[at].is_none() && pairs.has_more[at]).map(|at| pairs.events[at]),
                );
                let columns = self.columns(&pairs)?;
                for (at, event) in large.into_iter().filter_map(|at| Some((at, hits[at]?))) {
                    on_large(event, gather_all(&columns, &vec![at as u32].into())?)?;
                }
                answers.add(hits, columns);
                Ok(())
            })?;
            count = count.saturating_mul(GROWTH);
        }
        Ok(())
    }

    /// Leaves the members that each event takes.
    fn choose(&self, pairs: &mut Pairs) -> Result<()> {
        let Self { image, join, search, .. } = self;
        let takes_last = match join.settings.duplicates {
            Duplicates::Fail => search.prefers_last(),
            Duplicates::Last if search.take == Take::First && !search.order.is_empty() => search.prefers_last(),
            own => own == Duplicates::Last,
        };
        match search.take {
            _ if !pairs.has_rivals() => {}
            Take::All if search.aggregates.iter().any(|own| own.is_ordered()) || !search.added.is_empty() => {
                let by_rank = image.by_rank(pairs, false)?;
                pairs.rearrange(|own| own.sort_by(|a, b| by_rank(*a, *b)));
            }
            Take::All => {}
            Take::Any => pairs.rearrange(|own| own.truncate(1)),
            Take::Only if join.settings.duplicates == Duplicates::Fail => {
                let added = self.added().map(|at| image.gather(at, &pairs.places)).collect::<Result<Vec<_>>>()?;
                let differs = comparison(&added, &added)?;
                if let Some(at) = pairs.ranges().position(|range| range.clone().any(|pair| differs(range.start, pair)))
                {
                    return Err(self.duplicate(pairs.events[at]));
                }
                pairs.rearrange(|own| own.truncate(1));
            }
            Take::Only | Take::First => {
                let by_order = search.comparator(&self.rows_of(pairs)?)?;
                let by_rank = image.by_rank(pairs, takes_last)?;
                pairs.rearrange(|own| {
                    let first = own.drain(..).min_by(|a, b| by_order(*a, *b).then_with(|| by_rank(*a, *b)));
                    own.extend(first);
                });
            }
        }
        Ok(())
    }

    fn duplicate(&self, event: usize) -> Error {
        let values = self.join.event_values(self.events, event).map(|(name, value)| format!("{name} = {value}"));
        Error::failed(format!("duplicate match: more than one row goes with {}, and their selected values differ", Vec::from_iter(values).join(", ")))
            .with_help("keep the ranges apart, choose one with ORDER BY ... LIMIT 1 in a subquery, or set duplicates: first or last")
    }

    /// The members' columns that a hit adds.
    fn added(&self) -> impl Iterator<Item = usize> {
        let selected = (PAYLOAD..).zip(&self.join.selected);
        selected.filter(|(_, own)| self.search.added.contains(own.reference.name())).map(|(at, _)| at)
    }

    /// One for each pair, with the columns that the search reads of its event and of its member.
    fn rows_of(&self, pairs: &Pairs) -> Result<RecordBatch> {
        let events = pairs.ranges().zip(&pairs.events).flat_map(|(range, event)| range.map(|_| *event as u32));
        let events = UInt32Array::from_iter_values(Vec::from_iter(events));
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for name in self.search.pair_inputs() {
            let column = match self.join.selected.iter().position(|own| own.name == name) {
                Some(at) => self.image.gather(PAYLOAD + at, &pairs.places)?,
                None => take(self.events.column(self.events.schema_ref().index_of(&name)?), &events, None)?,
            };
            fields.push(Field::new(name, columns.push_mut(column).data_type().clone(), true));
        }
        let count = RecordBatchOptions::new().with_row_count(Some(pairs.places.len()));
        Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &count)?)
    }

    /// What the join adds for each event, in the order of `Join::added`.
    fn columns(&self, pairs: &Pairs) -> Result<Vec<ArrayRef>> {
        let mut columns = self.added().map(|at| self.image.gather_first(at, pairs)).collect::<Result<Vec<_>>>()?;
        if !self.search.aggregates.is_empty() || self.search.may_fail {
            columns.extend(self.search.results(&self.rows_of(pairs)?, &pairs.offsets)?);
        }
        columns.push(Arc::new(BooleanArray::from(BooleanBuffer::new_set(pairs.events.len()))));
        Ok(columns)
    }
}

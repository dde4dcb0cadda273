//! One batch through one join: the probe, and then the merge.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use arrow_select::filter::filter;
use arrow_select::nullif::nullif;
use arrow_select::zip::zip;
use tenon_core::json::Outline;
use tenon_core::{Batch, Data, Detail, Result};
use tenon_sql::Take;

use super::found::{Found, concat_pieces, either, hits_of};
use super::gather::gather;
use super::join::{Output, wrong_shape};
use super::key::{message_keys, raw_message_keys};
use super::live::BEFORE_ALL;
use super::numbers::Spelling;
use super::sorted::SortedImage;
use super::{Image, Join, JoinType, LiveImage, OnChange, documents};
use crate::{Outcome, Tally};

/// What a batch is joined against.
#[derive(Clone, Copy)]
pub enum Against<'a> {
    /// With the rows that were found since it was loaded, if there are any.
    Image(&'a Image, Option<&'a LiveImage>),
    Live(&'a LiveImage),
    /// A live image without the changes of transactions that may not have ended.
    Settled(&'a LiveImage),
    /// With whether it is to be seen as `Settled` would be.
    Sorted(&'a SortedImage, bool),
    /// No image yet, and every event misses.
    AllMiss,
    /// No image yet, and every event but a delete is dropped.
    AllDropped,
}

/// What a probe found. It owns or shares what it needs, so a live image may change afterwards.
pub struct Matches {
    /// For each event, a row of `payload`.
    rows: UInt32Array,
    payload: Vec<ArrayRef>,
    clashes: Option<Vec<bool>>,
    hits: BooleanBuffer,
    asked: BooleanBuffer,
    drops_all: bool,
    /// The misses that had a key, for which a later answer is possible.
    pub unanswered: BooleanBuffer,
}

impl Matches {
    pub(super) fn missed(&self) -> BooleanBuffer {
        &self.asked & &!&self.hits
    }

    /// Those of several stretches of one batch.
    pub(super) fn concat(mut all: Vec<Self>) -> Result<Self> {
        if let [_] = all[..] {
            return Ok(all.remove(0));
        }
        let flags = |own: fn(&Self) -> &BooleanBuffer| all.iter().flat_map(own).collect();
        let mut rows = Vec::new();
        let mut before = 0;
        for part in &all {
            rows.extend(part.rows.iter().map(|row| row.map(|row| row + before)));
            before += part.payload.first().map_or(0, |column| column.len() as u32);
        }
        Ok(Self {
            rows: rows.into(),
            payload: concat_pieces(&Vec::from_iter(all.iter().map(|part| part.payload.clone())))?,
            clashes: all.iter().map(|part| part.clashes.as_deref()).collect::<Option<Vec<_>>>().map(|all| all.concat()),
            hits: flags(|own| &own.hits),
            asked: flags(|own| &own.asked),
            drops_all: false,
            unanswered: flags(|own| &own.unanswered),
        })
    }

    /// Whether the column has a row for each event already.
    fn is_in_place(&self, column: &ArrayRef) -> bool {
        column.len() == self.rows.len() && self.hits.set_indices().all(|event| self.rows.value(event) as usize == event)
    }

    /// For each event, its value of one selected column.
    fn column(&self, selected: usize, data_type: &DataType) -> Result<ArrayRef> {
        Ok(match self.payload.get(selected) {
            Some(own) if self.is_in_place(own) => nullif(own, &BooleanArray::from(!&self.hits))?,
            Some(reference) if self.hits.count_set_bits() > 0 => gather(reference, &self.rows)?,
            _ => new_null_array(data_type, self.rows.len()),
        })
    }
}

impl Join {
    pub fn probe(&self, batch: &Batch, lookup: Against<'_>) -> Result<Matches> {
        let asked = !batch.is_delete().values();
        let (keys, clashes) = self.event_keys(batch)?;
        let drops_all = matches!(lookup, Against::AllDropped);
        let present = keys.iter().filter_map(|key| key.nulls());
        let answerable = present.fold(asked.clone(), |all, present| &all & present.inner());

        let (mut rows, mut payload) = self.find(batch, &keys, &asked, lookup)?;
        let spellings: &[Spelling] = match lookup {
            Against::Image(image, _) => &image.spellings,
            Against::Live(image) | Against::Settled(image) => &image.spellings,
            Against::Sorted(image, _) => &image.spellings,
            Against::AllMiss | Against::AllDropped => &[],
        };
        if let Some(respelled) = self.respelled(batch, &keys, &(&answerable & &!&hits_of(&rows)), spellings) {
            (rows, payload) = self.find(batch, &respelled, &asked, lookup)?;
        }
        let hits = hits_of(&rows);
        let unanswered = if drops_all { BooleanBuffer::new_unset(batch.len()) } else { &answerable & &!&hits };
        Ok(Matches { rows, payload, clashes, hits, asked, drops_all, unanswered })
    }

    pub(super) fn find(
        &self,
        batch: &Batch,
        keys: &[ArrayRef],
        asked: &BooleanBuffer,
        lookup: Against<'_>,
    ) -> Result<Found> {
        match lookup {
            Against::Image(image, newer) => {
                let found = (image.probe(keys, asked)?, image.payload.clone());
                let Some(newer) = newer else { return Ok(found) };
                let missed = asked & &!&hits_of(&found.0);
                either(found, newer.probe(self, keys, &missed, batch, &|_| None)?)
            }
            Against::Live(image) => image.probe(self, keys, asked, batch, &batch.details.numbers(Detail::Transaction)),
            Against::Settled(image) => image.settled().probe(self, keys, asked, batch, &|_| Some(BEFORE_ALL)),
            Against::Sorted(image, is_settled) => {
                let keys = self.encode(keys, batch.len())?;
                let Some(search) = &self.settings.search else {
                    return image.nearest(self, self.settings.within.unwrap_or_default(), batch, &keys, asked);
                };
                match is_settled {
                    true => image.settled().search(self, search, batch, &keys, asked, &|_| Some(BEFORE_ALL)),
                    // A repair would bring the row there anyway, and so a large group is not added up for each transaction.
                    _ if search.take == Take::All && self.settings.on_change == OnChange::Repair => {
                        image.search(self, search, batch, &keys, asked, &|_| None)
                    }
                    _ => image.search(self, search, batch, &keys, asked, &batch.details.numbers(Detail::Transaction)),
                }
            }
            Against::AllMiss | Against::AllDropped => Ok((UInt32Array::new_null(batch.len()), Vec::new())),
        }
    }

    /// Adds the matches, and says which events the join type drops. Events in `resent` leave the batch without a trace.
    pub fn merge(
        &self,
        mut batch: Batch,
        matches: Matches,
        resent: Option<&BooleanBuffer>,
    ) -> Result<(Batch, Outcome)> {
        let Matches { hits, asked, drops_all, .. } = &matches;
        let stays = resent.map_or_else(|| BooleanBuffer::new_set(batch.len()), |resent| !resent);
        let judged = asked & &stays;
        let mut dropped = if *drops_all { judged.clone() } else { self.drops(&matches, &judged) };
        let count = |events: &BooleanBuffer| events.count_set_bits() as u64;
        let mut tally = Tally::default();
        if *drops_all {
            tally.dropped_cold = count(&dropped);
        } else {
            tally.hits = count(hits);
            tally.misses = count(&judged) - count(hits);
            tally.keyless = count(asked) - count(hits) - count(&matches.unanswered);
            tally.resent = count(asked) - count(&judged);
        }

        if self.settings.rekey {
            self.rekey(&mut batch)?;
        }
        if self.settings.join_type.projects() {
            batch.data = match &batch.data {
                Data::Rows(rows) => Data::Rows(self.gather(rows, &matches)?),
                Data::Documents(events) => Data::Documents(documents::splice(
                    self,
                    events,
                    matches.payload.first(),
                    &matches.rows,
                    matches.clashes.as_deref(),
                    Outline::of(&batch.details),
                )?),
            };
            batch.details.remove(Detail::Outline);
        }
        if tally.resent > 0 {
            let stays = BooleanArray::from(stays);
            dropped = filter(&BooleanArray::from(dropped), &stays)?.as_boolean().values().clone();
            batch = batch.filter(&stays)?;
        }
        Ok((batch, Outcome { dropped: Some(dropped), tally, ..Default::default() }))
    }

    /// Those of the `judged` events that the join type drops.
    fn drops(&self, matches: &Matches, judged: &BooleanBuffer) -> BooleanBuffer {
        match self.settings.join_type {
            JoinType::Left => BooleanBuffer::new_unset(judged.len()),
            JoinType::Inner | JoinType::Semi => judged & &!&matches.hits,
            JoinType::Anti => judged & &matches.hits,
        }
    }

    /// An event with no lookup key, such as a tombstone, keeps the message key that it has.
    fn rekey(&self, batch: &mut Batch) -> Result<()> {
        let all = BooleanBuffer::new_set(batch.len());
        let keys = self.key_texts(batch, &all)?;
        let has_key = BooleanArray::from(keys.nulls().map_or(all, |nulls| nulls.inner().clone()));
        let keys = Arc::new(keys) as ArrayRef;
        batch.details.set(Detail::KeyText, zip(&has_key, &keys, &message_keys(batch))?);
        batch.details.set(Detail::Key, zip(&has_key, &keys, &raw_message_keys(batch))?);
        Ok(())
    }

    fn gather(&self, rows: &RecordBatch, matches: &Matches) -> Result<RecordBatch> {
        let Output::Rows { schema, places } = &self.output else { return Err(wrong_shape()) };
        let hits = BooleanArray::from(matches.hits.clone());
        let mut columns = rows.columns().to_vec();
        for (selected, place) in places.iter().enumerate().filter_map(|(selected, place)| Some((selected, (*place)?))) {
            let gathered = matches.column(selected, schema.field(place).data_type())?;
            match columns.get_mut(place) {
                Some(own) => *own = zip(&hits, &gathered, own)?,
                None => columns.push(gathered),
            }
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}

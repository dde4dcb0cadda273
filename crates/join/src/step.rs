//! One batch through one join.

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_select::take::take;
use arrow_select::zip::zip;
use tenon_core::settings::{JoinType, WriteMode};
use tenon_core::{Batch, Data, Error, Op, Result};

use crate::image::Payload;
use crate::key::Misfit;
use crate::plan::{EventKey, Output};
use crate::{Image, Join, documents};

/// What a batch is joined against.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Image(&'a Image),
    /// No image yet, and every event misses.
    AllMiss,
    /// No image yet, and every event but a delete is dropped.
    AllDropped,
}

/// Deletes skip the lookup, and are in none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub hits: u64,
    pub misses: u64,
    /// By the join type.
    pub dropped: u64,
    pub dropped_cold: u64,
}

impl Join {
    pub fn apply(&self, mut batch: Batch, lookup: Lookup<'_>, mode: WriteMode, tally: &mut Tally) -> Result<Batch> {
        let deletes = batch.is_delete().into_parts().0;
        let asked = !&deletes;
        let lookups = asked.count_set_bits() as u64;

        let mut clashes = None;
        let matches = match (lookup, &batch.data) {
            (Lookup::Image(image), Data::Rows(rows)) => image.probe(&self.keys_of_rows(rows)?, &asked)?,
            (Lookup::Image(image), Data::Documents(events)) => {
                let scan = documents::scan(self, events)?;
                clashes = Some(scan.clashes);
                image.probe(&scan.keys, &asked)?
            }
            _ => UInt32Array::new_null(batch.len()),
        };
        let hits = matches.nulls().map_or_else(|| BooleanBuffer::new_set(batch.len()), |nulls| nulls.inner().clone());

        let kept = match (lookup, self.settings.join_type) {
            (Lookup::AllDropped, _) => deletes,
            (_, JoinType::Left) => BooleanBuffer::new_set(batch.len()),
            (_, JoinType::Inner | JoinType::Semi) => &hits | &deletes,
            (_, JoinType::Anti) => !&hits,
        };
        if let Lookup::AllDropped = lookup {
            tally.dropped_cold += lookups;
        } else {
            tally.hits += hits.count_set_bits() as u64;
            tally.misses += lookups - hits.count_set_bits() as u64;
            tally.dropped += (batch.len() - kept.count_set_bits()) as u64;
        }

        let payload = if let Lookup::Image(image) = lookup { Some(&image.payload) } else { None };
        if !self.selected.is_empty() {
            batch.data = match &batch.data {
                Data::Rows(rows) => Data::Rows(self.gather(rows, payload, &matches, hits)?),
                Data::Documents(events) => {
                    Data::Documents(documents::splice(self, events, payload, &matches, clashes.as_deref())?)
                }
            };
        }
        match mode {
            WriteMode::Append => batch.filter(&kept.into()),
            // The target may hold an earlier version of a dropped row, even of an insert that is being replayed.
            WriteMode::Upsert => {
                (!&kept).set_indices().for_each(|event| batch.ops[event] = Op::Delete);
                Ok(batch)
            }
        }
    }

    fn keys_of_rows(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let keys = self.keys.iter().map(|key| match key.event {
            EventKey::Column(at) => key.form.convert(rows.schema_ref().field(at), rows.column(at), Misfit::Miss),
            EventKey::Member(_) => Err(wrong_shape()),
        });
        keys.collect()
    }

    fn gather(
        &self,
        rows: &RecordBatch,
        payload: Option<&Payload>,
        matches: &UInt32Array,
        hits: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let Output::Rows { schema, places } = &self.output else { return Err(wrong_shape()) };
        let hits = BooleanArray::from(hits);
        let mut columns = rows.columns().to_vec();
        for (selected, place) in places.iter().enumerate().filter_map(|(selected, place)| Some((selected, (*place)?))) {
            let gathered = match payload {
                Some(Payload::Columns(reference)) if hits.true_count() > 0 => {
                    take(&reference[selected], matches, None)?
                }
                _ => new_null_array(schema.field(place).data_type(), rows.num_rows()),
            };
            match columns.get_mut(place) {
                Some(own) => *own = zip(&hits, &gathered, own)?,
                None => columns.push(gathered),
            }
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}

pub(crate) fn wrong_shape() -> Error {
    Error::failed("a batch does not have the shape that its join was planned for")
}

//! A reference that follows a stream of changes: append-only segments, and an index that is updated in place.
//!
//! A change appends its row and marks the one that it replaces as dead. A segment that is mostly dead, or one
//! of many small ones, has its live rows moved to a new segment. So a change never copies the image, and dead
//! rows are never more than half of it.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_schema::Field;
use arrow_select::interleave::interleave;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use tenon_core::settings::MESSAGE_KEY;
use tenon_core::{BATCH_ROWS, Batch, Data, Detail, Details, Keys, Op, Result, now_millis};

use crate::key::Misfit;
use crate::step::message_keys;
use crate::{Join, documents, image};

const SMALL_ROWS: usize = 1024;
const MOST_SMALL_SEGMENTS: usize = 32;

/// A segment's number, and a row of it.
type Place = (u32, u32);

/// The two ways to find a row. The second is used only if the join is not on the message key itself.
const JOIN_KEY: usize = 0;
const RECORD_KEY: usize = 1;

struct Segment {
    keys: [BinaryArray; 2],
    /// Empty unless the join has `within`.
    times: Vec<i64>,
    payload: Vec<ArrayRef>,
    is_live: Vec<bool>,
    live_rows: usize,
}

#[derive(Default)]
pub struct LiveImage {
    segments: Vec<Option<Segment>>,
    indexes: [HashTable<Place>; 2],
    hasher: RandomState,
    /// The most bytes that any hit has ever added.
    pub widest_row: usize,
}

#[inline]
fn key_at(segments: &[Option<Segment>], index: usize, (segment, row): Place) -> Option<&[u8]> {
    let keys = &segments[segment as usize].as_ref()?.keys[index];
    keys.is_valid(row as usize).then(|| keys.value(row as usize))
}

fn as_bytes(columns: &[ArrayRef]) -> Result<BinaryArray> {
    Ok(match Keys::encode(columns)? {
        Keys::Bytes(keys) => keys,
        Keys::Int(keys) => BinaryArray::try_new(
            OffsetBuffer::from_repeated_length(8, keys.len()),
            keys.values().inner().clone(),
            keys.nulls().cloned(),
        )?,
    })
}

impl LiveImage {
    pub fn rows(&self) -> usize {
        self.indexes[JOIN_KEY].len()
    }

    /// Counting the dead ones.
    #[cfg(test)]
    pub(crate) fn stored_rows(&self) -> usize {
        self.segments.iter().flatten().map(|segment| segment.is_live.len()).sum()
    }

    /// The last change of a key wins. Returns how many rows were skipped for want of a key of the right type.
    pub fn apply(&mut self, join: &Join, batch: &Batch) -> Result<usize> {
        let segment = segment_of(join, batch)?;
        self.widest_row = self.widest_row.max(image::widest_row(&segment.payload));
        let number = self.add(segment);
        let mut skipped = 0;
        for (row, op) in (0..).zip(&batch.ops) {
            let place = (number, row);
            // A record that is deleted may have lost its join key to another, which must stay.
            let is_record_delete = *op == Op::Delete && key_at(&self.segments, RECORD_KEY, place).is_some();
            for index in [RECORD_KEY, JOIN_KEY].into_iter().take(if is_record_delete { 1 } else { 2 }) {
                if let Some(old) = key_at(&self.segments, index, place).and_then(|key| self.find(index, key)) {
                    self.set_live(old, false);
                }
            }
            match (op, key_at(&self.segments, JOIN_KEY, place)) {
                (Op::Delete, _) => {}
                (_, None) => skipped += 1,
                _ => self.set_live(place, true),
            }
        }
        self.reclaim().map(|()| skipped)
    }

    fn add(&mut self, segment: Segment) -> u32 {
        let number = self.segments.iter().position(Option::is_none).unwrap_or(self.segments.len());
        self.segments.resize_with(self.segments.len().max(number + 1), || None);
        self.segments[number] = Some(segment);
        number as u32
    }

    #[inline]
    fn find(&self, index: usize, key: &[u8]) -> Option<Place> {
        self.indexes[index]
            .find(self.hasher.hash_one(key), |place| key_at(&self.segments, index, *place) == Some(key))
            .copied()
    }

    /// Puts a row into the indexes, or takes it out.
    fn set_live(&mut self, place: Place, is_live: bool) {
        let Self { segments, indexes, hasher, .. } = self;
        for (index, table) in indexes.iter_mut().enumerate() {
            let hash = |place: &Place| key_at(segments, index, *place).map(|key| hasher.hash_one(key));
            match hash(&place) {
                Some(own) if is_live => drop(table.insert_unique(own, place, |other| hash(other).unwrap_or_default())),
                Some(own) => drop(table.find_entry(own, |other| *other == place).map(|entry| entry.remove())),
                None => {}
            }
        }
        if let Some(segment) = &mut segments[place.0 as usize] {
            segment.is_live[place.1 as usize] = is_live;
            segment.live_rows = if is_live { segment.live_rows + 1 } else { segment.live_rows - 1 };
        }
    }

    fn reclaim(&mut self) -> Result<()> {
        let is_small = |segment: &Segment| segment.is_live.len() < SMALL_ROWS;
        let merges_small =
            self.segments.iter().flatten().filter(|segment| is_small(segment)).count() > MOST_SMALL_SEGMENTS;
        let (mut emptied, mut moving) = (Vec::new(), Vec::new());
        for (number, segment) in
            (0..).zip(&self.segments).filter_map(|(number, segment)| Some((number, segment.as_ref()?)))
        {
            if segment.live_rows * 2 <= segment.is_live.len() || (merges_small && is_small(segment)) {
                emptied.push(number as usize);
                moving
                    .extend((0..).zip(&segment.is_live).filter(|(_, is_live)| **is_live).map(|(row, _)| (number, row)));
            }
        }
        for places in moving.chunks(BATCH_ROWS) {
            let keys =
                |index: usize| self.gather(places, |segment| &segment.keys[index]).map(|keys| keys.as_binary().clone());
            let times = places.iter().filter_map(|place| self.time_at(*place)).collect();
            let segment = Segment {
                keys: [keys(JOIN_KEY)?, keys(RECORD_KEY)?],
                times,
                payload: self.gather_payload(places)?,
                is_live: vec![false; places.len()],
                live_rows: 0,
            };
            let number = self.add(segment);
            for (row, old) in (0..).zip(places) {
                self.set_live(*old, false);
                self.set_live((number, row), true);
            }
        }
        emptied.into_iter().for_each(|number| self.segments[number] = None);
        Ok(())
    }

    fn time_at(&self, (segment, row): Place) -> Option<i64> {
        self.segments[segment as usize].as_ref()?.times.get(row as usize).copied()
    }

    /// One column's values at these places, of which there is at least one.
    fn gather<'a>(&'a self, places: &[Place], column: impl Fn(&'a Segment) -> &'a dyn Array) -> Result<ArrayRef> {
        let (mut arrays, mut positions) = (Vec::new(), vec![None; self.segments.len()]);
        let rows = places.iter().map(|&(segment, row)| {
            let position = positions[segment as usize].get_or_insert_with(|| {
                arrays.extend(self.segments[segment as usize].as_ref().map(&column));
                arrays.len() - 1
            });
            (*position, row as usize)
        });
        let rows: Vec<_> = rows.collect();
        Ok(interleave(&arrays, &rows)?)
    }

    fn gather_payload(&self, places: &[Place]) -> Result<Vec<ArrayRef>> {
        let first = places.first().and_then(|(segment, _)| self.segments[*segment as usize].as_ref());
        (0..first.map_or(0, |segment| segment.payload.len()))
            .map(|at| self.gather(places, |segment| &segment.payload[at]))
            .collect()
    }

    /// A copy of the payload of the hits, and for each event its row of that.
    pub(crate) fn probe(
        &self,
        join: &Join,
        keys: &[ArrayRef],
        asked: &BooleanBuffer,
        details: &Details,
    ) -> Result<(UInt32Array, Vec<ArrayRef>)> {
        let (keys, times, now) = (as_bytes(keys)?, details.numbers(Detail::Time), now_millis());
        let is_timely = |event, place| {
            let apart = || Some(self.time_at(place)?.abs_diff(times(event).unwrap_or(now)));
            join.settings
                .within
                .is_none_or(|within| apart().is_some_and(|apart| u128::from(apart) <= within.as_millis()))
        };
        // Each pass has one cache miss an event, and none depends on the last, so the processor overlaps them.
        let table = &self.indexes[JOIN_KEY];
        let hashes = Vec::from_iter(keys.iter().map(|key| self.hasher.hash_one(key.unwrap_or_default())));
        let likely = Vec::from_iter(hashes.into_iter().map(|hash| table.find(hash, |_| true).copied()));
        let likely_keys = Vec::from_iter(likely.iter().map(|place| key_at(&self.segments, JOIN_KEY, (*place)?)));
        let first_bytes = Vec::from_iter(likely_keys.iter().map(|key| (*key)?.first().copied()));

        let mut places = Vec::with_capacity(keys.len());
        let rows = keys.iter().enumerate().map(|(event, key)| {
            let (key, likely) = (key.filter(|_| asked.value(event))?, likely[event]?);
            let is_right = first_bytes[event] == key.first().copied() && likely_keys[event] == Some(key);
            places.push(
                if is_right { Some(likely) } else { self.find(JOIN_KEY, key) }
                    .filter(|place| is_timely(event, *place))?,
            );
            Some(places.len() as u32 - 1)
        });
        Ok((rows.collect(), self.gather_payload(&places)?))
    }
}

fn segment_of(join: &Join, batch: &Batch) -> Result<Segment> {
    let column = |field: &Field| match &batch.data {
        Data::Rows(rows) => image::column_of(rows, field),
        Data::Documents(records) => documents::member_column(records, field.name()),
    };
    let keys = join.keys.iter().map(|key| match key.reference.name() == MESSAGE_KEY {
        true => key.form.convert_bytes(&message_keys(batch), Misfit::Miss),
        false => key.form.convert(&key.reference, &column(&key.reference)?, Misfit::Miss),
    });
    let keys = as_bytes(&keys.collect::<Result<Vec<_>>>()?)?;
    let is_on_message_key = join.keys.iter().all(|key| key.reference.name() == MESSAGE_KEY);
    // All null, and sharing buffers that are there anyway.
    let unused = || {
        BinaryArray::try_new(
            keys.offsets().clone(),
            keys.values().clone(),
            Some(arrow_buffer::NullBuffer::new_null(keys.len())),
        )
    };
    let record_keys = if is_on_message_key { unused()? } else { message_keys(batch).as_binary().clone() };

    let payload = match &batch.data {
        Data::Documents(records) if join.takes_whole_documents => {
            vec![Arc::new(documents::rename_members(join, records)?) as ArrayRef]
        }
        _ => image::payload(join, batch.len(), column)?,
    };
    let (time, now) = (batch.details.numbers(Detail::Time), now_millis());
    let times = (0..join.settings.within.map_or(0, |_| batch.len())).map(|row| time(row).unwrap_or(now)).collect();
    Ok(Segment { keys: [keys, record_keys], times, payload, is_live: vec![false; batch.len()], live_rows: 0 })
}

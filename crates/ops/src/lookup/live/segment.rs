//! One batch of a live reference's changes, as a join needs them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::NullBuffer;
use arrow_schema::Field;
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use tenon_core::{Batch, Detail, Result, now_millis};

use super::shared::shared;
use crate::compare::comparison;
use crate::lookup::Join;
use crate::lookup::join::Identity;
use crate::lookup::key::{Misfit, as_bytes};
use crate::lookup::numbers::Spelling;
use crate::lookup::records::{column_of, payload_of, record_keys};

/// A segment's number, and a row of it.
pub type Place = (u32, u32);

/// A topic's records are ordered by their times and then by their arrival, and a table's rows by their primary keys.
pub type Rank = (i64, u64, Box<[u8]>);

/// The two ways to find a row. The second is null if the join is on what identifies a record, or if nothing does.
pub const JOIN_KEY: usize = 0;
pub const RECORD_KEY: usize = 1;

pub struct Segment {
    pub keys: [BinaryArray; 2],
    /// Each record's time, and how many came before it. Empty unless the order of duplicates needs them.
    pub stamps: Vec<(i64, u64)>,
    pub payload: Vec<ArrayRef>,
    /// What `keys` are views of, which other segments can share for as long as this lives.
    _shared_keys: Option<ArrayRef>,
    pub is_live: Vec<bool>,
    pub live_rows: usize,
}

impl Segment {
    /// `arrived` records came before these.
    pub fn of(join: &Join, batch: &Batch, arrived: u64) -> Result<(Self, Vec<Spelling>)> {
        let column = |field: &Field| column_of(batch, field);
        let (keys, spellings) = join.reference_keys(column, Misfit::Miss)?;
        let shared_keys = shared(fitted(&as_bytes(&keys)?)?);
        let keys = shared_keys.as_binary().clone();
        let record_keys = match &join.identity {
            // All null, and sharing buffers that are there anyway.
            Identity::JoinKey => {
                let nulls = Some(NullBuffer::new_null(keys.len()));
                BinaryArray::try_new(keys.offsets().clone(), keys.values().clone(), nulls)?
            }
            _ => record_keys(join, batch)?,
        };
        let payload =
            payload_of(join, batch)?.iter().map(|column| fitted(column).map(shared)).collect::<Result<_>>()?;
        let is_stamped = matches!(join.identity, Identity::MessageKey);
        let time = batch.details.numbers(Detail::Time);
        let now = now_millis();
        let stamps =
            (0..batch.len()).filter(|_| is_stamped).map(|row| (time(row).unwrap_or(now), arrived + row as u64));
        let is_live = vec![false; batch.len()];
        Ok((
            Self {
                keys: [keys, record_keys],
                stamps: stamps.collect(),
                payload,
                _shared_keys: Some(shared_keys),
                is_live,
                live_rows: 0,
            },
            spellings,
        ))
    }
}

/// A batch's buffers have room to spare, which a segment would keep for as long as it lives.
fn fitted(column: &dyn Array) -> Result<ArrayRef> {
    Ok(concat(&[column, &column.slice(0, 0)])?)
}

/// By their numbers, which are used again.
#[derive(Default)]
pub struct Segments(pub Vec<Option<Segment>>);

impl Segments {
    pub fn add(&mut self, segment: Segment) -> u32 {
        let number = self.0.iter().position(Option::is_none).unwrap_or(self.0.len());
        self.0.resize_with(self.0.len().max(number + 1), || None);
        self.0[number] = Some(segment);
        number as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Segment)> {
        (0..).zip(&self.0).filter_map(|(number, segment)| Some((number, segment.as_ref()?)))
    }

    #[inline]
    fn get(&self, (segment, _): Place) -> Option<&Segment> {
        self.0[segment as usize].as_ref()
    }

    #[inline]
    pub fn key(&self, index: usize, place: Place) -> Option<&[u8]> {
        let keys = &self.get(place)?.keys[index];
        keys.is_valid(place.1 as usize).then(|| keys.value(place.1 as usize))
    }

    pub fn stamp(&self, place: Place) -> Option<(i64, u64)> {
        self.get(place)?.stamps.get(place.1 as usize).copied()
    }

    pub fn rank(&self, place: Place) -> Rank {
        let (time, arrival) = self.stamp(place).unwrap_or_default();
        (time, arrival, self.key(RECORD_KEY, place).unwrap_or_default().into())
    }

    /// Whether two rows have other selected values.
    pub fn differ(&self, a: Place, b: Place) -> bool {
        let payload = |place| self.get(place).map_or(&[][..], |segment| &segment.payload);
        !comparison(payload(a), payload(b)).is_ok_and(|differs| !differs(a.1 as usize, b.1 as usize))
    }

    pub fn set_live(&mut self, (segment, row): Place, is_live: bool) {
        if let Some(segment) = &mut self.0[segment as usize] {
            segment.is_live[row as usize] = is_live;
            segment.live_rows = if is_live { segment.live_rows + 1 } else { segment.live_rows - 1 };
        }
    }

    /// A segment of these live rows, of which there is at least one.
    pub fn copy(&self, places: &[Place]) -> Result<Segment> {
        let keys = |index: usize| self.gather(places, |from| &from.keys[index]).map(|keys| keys.as_binary().clone());
        Ok(Segment {
            keys: [keys(JOIN_KEY)?, keys(RECORD_KEY)?],
            stamps: places.iter().filter_map(|place| self.stamp(*place)).collect(),
            payload: self.gather_payload(places)?.into_iter().map(shared).collect(),
            _shared_keys: None,
            is_live: vec![true; places.len()],
            live_rows: places.len(),
        })
    }

    pub fn gather_payload(&self, places: &[Place]) -> Result<Vec<ArrayRef>> {
        let columns = places.first().and_then(|first| self.get(*first)).map_or(0, |segment| segment.payload.len());
        (0..columns).map(|at| self.gather(places, |segment| &segment.payload[at])).collect()
    }

    pub fn gather<'a>(&'a self, places: &[Place], column: impl Fn(&'a Segment) -> &'a dyn Array) -> Result<ArrayRef> {
        let mut arrays = Vec::new();
        let mut positions = vec![None; self.0.len()];
        let rows = places.iter().map(|&(segment, row)| {
            let position = positions[segment as usize].get_or_insert_with(|| {
                arrays.extend(self.get((segment, row)).map(&column));
                arrays.len() - 1
            });
            (*position, row as usize)
        });
        let rows: Vec<_> = rows.collect();
        Ok(interleave(&arrays, &rows)?)
    }
}

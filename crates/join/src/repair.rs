//! Tells which keys of a reference have changed, and joins rows again that have been joined before.
//!
//! A key is known by a digest of 32 bits. Two keys that share one cost a needless look at a row, and nothing else.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_ord::ord::make_comparator;
use arrow_select::zip::zip;
use foldhash::quality::FixedState;
use tenon_core::Result;

use crate::key::{Misfit, as_bytes};
use crate::plan::{EventKey, Output};
use crate::step::wrong_shape;
use crate::{Image, Join, Matches};

pub(crate) fn digest(key: &[u8]) -> u32 {
    FixedState::default().hash_one(key) as u32
}

/// Whether a row of the first columns differs from a row of the second. A null equals a null, and a NaN itself.
pub(crate) fn comparison(left: &[ArrayRef], right: &[ArrayRef]) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    let columns = left.iter().zip(right).map(|(left, right)| make_comparator(left, right, Default::default()));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok(move |left, right| columns.iter().any(|compare| compare(left, right) != Ordering::Equal))
}

/// The rows in which any of these columns has another value `after`.
pub fn differing_rows(before: &RecordBatch, after: &RecordBatch, columns: &[usize]) -> Result<BooleanBuffer> {
    let differs = comparison(before.project(columns)?.columns(), after.project(columns)?.columns())?;
    Ok(BooleanBuffer::collect_bool(before.num_rows(), |row| differs(row, row)))
}

impl Image {
    /// The digests of the keys that have appeared, vanished or got other selected values.
    pub fn changed_since(&self, before: &Self) -> Result<Vec<u32>> {
        let (differs, mut changed) = (comparison(&before.payload, &self.payload)?, Vec::new());
        for (image, other, compares) in [(self, before, true), (before, self, false)] {
            let keys = as_bytes(&image.keys)?;
            let others = other.probe(&image.keys, &BooleanBuffer::new_set(keys.len()))?;
            for (row, (key, other)) in keys.iter().zip(&others).enumerate() {
                if other.is_none_or(|other| compares && differs(other as usize, row)) {
                    changed.extend(key.map(digest));
                }
            }
        }
        Ok(changed)
    }
}

/// Later steps only add columns, so the places that a step has in its own input and output hold in the target too.
impl Join {
    pub fn key_places(&self) -> Vec<usize> {
        self.keys.iter().filter_map(|key| if let EventKey::Column(at) = key.event { Some(at) } else { None }).collect()
    }

    pub fn added_places(&self) -> Vec<usize> {
        let Output::Rows { places, .. } = &self.output else { return Vec::new() };
        places.iter().flatten().copied().collect()
    }

    /// Takes the columns at `key_places`.
    pub fn digests(&self, columns: &RecordBatch) -> Result<UInt32Array> {
        let keys = self.keys.iter().zip(columns.schema_ref().fields()).zip(columns.columns());
        let keys = keys.map(|((key, field), column)| key.form.convert(field, column, Misfit::Miss));
        Ok(as_bytes(&keys.collect::<Result<Vec<_>>>()?)?.iter().map(|key| key.map(digest)).collect())
    }

    /// Gives the `chosen` rows of a target their new matches, and returns which of them the join type now drops.
    pub fn rejoin(&self, rows: &mut RecordBatch, matches: &Matches, chosen: &BooleanBuffer) -> Result<BooleanBuffer> {
        let (mut columns, mask) = (rows.columns().to_vec(), BooleanArray::from(chosen.clone()));
        for (selected, place) in self.added_places().into_iter().enumerate() {
            let old = columns.get_mut(place).ok_or_else(wrong_shape)?;
            let new = matches.column(selected, old.data_type())?;
            *old = if mask.false_count() == 0 { new } else { zip(&mask, &new, old)? };
        }
        *rows = RecordBatch::try_new(rows.schema(), columns)?;
        Ok(self.drops(matches, chosen))
    }
}

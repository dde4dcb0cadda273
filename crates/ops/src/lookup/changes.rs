//! Tells which keys of a reference have changed.
//!
//! A key is known by a digest of 32 bits. Two keys that share one cost a needless look at a row, and nothing else.

use std::hash::BuildHasher;

use arrow_array::{Array, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use foldhash::quality::FixedState;
use tenon_core::Result;

use super::key::{Misfit, as_bytes};
use super::{Image, Join};
use crate::compare::comparison;

pub(super) fn digest(key: &[u8]) -> u32 {
    FixedState::default().hash_one(key) as u32
}

impl Image {
    /// The digests of the keys that have appeared, vanished or got other selected values.
    pub fn changed_since(&self, before: &Self) -> Result<Vec<u32>> {
        let differs = comparison(&before.payload, &self.payload)?;
        let mut changed = Vec::new();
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

impl Join {
    /// Takes the event's key columns, in the order of `on`.
    pub fn digests(&self, columns: &RecordBatch) -> Result<UInt32Array> {
        let keys = self.keys.iter().zip(columns.schema_ref().fields()).zip(columns.columns());
        let keys = keys.map(|((key, field), column)| key.form.convert(field, column, Misfit::Miss));
        Ok(as_bytes(&keys.collect::<Result<Vec<_>>>()?)?.iter().map(|key| key.map(digest)).collect())
    }
}

//! Tells which keys of a reference have changed.
//!
//! A key is known by a digest of 32 bits. Two keys that share one cost a needless look at a row, and nothing else.

use std::hash::BuildHasher;

use arrow_array::{Array, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::take::take;
use foldhash::quality::FixedState;
use tenon_core::{Result, text};

use super::key::{Misfit, as_bytes, bytes_of};
use super::stale::Stale;
use super::{Image, Join};
use crate::compare::comparison;

impl Image {
    /// The keys that have appeared, vanished or got other selected values.
    pub fn changed_since(&self, join: &Join, before: &Self) -> Result<Stale> {
        let differs = comparison(&before.payload, &self.payload)?;
        let is_respelled = self.spellings != before.spellings;
        let mut changed = Stale::default();
        for (image, other, compares) in [(self, before, true), (before, self, false)] {
            let keys = as_bytes(&image.keys)?;
            let all = BooleanBuffer::new_set(keys.len());
            let others = other.probe(&image.keys, &all)?;
            // Of a key's rows, only the chosen one counts.
            let chosen = image.has_repeats.then(|| image.probe(&image.keys, &all)).transpose()?;
            let mut rows = Vec::new();
            for (row, (key, other)) in keys.iter().zip(&others).enumerate() {
                let row = chosen.as_ref().map_or(row, |chosen| chosen.value(row) as usize);
                if is_respelled || other.is_none_or(|other| compares && differs(other as usize, row)) {
                    changed.digests.extend(key.map(|key| join.digest(key)));
                    rows.push(row as u32);
                }
            }
            let rows = UInt32Array::from(rows);
            changed
                .values
                .push(join.traced().map(|at| take(&image.payload[at], &rows, None)).collect::<Result<_, _>>()?);
        }
        Ok(changed)
    }
}

impl Join {
    /// The places of the traced parts of the key among the selected columns.
    pub(super) fn traced(&self) -> impl Iterator<Item = usize> {
        self.settings.traced.iter().filter_map(|&part| self.place_of(self.keys[part].reference.name()))
    }

    pub(super) fn place_of(&self, column: &str) -> Option<usize> {
        self.selected.iter().position(|selected| selected.reference.name() == column)
    }

    /// Takes the event's key columns, in the order of `on`.
    pub fn digests(&self, columns: &RecordBatch) -> Result<UInt32Array> {
        let keys = self.keys.iter().zip(columns.schema_ref().fields()).zip(columns.columns());
        let keys = keys.map(|((key, field), column)| key.form.convert(field, column, Misfit::Miss));
        let keys = self.encode(&keys.collect::<Result<Vec<_>>>()?, columns.num_rows())?;
        Ok(bytes_of(keys)?.iter().map(|key| key.map(|key| self.digest(key))).collect())
    }

    /// An untyped number may find another spelling of itself, so all its spellings have one digest.
    pub(super) fn digest(&self, key: &[u8]) -> u32 {
        if !self.keys.iter().any(|key| key.form.is_untyped()) {
            return FixedState::default().hash_one(key) as u32;
        }
        let mut shortest = Vec::new();
        for (form, part) in self.parts(key) {
            if !(form.is_untyped() && text::write_shortest_number(part, &mut shortest)) {
                shortest.extend_from_slice(part);
            }
        }
        FixedState::default().hash_one(shortest) as u32
    }
}

//! Finds a target's rows by their primary keys.

use std::hash::BuildHasher;

use arrow_array::{Array, RecordBatch, UInt32Array};
use foldhash::quality::FixedState;
use tenon_core::{Batch, Keys, Result, Revisit, Search};

/// No step has this number.
const BY_PRIMARY_KEY: usize = usize::MAX;

/// Those whose keys have these digests. `key` is by the places of its columns.
pub fn rows_by_key(target: &mut dyn Revisit, key: &[usize], wanted: &[u32]) -> Result<Vec<RecordBatch>> {
    let search = Search {
        step: BY_PRIMARY_KEY,
        columns: key.to_vec(),
        digest: Box::new(digests),
        digests: wanted,
        stretches: None,
    };
    let mut found = Vec::new();
    target.revisit(Some(&[search]), &mut |rows| {
        found.push(rows.clone());
        Ok(Batch::inserts(rows.slice(0, 0)))
    })?;
    Ok(found)
}

pub fn each_key(key: &RecordBatch, mut on_key: impl FnMut(usize, &[u8])) -> Result<()> {
    match Keys::encode(key.columns())? {
        Keys::Int(keys) => (0..keys.len()).for_each(|row| on_key(row, &keys.value(row).to_le_bytes())),
        Keys::Bytes(keys) => (0..keys.len()).for_each(|row| on_key(row, keys.value(row))),
    }
    Ok(())
}

pub fn digests(key: &RecordBatch) -> Result<UInt32Array> {
    let mut digests = Vec::new();
    each_key(key, |_, key| digests.push(FixedState::default().hash_one(key) as u32))?;
    Ok(digests.into())
}

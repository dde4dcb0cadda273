//! Notices a primary key that comes from two partitions, between which there is no order.

use std::hash::BuildHasher;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use foldhash::quality::RandomState;
use tenon_core::{Batch, Data, Detail, Keys, Result};

/// A key is remembered until another takes its place, so this finds the fault and does not count every case.
const PLACES: usize = 1 << 16;

pub struct KeyWatch {
    key: Vec<String>,
    hasher: RandomState,
    /// A key's hash, with the partition that it last came from.
    recent: Vec<(u64, i64)>,
}

impl KeyWatch {
    pub fn new(key: Vec<String>) -> Self {
        Self { key, hasher: RandomState::default(), recent: vec![(0, 0); PLACES] }
    }

    /// How many of its changes have a key that another partition had.
    pub fn strays(&mut self, batch: &Batch) -> Result<u64> {
        let (Data::Rows(rows), Some(partitions)) = (&batch.data, batch.details.get(Detail::Partition)) else {
            return Ok(0);
        };
        let keys = self.keys(rows)?;
        let mut strays = 0;
        for (row, &partition) in partitions.as_primitive::<Int64Type>().values().iter().enumerate() {
            let hash = match &keys {
                Keys::Int(keys) => self.hasher.hash_one(keys.value(row)),
                Keys::Bytes(keys) => self.hasher.hash_one(keys.value(row)),
            };
            let before = std::mem::replace(&mut self.recent[hash as usize % PLACES], (hash, partition));
            strays += u64::from(before.0 == hash && before.1 != partition);
        }
        Ok(strays)
    }

    fn keys(&self, rows: &RecordBatch) -> Result<Keys> {
        Keys::encode(&Vec::from_iter(self.key.iter().filter_map(|name| rows.column_by_name(name).cloned())))
    }
}

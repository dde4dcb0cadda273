//! From a key to the row that holds it.

use std::hash::BuildHasher;

use arrow_array::{Array, BinaryArray, Int64Array, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use tenon_core::Keys;

use super::find::{Slot, find_all};

const NO_ROW: u32 = u32::NONE;
const BUILD_ROWS: usize = if cfg!(test) { 7 } else { 512 };

type Choose<'a> = &'a mut dyn FnMut(u32, u32) -> u32;

/// Hash tables hold row numbers and compare against the key column, which keeps them at about 6 bytes a key.
pub enum Index<H = RandomState> {
    /// `rows[key - first]`.
    Dense {
        first: i64,
        rows: Vec<u32>,
    },
    Int {
        keys: Int64Array,
        rows: HashTable<u32>,
        hasher: H,
    },
    Bytes {
        keys: BinaryArray,
        rows: HashTable<u32>,
        hasher: H,
    },
}

impl<H: BuildHasher + Default> Index<H> {
    /// Skips null keys. For a row whose key came before, `choose` takes the row that is kept and that one, and returns
    /// the one to keep.
    pub fn build(keys: Keys, choose: Choose<'_>) -> Self {
        let hasher = H::default();
        match keys {
            Keys::Int(keys) => match dense_range(&keys) {
                Some((first, slots)) => Self::dense(&keys, first, slots, choose),
                None => {
                    let rows = hash_rows(&keys, &hasher, |row| keys.value(row), choose);
                    Self::Int { keys, rows, hasher }
                }
            },
            Keys::Bytes(keys) => {
                let rows = hash_rows(&keys, &hasher, |row| keys.value(row), choose);
                Self::Bytes { keys, rows, hasher }
            }
        }
    }

    fn dense(keys: &Int64Array, first: i64, slots: usize, choose: Choose<'_>) -> Self {
        let mut rows = vec![NO_ROW; slots];
        for row in (0..keys.len()).filter(|&row| keys.is_valid(row)) {
            match &mut rows[(keys.value(row) - first) as usize] {
                slot @ &mut NO_ROW => *slot = row as u32,
                kept => *kept = choose(*kept, row as u32),
            }
        }
        Self::Dense { first, rows }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Dense { rows, .. } => size_of_val(&rows[..]),
            Self::Int { keys, rows, .. } => keys.get_array_memory_size() + rows.allocation_size(),
            Self::Bytes { keys, rows, .. } => keys.get_array_memory_size() + rows.allocation_size(),
        }
    }

    /// The row for each key; null for a miss, for a null key, and where `asked` is false.
    pub fn probe(&self, probes: &Keys, asked: &BooleanBuffer) -> UInt32Array {
        let mut found: Vec<u32> = match (self, probes) {
            (Self::Dense { first, rows }, Keys::Int(probes)) => {
                let slot = |key: &i64| key.wrapping_sub(*first) as usize;
                probes.values().iter().map(|key| rows.get(slot(key)).copied().unwrap_or(NO_ROW)).collect()
            }
            (Self::Int { keys, rows, hasher }, Keys::Int(probes)) => {
                find_all(rows, hasher, probes.len(), |event| probes.value(event), |row| keys.value(row as usize))
            }
            (Self::Bytes { keys, rows, hasher }, Keys::Bytes(probes)) => {
                find_all(rows, hasher, probes.len(), |event| probes.value(event), |row| keys.value(row as usize))
            }
            _ => unreachable!("one plan brings both sides' keys to one form"),
        };
        let mut hits = &BooleanBuffer::collect_bool(found.len(), |event| found[event] != NO_ROW) & asked;
        if let Some(present) = probes.as_array().nulls() {
            hits = &hits & present.inner();
        }
        // Gathering reads through null slots too.
        found.iter_mut().for_each(|row| *row = if *row == NO_ROW { 0 } else { *row });
        UInt32Array::new(found.into(), Some(NullBuffer::new(hits)))
    }
}

/// The first key and the number of slots, if an array of them costs at most 16 bytes a key.
fn dense_range(keys: &Int64Array) -> Option<(i64, usize)> {
    let (first, last) =
        keys.iter().flatten().fold((i64::MAX, i64::MIN), |(min, max), key| (min.min(key), max.max(key)));
    let span = usize::try_from(last.checked_sub(first)?).ok()?;
    (first <= last && span < 4 * keys.len() + 1024).then_some((first, span + 1))
}

fn hash_rows<K: std::hash::Hash + Eq>(
    keys: &dyn Array,
    hasher: &impl BuildHasher,
    key: impl Fn(usize) -> K,
    choose: Choose<'_>,
) -> HashTable<u32> {
    let mut rows = HashTable::with_capacity(keys.len() - keys.null_count());
    let hash = |row: &u32| hasher.hash_one(key(*row as usize));
    let nulls = keys.nulls();
    let mut hashes = Vec::new();
    for start in (0..keys.len()).step_by(BUILD_ROWS) {
        let chunk =
            (start..keys.len().min(start + BUILD_ROWS)).filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row)));
        hashes.clear();
        hashes.extend(chunk.map(|row| (row, hash(&(row as u32)))));
        // A pass that only reads brings their places into the cache together.
        std::hint::black_box(hashes.iter().filter(|(_, hash)| rows.find(*hash, |_| true).is_some()).count());
        for &(row, own) in &hashes {
            match rows.entry(own, |other| key(*other as usize) == key(row), hash) {
                Entry::Vacant(slot) => drop(slot.insert(row as u32)),
                Entry::Occupied(mut kept) => *kept.get_mut() = choose(*kept.get(), row as u32),
            }
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasherDefault, Hasher};

    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Colliding;

    impl Hasher for Colliding {
        fn write(&mut self, _: &[u8]) {}

        fn finish(&self) -> u64 {
            7
        }
    }

    fn check<H: BuildHasher + Default>(reference: &[Option<i64>], events: &[Option<i64>], as_bytes: bool) -> Index<H> {
        let keys = |keys: &[Option<i64>]| match as_bytes {
            true => Keys::Bytes(keys.iter().map(|key| key.map(|key| key.to_string())).collect()),
            false => Keys::Int(keys.iter().collect()),
        };
        let first_row = |key: &Option<i64>| reference.iter().position(|other| key.is_some() && other == key);
        let mut repeat = None;
        let index = Index::<H>::build(keys(reference), &mut |kept, row| {
            repeat = repeat.or(Some(row as usize));
            kept
        });
        assert_eq!(
            repeat,
            (0..reference.len()).find(|&row| first_row(&reference[row]).is_some_and(|first| first < row))
        );
        let found = index.probe(&keys(events), &BooleanBuffer::new_set(events.len()));
        let expected: Vec<_> = events.iter().map(|key| first_row(key).map(|row| row as u32)).collect();
        assert_eq!(found.iter().collect::<Vec<_>>(), expected);
        index
    }

    fn keys(of: impl Strategy<Value = i64>) -> impl Strategy<Value = Vec<Option<i64>>> {
        prop::collection::vec(prop::option::weighted(0.9, of), 0..60)
    }

    fn anywhere() -> impl Strategy<Value = i64> {
        prop_oneof![-40..40i64, Just(i64::MIN), Just(i64::MAX), (-9..9i64).prop_map(|key| key << 40)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_kind_of_index_finds_what_a_scan_finds(
            mut near in keys(-30..30i64),
            mut far in keys(anywhere()),
            events in keys(anywhere()),
        ) {
            near.push(Some(3));
            far.extend([Some(0), Some(1 << 50)]);
            assert!(matches!(check::<RandomState>(&near, &events, false), Index::Dense { .. }));
            assert!(matches!(check::<RandomState>(&far, &events, false), Index::Int { .. }));
            assert!(matches!(check::<RandomState>(&far, &events, true), Index::Bytes { .. }));
            check::<BuildHasherDefault<Colliding>>(&far, &events, false);
            check::<BuildHasherDefault<Colliding>>(&far, &events, true);
            check::<RandomState>(&[], &events, false);
        }
    }
}

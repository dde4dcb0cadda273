//! Where the live row of each primary key is.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashTable};
use tenon_core::Keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: u32,
    pub row: u32,
}

#[derive(Default)]
pub struct KeyIndex {
    integers: HashMap<i64, Location, RandomState>,
    bytes: ByteKeys,
}

impl KeyIndex {
    /// Gives the key in `keys[at]` a new location, or none, and returns the one that it had.
    #[inline]
    pub fn replace(&mut self, keys: &Keys, at: usize, location: Option<Location>) -> Option<Location> {
        match (keys, location) {
            (Keys::Int(keys), Some(location)) => self.integers.insert(keys.value(at), location),
            (Keys::Int(keys), None) => self.integers.remove(&keys.value(at)),
            (Keys::Bytes(keys), location) => self.bytes.replace(keys.value(at), location),
        }
    }
}

/// Keys lie end to end in one buffer, each after its length, so that none is an allocation of its own.
#[derive(Default)]
struct ByteKeys {
    entries: HashTable<(usize, Location)>,
    buffer: Vec<u8>,
    removed_bytes: usize,
    hasher: RandomState,
}

fn key_at(buffer: &[u8], start: usize) -> &[u8] {
    let length = u32::from_le_bytes(std::array::from_fn(|byte| buffer[start + byte]));
    &buffer[start + 4..][..length as usize]
}

fn append(buffer: &mut Vec<u8>, key: &[u8]) -> usize {
    buffer.extend_from_slice(&(key.len() as u32).to_le_bytes());
    buffer.extend_from_slice(key);
    buffer.len() - key.len() - 4
}

impl ByteKeys {
    fn replace(&mut self, key: &[u8], location: Option<Location>) -> Option<Location> {
        let Self { entries, buffer, hasher, .. } = self;
        let entry = entries.entry(
            hasher.hash_one(key),
            |(start, _)| key_at(buffer, *start) == key,
            |(start, _)| hasher.hash_one(key_at(buffer, *start)),
        );
        match (entry, location) {
            (Entry::Occupied(mut entry), Some(location)) => Some(std::mem::replace(&mut entry.get_mut().1, location)),
            (Entry::Occupied(entry), None) => {
                let ((_, old), _) = entry.remove();
                self.reclaim(key.len() + 4);
                Some(old)
            }
            (Entry::Vacant(entry), Some(location)) => {
                entry.insert((append(buffer, key), location));
                None
            }
            (Entry::Vacant(_), None) => None,
        }
    }

    fn reclaim(&mut self, bytes: usize) {
        self.removed_bytes += bytes;
        if self.removed_bytes > (self.buffer.len() / 2).max(self.entries.capacity()) {
            let old = std::mem::take(&mut self.buffer);
            self.entries.iter_mut().for_each(|(start, _)| *start = append(&mut self.buffer, key_at(&old, *start)));
            self.removed_bytes = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_as_a_map(changes in prop::collection::vec((-20..20i64, any::<bool>()), 0..300), spread in 0..59u32) {
            let numbers = || changes.iter().map(|&(key, _): &(i64, bool)| key << spread);
            for keys in [Keys::Int(numbers().collect()), Keys::Bytes(numbers().map(|key| Some(key.to_string())).collect())] {
                let (mut index, mut model) = (KeyIndex::default(), std::collections::HashMap::new());
                for (at, &(key, is_put)) in changes.iter().enumerate() {
                    let location = is_put.then_some(Location { file: at as u32 / 50, row: at as u32 });
                    prop_assert_eq!(index.replace(&keys, at, location), model.insert(key, location).flatten());
                }
            }
        }
    }
}

//! Where the live row of each primary key is.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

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
    integers: IntegerKeys,
    pairs: IntegerKeys,
    bytes: ByteKeys,
}

impl KeyIndex {
    pub fn len(&self) -> usize {
        self.integers.len() + self.pairs.len() + self.bytes.entries.len()
    }

    pub fn get(&self, keys: &Keys, at: usize) -> Option<Location> {
        match keys {
            Keys::Int(keys) => self.integers.get(keys.value(at)),
            Keys::Bytes(keys) if let Some(pair) = packed(keys.value(at)) => self.pairs.get(pair),
            Keys::Bytes(keys) => self.bytes.get(keys.value(at)),
        }
    }

    /// Gives the key in `keys[at]` a new location, or none, and returns the one that it had.
    #[inline]
    pub fn replace(&mut self, keys: &Keys, at: usize, location: Option<Location>) -> Option<Location> {
        match keys {
            Keys::Int(keys) => self.integers.replace(keys.value(at), location),
            Keys::Bytes(keys) if let Some(pair) = packed(keys.value(at)) => self.pairs.replace(pair, location),
            Keys::Bytes(keys) => self.bytes.replace(keys.value(at), location),
        }
    }
}

/// A key of two small integers, such as an order and its line, as one that is in the same order and that no other gives.
#[inline]
fn packed(key: &[u8]) -> Option<i64> {
    let (&[first, second], []) = key.as_chunks() else { return None };
    let first = i32::try_from(i64::from_le_bytes(first)).ok()?;
    Some(i64::from(first) << 32 | i64::from(u32::try_from(i64::from_le_bytes(second)).ok()?))
}

const PAGE_KEYS: usize = if cfg!(test) { 4 } else { 4096 };
const NEAR: usize = if cfg!(test) { 1 } else { 16 };
const REMOVED: Location = Location { file: u32::MAX, row: u32::MAX };

/// Keys mostly arrive in rising order: from AUTO_INCREMENT, or from each range of a copy. Those are appended to
/// sorted pages, at 16 bytes each and with no cache miss or rehash. The others are hashed.
struct IntegerKeys {
    /// Each with the lowest key that it may have.
    pages: Vec<(i64, Page)>,
    /// The page that was last appended to.
    cursor: usize,
    others: HashMap<i64, Location, RandomState>,
}

impl Default for IntegerKeys {
    fn default() -> Self {
        Self { pages: vec![(i64::MIN, Page::default())], cursor: 0, others: HashMap::default() }
    }
}

#[derive(Default)]
struct Page {
    entries: Vec<(i64, Location)>,
    removed: usize,
}

impl IntegerKeys {
    fn len(&self) -> usize {
        self.pages.iter().map(|(_, page)| page.entries.len() - page.removed).sum::<usize>() + self.others.len()
    }

    #[inline]
    fn page_of(&self, key: i64) -> usize {
        let starts_later = |page: usize| self.pages.get(page).is_none_or(|(first, _)| *first > key);
        if !starts_later(self.cursor) && starts_later(self.cursor + 1) {
            return self.cursor;
        }
        self.pages.partition_point(|(first, _)| *first <= key) - 1
    }

    #[inline]
    fn replace(&mut self, key: i64, location: Option<Location>) -> Option<Location> {
        let page = self.page_of(key);
        let last = self.pages[page].1.entries.last().map(|entry| entry.0);
        if let Some(location) = location.filter(|_| last < Some(key) && !self.others.contains_key(&key)) {
            self.append(page, last.map_or(0, |last| key.abs_diff(last)), key, location);
            return None;
        }
        match (self.pages[page].1.replace(key, location), location) {
            (Some(old), _) => Some(old),
            (None, Some(location)) => self.others.insert(key, location),
            (None, None) => self.others.remove(&key),
        }
    }

    fn get(&self, key: i64) -> Option<Location> {
        let page = &self.pages[self.page_of(key)].1;
        let paged = page.find(key).map(|at| page.entries[at].1);
        paged.filter(|location| *location != REMOVED).or_else(|| self.others.get(&key).copied())
    }

    /// A key after a wide gap starts a page, since another range may yet fill the gap.
    #[inline]
    fn append(&mut self, page: usize, gap: u64, key: i64, location: Location) {
        let room = if gap > PAGE_KEYS as u64 { PAGE_KEYS / 4 } else { PAGE_KEYS };
        self.cursor = page;
        if self.pages[page].1.entries.len() >= room {
            self.cursor += 1;
            self.pages.insert(self.cursor, (key, Page::default()));
        }
        self.pages[self.cursor].1.entries.push((key, location));
    }
}

impl Page {
    /// Keys lie about evenly, so a guess by their values spares most of the cache misses of a binary search.
    #[inline]
    fn find(&self, key: i64) -> Option<usize> {
        let first = self.entries.first()?.0;
        let last = self.entries.last()?.0;
        let end = self.entries.len() - 1;
        let guess = ((key as f64 - first as f64) / (last as f64 - first as f64) * end as f64).round() as usize;
        let near = guess.min(end).saturating_sub(NEAR)..=guess.saturating_add(NEAR).min(end);
        let search = |range: RangeInclusive<usize>| {
            self.entries[range.clone()].binary_search_by_key(&key, |entry| entry.0).ok().map(|at| range.start() + at)
        };
        match self.entries.get(guess) {
            Some(entry) if entry.0 == key => Some(guess),
            _ if (self.entries[*near.start()].0..=self.entries[*near.end()].0).contains(&key) => search(near),
            _ => search(0..=end),
        }
    }
    /// Changes nothing unless the key is live here.
    fn replace(&mut self, key: i64, location: Option<Location>) -> Option<Location> {
        let at = self.find(key)?;
        let old = Some(self.entries[at].1).filter(|old| *old != REMOVED)?;
        self.entries[at].1 = location.unwrap_or(REMOVED);
        self.removed += usize::from(location.is_none());
        if self.removed * 2 > self.entries.len() {
            self.entries.retain(|entry| entry.1 != REMOVED);
            self.entries.shrink_to_fit();
            self.removed = 0;
        }
        Some(old)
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

    fn get(&self, key: &[u8]) -> Option<Location> {
        let found = self.entries.find(self.hasher.hash_one(key), |(start, _)| key_at(&self.buffer, *start) == key);
        found.map(|(_, location)| *location)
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
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_that_take_turns_are_not_hashed() {
        let mut index = IntegerKeys::default();
        for key in
            (0..100).flat_map(|turn| [0, 1000, 2000].map(|range| range + turn * 8)).flat_map(|first| first..first + 8)
        {
            index.replace(key, Some(Location { file: 0, row: 0 }));
        }
        assert_eq!(index.others.len(), 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_as_a_map(
            rising in 0..20i64,
            mut changes in prop::collection::vec((-20..20i64, any::<bool>()), 0..300),
            spread in 0..59u32,
        ) {
            changes.splice(0..0, (-15..rising).map(|key| (key, true)));
            let numbers = || changes.iter().map(|&(key, _): &(i64, bool)| key << spread);
            let texts = numbers().map(|key| Some(key.to_string()));
            let halves = [|key: i64| key >> 2, |key: i64| key & 3].map(|half| {
                Arc::new(Int64Array::from_iter_values(changes.iter().map(|(key, _)| half(*key) << spread))) as ArrayRef
            });
            for keys in [Keys::Int(numbers().collect()), Keys::Bytes(texts.collect()), Keys::encode(&halves).unwrap()] {
                let mut index = KeyIndex::default();
                let mut model = std::collections::HashMap::new();
                for (at, &(key, is_put)) in changes.iter().enumerate() {
                    let location = is_put.then_some(Location { file: at as u32 / 50, row: at as u32 });
                    prop_assert_eq!(index.get(&keys, at), model.get(&key).copied().flatten());
                    prop_assert_eq!(index.replace(&keys, at, location), model.insert(key, location).flatten());
                }
            }
        }
    }
}

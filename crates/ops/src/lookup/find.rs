//! Finds a batch of keys in a hash table that holds only where each key is.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;

/// Where a key is. A miss is a value of its own, since an `Option` would be wider.
pub trait Slot: Copy + Eq {
    const NONE: Self;
}

impl Slot for u32 {
    const NONE: Self = Self::MAX;
}

impl Slot for (u32, u32) {
    const NONE: Self = (u32::MAX, u32::MAX);
}

pub trait Key: Hash + Eq {
    /// Reading it brings the key into the cache.
    fn first_byte(&self) -> u8;
}

impl Key for i64 {
    fn first_byte(&self) -> u8 {
        0
    }
}

impl Key for &[u8] {
    fn first_byte(&self) -> u8 {
        self.first().copied().unwrap_or(0)
    }
}

/// Each pass has at most one cache miss an event, and none depends on the last, so the processor overlaps them.
pub fn find_all<S: Slot, K: Key>(
    table: &HashTable<S>,
    hasher: &impl BuildHasher,
    events: usize,
    probe: impl Fn(usize) -> K,
    key: impl Fn(S) -> K,
) -> Vec<S> {
    let hashes = Vec::from_iter((0..events).map(|event| hasher.hash_one(probe(event))));
    let mut found = Vec::from_iter(hashes.iter().map(|hash| table.find(*hash, |_| true).copied().unwrap_or(S::NONE)));
    // A miss reads some other key, so that this pass has no branch.
    let Some(&other) = found.iter().find(|slot| **slot != S::NONE) else { return found };
    let likely = Vec::from_iter(found.iter().map(|&slot| key(if slot == S::NONE { other } else { slot })));
    std::hint::black_box(likely.iter().fold(0, |all, key| all ^ key.first_byte()));
    for (event, (slot, likely)) in found.iter_mut().zip(likely).enumerate() {
        if *slot != S::NONE && likely != probe(event) {
            *slot = table.find(hashes[event], |slot| key(*slot) == probe(event)).copied().unwrap_or(S::NONE);
        }
    }
    found
}

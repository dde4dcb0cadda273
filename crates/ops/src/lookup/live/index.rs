//! From a join key or a record's own key to its live row.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashTable};

use super::history::Held;
use super::segment::{JOIN_KEY, Place, RECORD_KEY, Segments};
use super::twins::Twins;
use crate::lookup::JoinSettings;

#[derive(Default)]
pub struct LiveIndex {
    /// Of the rows that share a join key, the first table has the chosen one.
    pub tables: [HashTable<Place>; 2],
    pub hasher: RandomState,
    pub twins: HashMap<Box<[u8]>, Twins, RandomState>,
}

impl LiveIndex {
    #[inline]
    pub fn find(&self, segments: &Segments, index: usize, key: &[u8]) -> Option<Place> {
        self.tables[index].find(self.hasher.hash_one(key), |place| segments.key(index, *place) == Some(key)).copied()
    }

    /// The row that a change replaces. A record with no key of its own is known by its join key.
    pub fn earlier(&self, segments: &Segments, change: Place) -> Option<Place> {
        if let Some(record) = segments.key(RECORD_KEY, change) {
            return self.find(segments, RECORD_KEY, record);
        }
        let key = segments.key(JOIN_KEY, change)?;
        match self.twins.get(key) {
            Some(twins) => twins.keyless,
            None => self.find(segments, JOIN_KEY, key).filter(|only| segments.key(RECORD_KEY, *only).is_none()),
        }
    }

    /// `chosen` is what the first table has for the key.
    #[inline]
    pub fn held(&self, key: &[u8], chosen: Option<Place>) -> Held {
        match chosen {
            None => Held::Nothing,
            Some(_) if self.twins.get(key).is_some_and(Twins::disagree) => Held::Duplicates,
            Some(place) => Held::Row(place),
        }
    }

    fn entry<'a>(&'a mut self, segments: &Segments, index: usize, key: &[u8]) -> Entry<'a, Place> {
        let key_of = |place: &Place| segments.key(index, *place).unwrap_or_default();
        let hasher = &self.hasher;
        self.tables[index].entry(hasher.hash_one(key), |other| key_of(other) == key, |at| hasher.hash_one(key_of(at)))
    }

    pub fn insert(&mut self, segments: &Segments, settings: &JoinSettings, place: Place) {
        if let Some(record) = segments.key(RECORD_KEY, place) {
            self.entry(segments, RECORD_KEY, record).insert(place);
        }
        let Some(key) = segments.key(JOIN_KEY, place) else { return };
        let first = *self.entry(segments, JOIN_KEY, key).or_insert(place).get();
        if first == place {
            return;
        }
        let twins = self.twins.entry(key.into()).or_default();
        for row in [first, place].into_iter().skip(twins.len().min(1)) {
            twins.insert(segments.rank(row), row, &|a, b| settings.fails_on_duplicates() && segments.differ(a, b));
            if segments.key(RECORD_KEY, row).is_none() {
                twins.keyless = Some(row);
            }
        }
        let chosen = twins.chosen(settings.duplicates);
        self.point(segments, JOIN_KEY, key, chosen);
    }

    pub fn remove(&mut self, segments: &Segments, settings: &JoinSettings, place: Place) {
        if let Some(record) = segments.key(RECORD_KEY, place) {
            self.point(segments, RECORD_KEY, record, None);
        }
        let Some(key) = segments.key(JOIN_KEY, place) else { return };
        let mut chosen = None;
        if let Some(twins) = self.twins.get_mut(key) {
            twins.remove(&segments.rank(place), &|a, b| settings.fails_on_duplicates() && segments.differ(a, b));
            chosen = twins.chosen(settings.duplicates);
            if twins.len() == 1 {
                self.twins.remove(key);
            }
        }
        self.point(segments, JOIN_KEY, key, chosen);
    }

    /// Both places must still have the row.
    pub fn relocate(&mut self, segments: &Segments, from: Place, to: Place) {
        for (index, table) in self.tables.iter_mut().enumerate() {
            if let Some(key) = segments.key(index, to)
                && let Some(place) = table.find_mut(self.hasher.hash_one(key), |place| *place == from)
            {
                *place = to;
            }
        }
        if let Some(twins) = segments.key(JOIN_KEY, to).and_then(|key| self.twins.get_mut(key)) {
            twins.relocate(segments.rank(to), to);
        }
    }

    fn point(&mut self, segments: &Segments, index: usize, key: &[u8], to: Option<Place>) {
        match (self.entry(segments, index, key), to) {
            (entry, Some(place)) => drop(entry.insert(place)),
            (Entry::Occupied(entry), None) => drop(entry.remove()),
            (Entry::Vacant(_), None) => {}
        }
    }
}

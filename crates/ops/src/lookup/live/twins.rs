//! The rows of a live reference that share a join key.

use std::collections::BTreeMap;

use super::segment::{Place, Rank};
use crate::lookup::Duplicates;

#[derive(Default)]
pub struct Twins {
    rows: BTreeMap<Rank, Place>,
    /// How many rows differ from the next. All agree exactly when none does.
    disagreements: usize,
    /// The one of them that has no key of its own, if any.
    pub keyless: Option<Place>,
    /// The join key as a person would write it, once rows have disagreed.
    pub label: Option<String>,
}

type Differs<'a> = &'a dyn Fn(Place, Place) -> bool;

impl Twins {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn disagree(&self) -> bool {
        self.disagreements > 0
    }

    pub fn chosen(&self, duplicates: Duplicates) -> Option<Place> {
        let mut rows = self.rows.values().copied();
        if duplicates == Duplicates::First { rows.next() } else { rows.next_back() }
    }

    pub fn insert(&mut self, rank: Rank, place: Place, differs: Differs<'_>) {
        self.disagreements += self.added_by(&rank, place, differs);
        self.rows.insert(rank, place);
    }

    pub fn remove(&mut self, rank: &Rank, differs: Differs<'_>) {
        if let Some(place) = self.rows.remove(rank) {
            self.disagreements -= self.added_by(rank, place, differs);
            self.keyless.take_if(|keyless| *keyless == place);
        }
    }

    /// The same row has another place.
    pub fn relocate(&mut self, rank: Rank, to: Place) {
        let from = self.rows.insert(rank, to);
        if self.keyless == from {
            self.keyless = Some(to);
        }
    }

    /// The disagreements that a row makes by standing between its neighbours.
    fn added_by(&self, rank: &Rank, place: Place, differs: Differs<'_>) -> usize {
        let before = self.rows.range::<Rank, _>(..rank).next_back().map(|(_, place)| *place);
        let after = self.rows.range::<Rank, _>(rank..).next().map(|(_, place)| *place);
        let count = |a: Option<Place>, b: Option<Place>| usize::from(a.zip(b).is_some_and(|(a, b)| differs(a, b)));
        count(before, Some(place)) + count(Some(place), after) - count(before, after)
    }
}

//! One end of each member of a run, in a form that is quick to search.
//!
//! A search spends its time on cache misses. So each 128-bit ordinal has a 32-bit **sketch** in the same order, and the ordinal
//! itself is read only where two sketches are equal.

use std::cmp::Ordering;
use std::hint::{black_box, select_unpredictable};
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_buffer::ScalarBuffer;

/// So many searches go on side by side, so that their cache misses overlap.
const ABREAST: usize = 32;
const SAMPLE: usize = 32;

/// Empty if the join has no such end.
pub struct Ordinals {
    pub exact: ScalarBuffer<i128>,
    sketches: Vec<u32>,
    base: i128,
    shift: u32,
}

/// Where a stretch of rows begins, how many it has, and the place that is looked for in it.
type Search<T> = (u32, u32, T);

/// Moves the beginning of each to its first row that is after the place, or else to its end.
fn bisect<T: Ord + Copy>(values: &[T], searches: &mut [Search<T>]) {
    for abreast in searches.chunks_mut(ABREAST).filter(|_| !values.is_empty()) {
        let longest = abreast.iter().map(|(_, count, _)| *count).max().unwrap_or(0);
        let is_passed = |row: u32, place: T| values[(row as usize).min(values.len() - 1)] <= place;
        for _ in 0..longest.next_power_of_two().ilog2() {
            for (first, count, place) in abreast.iter_mut() {
                let half = *count / 2;
                *first = select_unpredictable(is_passed(*first + half, *place), *first + half, *first);
                *count -= half;
            }
        }
        for (first, count, place) in abreast {
            *first += u32::from((*count > 0) & is_passed(*first, *place));
        }
    }
}

impl Ordinals {
    pub fn new(column: &ArrayRef) -> Self {
        let exact = column.as_primitive_opt::<Decimal128Type>().map_or(Vec::new().into(), |own| own.values().clone());
        // The scale suits the densest half, so that open ends, or IPv6 beside IPv4, do not blur the rest.
        let mut sample = Vec::from_iter(exact.iter().step_by(exact.len().div_ceil(SAMPLE).max(1)).copied());
        sample.sort_unstable();
        let halves = sample.windows(sample.len() / 2 + 1).map(|half| (half[half.len() - 1].abs_diff(half[0]), half[0]));
        let (width, low) = halves.min().unwrap_or_default();
        let shift = (u128::BITS - width.leading_zeros() + 2).saturating_sub(u32::BITS);
        let base = low.saturating_sub_unsigned(3 << (29 + shift).min(126));
        let mut all = Self { exact, sketches: Vec::new(), base, shift };
        all.sketches = all.exact.iter().map(|ordinal| all.sketch(*ordinal)).collect();
        all
    }

    #[inline]
    fn sketch(&self, ordinal: i128) -> u32 {
        (ordinal.saturating_sub(self.base) >> self.shift).clamp(0, u32::MAX.into()) as u32
    }

    pub fn is_empty(&self) -> bool {
        self.sketches.is_empty()
    }

    /// Beside the column's own.
    pub fn memory_size(&self) -> usize {
        size_of_val(&self.sketches[..])
    }

    /// Brings the last of each stretch into the cache. Here the misses overlap, where a walk would wait for each.
    pub fn fetch_last(&self, stretches: &[Range<usize>]) {
        let last = |rows: &Range<usize>| self.sketches.get(rows.end.saturating_sub(1));
        black_box(stretches.iter().filter_map(last).max());
    }

    #[inline]
    pub fn compare(&self, row: usize, place: i128) -> Ordering {
        self.sketches[row].cmp(&self.sketch(place)).then_with(|| self.exact[row].cmp(&place))
    }

    #[inline]
    pub fn are_equal(&self, row: usize, other: usize) -> bool {
        self.is_empty() || (self.sketches[row] == self.sketches[other] && self.exact[row] == self.exact[other])
    }

    /// For each of some stretches that are in order, its first row that is after a place, or else its end.
    pub fn first_after(&self, stretches: &[Range<usize>], place: impl Fn(usize) -> i128) -> Vec<usize> {
        let search =
            |(at, rows): (usize, &Range<usize>)| (rows.start as u32, rows.len() as u32, self.sketch(place(at)));
        let mut rough = Vec::from_iter(stretches.iter().enumerate().map(search));
        bisect(&self.sketches, &mut rough);
        let mut cuts = Vec::from_iter(rough.iter().map(|(cut, ..)| *cut as usize));
        let is_in_doubt = |&at: &usize| {
            let sketch = rough[at].2;
            (self.shift > 0 || sketch == 0 || sketch == u32::MAX)
                && cuts[at] > stretches[at].start
                && self.sketches[cuts[at] - 1] == sketch
        };
        let in_doubt = Vec::from_iter((0..cuts.len()).filter(is_in_doubt));
        let search = |&at: &usize| (stretches[at].start as u32, (cuts[at] - stretches[at].start) as u32, place(at));
        let mut exact = Vec::from_iter(in_doubt.iter().map(search));
        bisect(&self.exact, &mut exact);
        for (at, (cut, ..)) in in_doubt.into_iter().zip(exact) {
            cuts[at] = cut as usize;
        }
        cuts
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Decimal128Array;
    use proptest::prelude::*;

    use super::*;

    fn ordinal() -> impl Strategy<Value = i128> {
        let near = |middle: i128| (-3..3i128).prop_map(move |step| middle.saturating_add(step));
        prop_oneof![
            near(0),
            near(1 << 40),
            near(i128::MIN),
            near(i128::MAX),
            any::<i32>().prop_map_into(),
            any::<i128>()
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sketches_change_no_answer(
            mut all in prop::collection::vec(ordinal(), 1..40),
            searches in prop::collection::vec((0..40usize, 0..40usize, ordinal()), 0..40),
        ) {
            all.sort_unstable();
            let ordinals = Ordinals::new(&(Arc::new(Decimal128Array::from(all.clone())) as ArrayRef));
            let stretches = Vec::from_iter(searches.iter().map(|(a, b, _)| *a.min(b).min(&all.len())..*a.max(b).min(&all.len())));
            let cuts = ordinals.first_after(&stretches, |at| searches[at].2);
            for ((rows, cut), (row, _, place)) in stretches.into_iter().zip(cuts).zip(searches) {
                prop_assert_eq!(cut, rows.start + all[rows].partition_point(|own| *own <= place));
                prop_assert_eq!(ordinals.compare(row % all.len(), place), all[row % all.len()].cmp(&place));
            }
        }
    }
}

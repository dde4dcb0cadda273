//! Copies the hits' values out of a reference column.
//!
//! Arrow's `take` calls `memcpy` for each string, and its branches on the length keep the cache misses from
//! overlapping. A copy of fixed width has none.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_select::take::take;
use tenon_core::{Error, Result};

const WIDTH: usize = 32;

/// Every slot of `rows` must be a row of the column, even a null one.
pub fn gather(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    match column.as_string_opt() {
        Some(text) => Ok(Arc::new(gather_text(text, rows)?)),
        None => Ok(take(column, rows, None)?),
    }
}

fn gather_text(text: &StringArray, rows: &UInt32Array) -> Result<StringArray> {
    let offsets = text.value_offsets();
    let source = text.value_data();
    let places = rows.values();
    let own_nulls =
        text.nulls().map(|nulls| BooleanBuffer::collect_bool(rows.len(), |at| nulls.is_valid(places[at] as usize)));
    let nulls = NullBuffer::union(rows.nulls(), own_nulls.map(NullBuffer::new).as_ref());
    let span = |&row: &u32| (offsets[row as usize] as u32, (offsets[row as usize + 1] - offsets[row as usize]) as u32);
    let mut spans = Vec::from_iter(places.iter().map(span));
    nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|at| spans[at].1 = 0));
    let total = spans.iter().map(|(_, length)| *length as usize).sum::<usize>();
    if total > i32::MAX as usize {
        return Err(Error::failed("one batch's column grew past 2 GiB").with_help("select fewer or smaller columns"));
    }

    let mut bytes = vec![0; total + WIDTH];
    let mut ends = vec![0; spans.len() + 1];
    let mut end = 0;
    for (&(start, length), slot) in spans.iter().zip(&mut ends[1..]) {
        let from = &source[start as usize..];
        let length = length as usize;
        match from.first_chunk::<WIDTH>().filter(|_| length <= WIDTH) {
            // What it copies too much, the next value overwrites.
            Some(chunk) => bytes[end..end + WIDTH].copy_from_slice(chunk),
            None => bytes[end..end + length].copy_from_slice(&from[..length]),
        }
        end += length;
        *slot = end as i32;
    }
    bytes.truncate(total);
    Ok(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_is_gathered_as_arrow_takes_it(
            values in prop::collection::vec(prop::option::weighted(0.8, "[aé😀]{0,30}"), 2..20),
            picks in prop::collection::vec(prop::option::weighted(0.8, any::<prop::sample::Index>()), 0..40),
        ) {
            let column = Array::slice(&StringArray::from_iter(&values), 1, values.len() - 1);
            let rows = picks.iter().map(|pick| pick.map(|pick| pick.index(column.len()) as u32)).collect();
            let gathered = gather(&column, &rows).unwrap();
            gathered.to_data().validate_full().unwrap();
            prop_assert_eq!(&gathered, &take(&column, &rows, None).unwrap());
        }
    }
}

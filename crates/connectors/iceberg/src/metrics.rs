//! What a manifest says of a file's columns, by which readers skip the file.

use std::collections::HashMap;

use iceberg::spec::{Datum, NestedField, PrimitiveLiteral, PrimitiveType};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::schema::Columns;

/// How much may be said of one column, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    None,
    Counts,
    /// With bounds of so many characters or bytes.
    Truncate(usize),
    Full,
}

impl Mode {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.trim().to_lowercase().as_str() {
            "none" => Self::None,
            "counts" => Self::Counts,
            "full" => Self::Full,
            other => {
                let length = other.strip_prefix("truncate(")?.strip_suffix(')')?;
                Self::Truncate(length.parse().ok().filter(|length| *length > 0)?)
            }
        })
    }
}

/// By field id. What is not known for every row group is left out.
#[derive(Default)]
pub struct Metrics {
    pub sizes: HashMap<i32, u64>,
    pub nulls: HashMap<i32, u64>,
    pub lower: HashMap<i32, Datum>,
    pub upper: HashMap<i32, Datum>,
}

impl Metrics {
    /// `modes` has one for each column.
    pub fn of(footer: &ParquetMetaData, columns: &Columns, modes: &[Mode]) -> Self {
        let mut metrics = Self::default();
        let leaves = footer.file_metadata().schema_descr();
        for leaf in 0..leaves.num_columns() {
            let at = leaves.get_column_root_idx(leaf);
            // The figures of a nested column's leaves are not those of rows.
            if columns.fields[at].field_type.is_primitive() && modes[at] != Mode::None {
                let chunks = Vec::from_iter(footer.row_groups().iter().map(|group| group.column(leaf)));
                metrics.add(&columns.fields[at], &chunks, modes[at]);
            }
        }
        metrics
    }

    fn add(&mut self, field: &NestedField, chunks: &[&ColumnChunkMetaData], mode: Mode) {
        let nulls = |chunk: &&ColumnChunkMetaData| chunk.statistics()?.null_count_opt();
        self.sizes.insert(field.id, chunks.iter().map(|chunk| chunk.compressed_size() as u64).sum());
        self.nulls.extend(chunks.iter().map(nulls).sum::<Option<u64>>().map(|nulls| (field.id, nulls)));
        let length = match mode {
            Mode::None | Mode::Counts => return,
            Mode::Truncate(length) => length,
            Mode::Full => usize::MAX,
        };
        let with_values = chunks.iter().filter(|chunk| nulls(chunk) != Some(chunk.num_values() as u64));
        let bounds: Option<Vec<_>> = with_values.map(|chunk| bounds(chunk.statistics()?, field)).collect();
        let widest = bounds.into_iter().flatten().reduce(|(lower, upper), (low, high)| {
            (if low < lower { low } else { lower }, if high > upper { high } else { upper })
        });
        if let Some((lower, upper)) = widest {
            self.lower.insert(field.id, cut_down(lower, length));
            self.upper.extend(cut_up(upper, length).map(|upper| (field.id, upper)));
        }
    }
}

fn cut_down(bound: Datum, length: usize) -> Datum {
    match (bound.data_type(), bound.literal()) {
        (_, PrimitiveLiteral::String(text)) => Datum::string(text.chars().take(length).collect::<String>()),
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) => Datum::binary(bytes.iter().copied().take(length)),
        _ => bound,
    }
}

/// `None` if nothing so short is above it.
fn cut_up(bound: Datum, length: usize) -> Option<Datum> {
    match (bound.data_type(), bound.literal()) {
        (_, PrimitiveLiteral::String(text)) if text.chars().nth(length).is_some() => {
            let raised = raised(text.chars().take(length).collect(), |last| (last..=char::MAX).nth(1))?;
            Some(Datum::string(String::from_iter(raised)))
        }
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) if bytes.len() > length => {
            raised(bytes[..length].to_vec(), |last| last.checked_add(1)).map(Datum::binary)
        }
        _ => Some(bound),
    }
}

/// The shortest step above everything that starts with `prefix`.
fn raised<T>(mut prefix: Vec<T>, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
    let last = std::iter::from_fn(|| prefix.pop()).find_map(next)?;
    prefix.push(last);
    Some(prefix)
}

fn bounds(statistics: &Statistics, field: &NestedField) -> Option<(Datum, Datum)> {
    let of = field.field_type.as_primitive_type()?;
    let datum = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        // Parquet keeps a short decimal as a little-endian integer, and Iceberg wants it big-endian.
        if matches!((of, statistics), (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_))) {
            bytes.reverse();
        }
        Datum::try_from_bytes(&bytes, of.clone()).ok()
    };
    match of {
        // Engines disagree on the order of UUIDs.
        PrimitiveType::Uuid => None,
        _ => datum(statistics.min_bytes_opt()?)
            .zip(datum(statistics.max_bytes_opt()?))
            .filter(|(low, high)| !low.is_nan() && !high.is_nan()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn cut_bounds_are_short_and_still_enclose_the_value(
            text in "[a\u{d7ff}\u{10ffff}é]{0,6}",
            bytes in prop::collection::vec(prop::sample::select(vec![0u8, 7, 255]), 0..6),
            length in 1..5usize,
        ) {
            let size = |bound: &Datum| match bound.literal() {
                PrimitiveLiteral::String(text) => text.chars().count(),
                _ => bound.to_bytes().unwrap().len(),
            };
            for value in [Datum::string(text), Datum::binary(bytes)] {
                let lower = cut_down(value.clone(), length);
                prop_assert!(lower <= value && size(&lower) <= length);
                prop_assert!(cut_up(value.clone(), length).is_none_or(|upper| upper >= value && size(&upper) <= length));
            }
        }
    }
}

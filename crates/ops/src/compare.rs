use std::cmp::Ordering;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_ord::ord::make_comparator;
use tenon_core::Result;

/// Whether a row of the first columns differs from a row of the second. A null equals a null, and a NaN itself.
pub fn comparison(left: &[ArrayRef], right: &[ArrayRef]) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    let columns = left.iter().zip(right).map(|(left, right)| make_comparator(left, right, Default::default()));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok(move |left, right| columns.iter().any(|compare| compare(left, right) != Ordering::Equal))
}

/// The rows in which any of these columns has another value `after`.
pub fn differing_rows(before: &RecordBatch, after: &RecordBatch, columns: &[usize]) -> Result<BooleanBuffer> {
    let differs = comparison(before.project(columns)?.columns(), after.project(columns)?.columns())?;
    Ok(BooleanBuffer::collect_bool(before.num_rows(), |row| differs(row, row)))
}

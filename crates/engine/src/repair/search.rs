//! Turns what has changed in a reference into conditions on the stream's table.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_ord::sort::{SortColumn, lexsort_to_indices};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use tenon_core::sql::Between;
use tenon_core::{Result, Stretch, declared};
use tenon_ops::lookup::{Slot, Stale};
use tenon_plan::Trace;

/// The most in one query. Each costs a database about as much to plan as ten keys.
const STRETCHES: usize = 500;
const KEYS_A_STRETCH: usize = 10;
/// No column has these names.
const ENDS: [&str; 2] = ["\0low", "\0high"];

pub struct Search {
    pub among: Option<RecordBatch>,
    pub between: Option<Between>,
}

impl Search {
    /// From pieces of `Stale::values`, for a trace that leads straight to the stream.
    pub fn all_of(slot: &Slot, trace: &Trace, values: &[Vec<ArrayRef>]) -> Result<Vec<Self>> {
        let named = |piece: &Vec<ArrayRef>| {
            let ends = ENDS.into_iter().zip(piece[trace.columns.len()..].to_vec()).filter(|_| trace.ranged.is_some());
            let all = ends.chain(trace.columns.iter().map(String::as_str).zip(slot.as_events_have(piece)?));
            Ok(RecordBatch::try_from_iter_with_nullable(all.map(|(name, column)| (name, column, true)))?)
        };
        let all = in_order(&values.iter().map(named).collect::<Result<Vec<_>>>()?)?;
        let Some(column) = &trace.ranged else {
            return Ok(Vec::from_iter((all.num_rows() > 0).then_some(Self { among: Some(all), between: None })));
        };
        let anchor = declared(slot.anchor())?;
        let mut searches = Vec::new();
        for start in (0..all.num_rows()).step_by(STRETCHES) {
            let some = all.slice(start, STRETCHES.min(all.num_rows() - start));
            let [lows, highs] = [0, 1].map(|at| some.column(at).as_primitive::<Float64Type>().values());
            let stretches = lows.iter().zip(highs).map(|(low, high)| Stretch { digest: 0, positions: *low..=*high });
            let mut merged = Stale { stretches: stretches.collect(), ..Default::default() };
            merged.put_in_order();
            let intervals = Vec::from_iter(merged.stretches.iter().flat_map(|own| anchor.intervals(&own.positions)));
            let keys = some.project(&Vec::from_iter(ENDS.len()..some.num_columns()))?;
            if !intervals.is_empty() {
                let between = Some(Between { column: column.clone(), intervals });
                searches.push(Self { among: (keys.num_columns() > 0).then_some(keys), between });
            }
        }
        Ok(searches)
    }

    /// In keys.
    pub fn cost(&self) -> usize {
        let intervals = self.between.as_ref().map_or(0, |between| between.intervals.len());
        self.among.as_ref().map_or(0, RecordBatch::num_rows) + intervals * KEYS_A_STRETCH
    }
}

/// As one batch, without those that have a null, and sorted so that each search reads one stretch of an index.
fn in_order(pieces: &[RecordBatch]) -> Result<RecordBatch> {
    let keys = concat_batches(pieces[0].schema_ref(), pieces)?;
    let is_whole = BooleanArray::from_iter(
        (0..keys.num_rows()).map(|row| Some(keys.columns().iter().all(|part| part.is_valid(row)))),
    );
    let keys = filter_record_batch(&keys, &is_whole)?;
    let order = Vec::from_iter(keys.columns().iter().map(|part| SortColumn { values: part.clone(), options: None }));
    Ok(take_record_batch(&keys, &lexsort_to_indices(&order, None)?)?)
}

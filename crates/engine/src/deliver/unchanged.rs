//! Gives an update the values that it has left out, from the row that it replaces.
//!
//! Reading the target costs far more for each batch than for each row, so batches wait here, from the first with a gap
//! until the next commit, and the old rows are fetched together.

use std::collections::HashMap;

use arrow_array::{Array, RecordBatch};
use arrow_select::interleave::interleave;
use tenon_core::{BadRecord, Batch, Data, Detail, Op, Result, Revisit};

use crate::by_key::{digests, each_key, rows_by_key};
use crate::rejects::without_old_value;

/// The values that fill gaps are long, and count toward no batch's size.
const MOST_GAPS: usize = 1024;
const MOST_BYTES: usize = 32 << 20;

/// Which of several batches, and a row of it.
type Place = (usize, usize);

#[derive(Default)]
pub struct Incomplete {
    batches: Vec<Batch>,
    gaps: usize,
    bytes: usize,
}

impl Incomplete {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.gaps >= MOST_GAPS || self.bytes >= MOST_BYTES
    }

    /// Returns false if the batch can be written at once.
    pub fn holds(&mut self, batch: &Batch) -> bool {
        self.gaps += batch.details.get(Detail::Unchanged).map_or(0, |gaps| gaps.len() - gaps.null_count());
        if self.gaps > 0 {
            self.bytes += batch.memory_size();
            self.batches.push(batch.clone());
        }
        self.gaps > 0
    }

    /// Returns the batches made whole, and the updates that have no old row.
    pub fn fill(self, target: &mut dyn Revisit, key: &[String]) -> Result<(Vec<Batch>, Vec<BadRecord>)> {
        let Some(first) = self.batches.first() else { return Ok(Default::default()) };
        let columns = key.iter().map(|name| Ok(first.rows()?.schema_ref().index_of(name)?));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut known = self.fetch(target, &columns)?;
        let mut latest = HashMap::new();
        for (at, rows) in known.iter().enumerate() {
            each_key(&rows.project(&columns)?, |row, key| _ = latest.insert(key.to_vec(), (at, row)))?;
        }
        let mut filled = Vec::new();
        let mut orphans = Vec::new();
        for batch in self.batches {
            let rows = batch.rows()?;
            let own = known.len();
            known.push(rows.clone());
            // For each column that has a gap, where each row's value is.
            let mut origins = HashMap::<usize, Vec<Place>>::new();
            let mut keep = vec![true; batch.len()];
            each_key(&rows.project(&columns)?, |row, key| {
                for name in batch.details.unchanged(row) {
                    let column = rows.schema_ref().fields().iter().position(|field| field.name().as_bytes() == name);
                    match (column, latest.get(key)) {
                        (Some(column), Some(&old)) => {
                            let all = || Vec::from_iter((0..batch.len()).map(|row| (own, row)));
                            let origins = origins.entry(column).or_insert_with(all);
                            origins[row] = if old.0 == own { origins[old.1] } else { old };
                        }
                        _ => keep[row] = false,
                    }
                }
                match batch.ops[row] {
                    Op::Delete => _ = latest.remove(key),
                    _ if keep[row] => _ = latest.insert(key.to_vec(), (own, row)),
                    _ => {}
                }
            })?;
            let mut values = rows.columns().to_vec();
            for (column, origins) in origins {
                let sources = Vec::from_iter(known.iter().map(|rows| rows.column(column) as &dyn Array));
                values[column] = interleave(&sources, &origins)?;
            }
            known[own] = RecordBatch::try_new(rows.schema(), values)?;
            // A row that a join has dropped needs no values.
            for row in (0..batch.len()).filter(|&row| batch.ops[row] == Op::Delete) {
                keep[row] = true;
            }
            for row in (0..batch.len()).filter(|&row| !keep[row]) {
                orphans.push(without_old_value(&batch, row)?);
            }
            filled.push(Batch::new(Data::Rows(known[own].clone()), batch.ops).filter(&keep.into())?);
        }
        Ok((filled, orphans))
    }

    /// The target's rows for the updates that have gaps, and perhaps others.
    fn fetch(&self, target: &mut dyn Revisit, key: &[usize]) -> Result<Vec<RecordBatch>> {
        let mut wanted = Vec::new();
        for batch in &self.batches {
            let all = digests(&batch.rows()?.project(key)?)?;
            let has_gap = batch.details.bytes(Detail::Unchanged);
            wanted.extend((0..batch.len()).filter(|&row| has_gap(row).is_some()).map(|row| all.value(row)));
        }
        rows_by_key(target, key, &wanted)
    }
}

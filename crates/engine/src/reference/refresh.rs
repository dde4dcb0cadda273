//! Loads a query or a file, again and again, and swaps in an image for every step that uses it.

use std::time::Instant;

use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat;
use tenon_core::{Backoff, Error, ErrorKind, Reference, Result, Stop};
use tenon_ops::lookup::Load;

use super::demand::{Demand, check_max_rows, check_min_rows};

pub fn run(reference: &mut dyn Reference, described: &SchemaRef, demand: &mut Demand, stop: &Stop) -> Result<()> {
    let mut backoff = Backoff::default();
    loop {
        let mut rows = 0;
        let mut attempt = || load(reference, described, demand, &mut rows, stop);
        let wait = match if demand.is_loaded { attempt() } else { demand.patience.retry(attempt) } {
            Ok(images) => {
                let bytes = images.iter().map(Load::memory_size).sum();
                demand.meter.with(|reference| reference.record_size(rows, bytes));
                demand.record_load(rows);
                for (slot, image) in demand.slots.iter().zip(images) {
                    slot.store(image)?;
                }
                backoff = Backoff::default();
                demand.loading.refresh
            }
            Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
            Err(error) if rows > demand.loading.max_rows || !demand.is_loaded => {
                return Err(error.with_kind(ErrorKind::Failed));
            }
            Err(error) => {
                demand.meter.with(|reference| reference.failed_refreshes += 1);
                let name = &demand.name;
                tracing::warn!(
                    reference = name,
                    "reference {name}: refresh failed, so the last load stays in use: {error}"
                );
                backoff.next_wait().min(demand.loading.refresh)
            }
        };
        stop.sleep(wait)?;
    }
}

/// Builds every step's image before any is swapped, so that a failed refresh changes none.
fn load(
    reference: &mut dyn Reference,
    described: &SchemaRef,
    demand: &Demand,
    rows: &mut usize,
    stop: &Stop,
) -> Result<Vec<Load>> {
    let began = Instant::now();
    let mut batches = Vec::new();
    *rows = 0;
    reference.load(demand.loading.max_rows + 1, &mut |batch| {
        *rows += batch.num_rows();
        demand.record_read(batch.num_rows());
        check_max_rows(&demand.loading, *rows)?;
        let fields = batch.schema_ref().fields();
        let wanted: Vec<usize> = (0..fields.len()).filter(|&at| demand.wanted.includes(fields[at].name())).collect();
        batches.push(batch.project(&wanted)?);
        stop.check()
    })?;
    check_min_rows(&demand.loading, *rows)?;
    let whole = combine(batches, described)?;
    demand.slots.iter().map(|slot| slot.build(&whole, began)).collect()
}

/// Frees each column's pieces as it goes, so that the rows are never held twice.
fn combine(mut batches: Vec<RecordBatch>, described: &SchemaRef) -> Result<RecordBatch> {
    if batches.len() <= 1 {
        return Ok(batches.pop().unwrap_or_else(|| RecordBatch::new_empty(described.clone())));
    }
    let schema = batches[0].schema();
    let columns = schema.fields().iter().map(|field| {
        let pieces: Vec<_> = batches.iter_mut().map(|batch| batch.remove_column(0)).collect();
        concat(&pieces.iter().map(|piece| piece as &dyn Array).collect::<Vec<_>>()).map_err(|error| {
            Error::from(error)
                .within(format_args!("column `{}`", field.name()))
                .with_help("a column may hold at most 2 GiB")
        })
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

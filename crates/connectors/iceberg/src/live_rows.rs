//! The rows of a table that no delete has removed.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow_select::filter::filter_record_batch;
use tenon_core::{Error, OnBatch, Result, types};

use crate::catalog::{Catalog, Table};
use crate::conform::conform;
use crate::defaults::Rows;
use crate::ledger::Ledger;
use crate::scan::{live_rows, read_file};
use crate::schema::{Columns, spellings, stored_type};

/// Hands over the live rows, oldest file first, until `on_rows` fails. Returns their columns.
pub fn read_table(
    catalog: &dyn Catalog,
    name: &str,
    wanted: Option<&Schema>,
    on_rows: OnBatch<'_>,
) -> Result<SchemaRef> {
    let table = catalog
        .load(name)?
        .ok_or_else(|| Error::failed("there is no such table yet").with_help("run the pipeline first"))?;
    let mut ledger = Ledger::default();
    ledger.catch_up(&table)?;
    read_live(&table, &ledger, wanted, on_rows)
}

/// The columns are those of the `wanted` ones that the table has, under the wanted names, or else all of them.
pub fn read_live(table: &Table, ledger: &Ledger, wanted: Option<&Schema>, on_rows: OnBatch<'_>) -> Result<SchemaRef> {
    let stored = table.metadata.current_schema();
    let names = wanted.map(|wanted| spellings(stored, wanted.fields().iter().map(|field| field.name())));
    let mut fields = Vec::new();
    let mut shown = Vec::new();
    for field in stored.as_struct().fields() {
        let Some(name) = names.as_ref().map_or(Some(&field.name), |names| names.get(&field.id).copied()) else {
            continue;
        };
        match stored_type(field) {
            Ok(stored) => {
                fields.push(field.clone());
                shown.push(Field::new(name, types::with_leaves(&stored, &mut printable), true));
            }
            Err(reason) => tracing::warn!("{reason}, so it is left out"),
        }
    }
    let columns = Columns::new(fields)?;
    let schema = Arc::new(Schema::new(shown));
    ledger.fault.clone().map_or(Ok(()), Err)?;
    for live in ledger.live.values() {
        let deleted = live.deleted();
        read_file(table, &live.file, &columns, &mut |arrays, first| {
            let fields = columns.fields.iter().zip(schema.fields());
            let arrays = arrays
                .iter()
                .zip(fields)
                .map(|(array, (field, shown))| conform(Rows::Old, array, field, shown.data_type()));
            let rows = RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?;
            on_rows(filter_record_batch(&rows, &live_rows(&deleted, first, rows.num_rows()))?)
        })?;
    }
    Ok(schema)
}

/// Iceberg has a few types that Tenon has not.
fn printable(stored: &DataType) -> DataType {
    match stored {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => DataType::Utf8,
        DataType::FixedSizeBinary(_) if *stored != types::UUID => DataType::Binary,
        other => other.clone(),
    }
}

//! The rows of a table that no delete has removed.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use tenon_core::{Error, OnBatch, Result};

use crate::catalog::{Catalog, Table};
use crate::ledger::Ledger;
use crate::scan::{live_rows, read_file};
use crate::schema::Columns;

/// Hands over the live rows, oldest file first, until `on_rows` fails. Returns the table's columns.
pub fn read_table(
    catalog: &dyn Catalog,
    name: &str,
    on_rows: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<SchemaRef> {
    let table = catalog
        .load(name)?
        .ok_or_else(|| Error::failed("there is no such table yet").with_help("run the pipeline first"))?;
    let mut ledger = Ledger::default();
    ledger.catch_up(&table)?;
    read_live(&table, &ledger, |_| true, on_rows)
}

pub fn read_live(
    table: &Table,
    ledger: &Ledger,
    is_wanted: impl Fn(&str) -> bool,
    on_rows: OnBatch<'_>,
) -> Result<SchemaRef> {
    let fields = table.metadata.current_schema().as_struct().fields().iter();
    let columns = Columns::new(fields.filter(|field| is_wanted(&field.name)).cloned().collect())?;
    let fields = columns.fields.iter().zip(columns.parquet.fields());
    let schema = Arc::new(Schema::new(Vec::from_iter(
        fields.map(|(field, stored)| Field::new(&field.name, stored.data_type().clone(), true)),
    )));
    ledger.fault.clone().map_or(Ok(()), Err)?;
    for live in ledger.live.values() {
        let deleted = live.deleted();
        read_file(table, &live.file, &columns, &mut |arrays, first| {
            let rows = RecordBatch::try_new(schema.clone(), arrays)?;
            on_rows(filter_record_batch(&rows, &live_rows(&deleted, first, rows.num_rows()))?)
        })?;
    }
    Ok(schema)
}

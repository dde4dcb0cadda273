//! Tables of nullable integers, keyed by their first column.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

pub type Row = Vec<Option<i64>>;
pub type Rows = BTreeMap<i64, Row>;

pub fn schema(names: &[&str]) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(names.iter().map(|name| Field::new(*name, DataType::Int64, true)))))
}

pub fn to_batch<'a>(schema: &SchemaRef, rows: impl Iterator<Item = &'a Row> + Clone) -> RecordBatch {
    let column = |at: usize| Arc::new(Int64Array::from_iter(rows.clone().map(|row| row[at]))) as ArrayRef;
    RecordBatch::try_new(schema.clone(), (0..schema.fields().len()).map(column).collect()).unwrap()
}

pub fn from_batch(batch: &RecordBatch) -> impl Iterator<Item = Row> {
    let cell = |column: &ArrayRef, row| column.is_valid(row).then(|| column.as_primitive::<Int64Type>().value(row));
    (0..batch.num_rows()).map(move |row| batch.columns().iter().map(|column| cell(column, row)).collect())
}

pub fn key(row: &Row) -> i64 {
    row[0].unwrap()
}

//! Brings stored or older rows to the columns that the pipeline was bound to.

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, SchemaRef};
use arrow_select::zip::zip;
use tenon_core::{ColumnBuilder, Context, Result, Value, nested, text, types};

/// The rows may have it in another type, or lack it. A value that has no like in the field's type is null.
pub fn column_as(rows: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    let to = field.data_type();
    let converted = rows
        .column_by_name(field.name())
        .map_or_else(|| Ok(new_null_array(to, rows.num_rows())), |column| convert(column, to));
    converted.within(format_args!("column `{}`", field.name()))
}

pub fn convert(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    nested::convert(column, to, &mut |leaf, to| match [leaf.data_type(), to] {
        // Arrow takes a UUID for its bytes.
        both if both.contains(&&types::UUID) => by_text(leaf, to),
        _ => arrow_cast::cast(leaf, to).or_else(|_| by_text(leaf, to)),
    })
}

pub fn rows_as(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().map(|field| column_as(rows, field));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

fn by_text(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let mut converted = ColumnBuilder::new(to);
    let mut scratch = Vec::new();
    for row in 0..column.len() {
        let spelled = column.is_valid(row).then(|| text::cell(column, row));
        let value = spelled.as_ref().and_then(|spelled| text::parse(spelled.as_bytes(), to, &mut scratch));
        converted.push(value.unwrap_or(Value::Null))?;
    }
    converted.finish()
}

/// The first's value, or the second's where that is null.
pub fn either(first: &ArrayRef, second: &ArrayRef) -> Result<ArrayRef> {
    let is_set = BooleanBuffer::collect_bool(first.len(), |row| first.is_valid(row));
    Ok(zip(&BooleanArray::from(is_set), first, second)?)
}

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use crate::{ColumnBuilder, Context, Result};

/// A source ends a batch at this many rows or bytes: enough to amortise dispatch, small enough for the cache.
pub const BATCH_ROWS: usize = 16 * 1024;
pub const BATCH_BYTES: usize = 2 << 20;
/// Values of a fixed size count toward no bytes, and a table may have thousands in a row.
const BATCH_VALUES: usize = 256 * BATCH_ROWS;

/// Builds batches a row at a time: push one value to each column, then call `end_row` or `discard_row`.
#[derive(Debug)]
pub struct RowsBuilder {
    schema: SchemaRef,
    pub columns: Vec<ColumnBuilder>,
    rows: usize,
}

impl RowsBuilder {
    pub fn new(schema: SchemaRef) -> Self {
        let columns = schema.fields().iter().map(|field| ColumnBuilder::new(field.data_type())).collect();
        Self { schema, columns, rows: 0 }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn end_row(&mut self) {
        self.rows += 1;
    }

    pub fn discard_row(&mut self) {
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows));
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS
            || self.rows * self.columns.len() >= BATCH_VALUES
            || self.columns.iter().map(ColumnBuilder::variable_bytes).sum::<usize>() >= BATCH_BYTES
    }

    /// How many of the times in it have been cut to microseconds.
    pub fn cut_times(&self) -> u64 {
        self.columns.iter().map(ColumnBuilder::cut_times).sum()
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        let columns = std::iter::zip(&mut self.columns, self.schema.fields())
            .map(|(column, field)| column.finish().within(format_args!("column `{}`", field.name())))
            .collect::<Result<_>>()?;
        let rows = Some(std::mem::take(&mut self.rows)).filter(|_| self.columns.is_empty());
        let options = RecordBatchOptions::new().with_row_count(rows);
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::cast::AsArray;
    use arrow_schema::{DataType, Field, Schema};

    use super::*;
    use crate::Value;

    #[test]
    fn a_discarded_row_leaves_no_trace() {
        let fields = vec![Field::new("a", DataType::Utf8, true), Field::new("b", DataType::Int32, true)];
        let mut rows = RowsBuilder::new(Arc::new(Schema::new(fields)));
        rows.columns[0].push(Value::Bytes(b"gone")).unwrap();
        assert!(rows.columns[1].push(Value::Int(i64::MAX)).is_err());
        rows.discard_row();
        rows.columns[0].push(Value::Bytes(b"kept")).unwrap();
        rows.columns[1].push(Value::Null).unwrap();
        rows.end_row();

        let batch = rows.finish().unwrap();
        assert_eq!(batch.column(0).as_string::<i32>().iter().collect::<Vec<_>>(), [Some("kept")]);
        assert_eq!(batch.column(1).null_count(), 1);
    }

    #[test]
    fn a_discarded_struct_takes_its_members_and_their_counts_with_it() {
        let of = crate::types::parse("struct<at: timestamp, tags: map<string, int>>").unwrap();
        let mut rows = RowsBuilder::new(Arc::new(Schema::new(vec![Field::new("a", of, true)])));
        let push = |rows: &mut RowsBuilder, key: Value<'_>| {
            rows.columns[0].push_struct(|members| {
                members.named(b"at").unwrap().push(Value::Nanos(-1))?;
                members.named(b"tags").unwrap().push_map(|keys, values| keys.push(key).and(values.push(Value::Int(1))))
            })
        };
        assert!(push(&mut rows, Value::Int(7)).is_err());
        rows.discard_row();
        push(&mut rows, Value::Bytes(b"k")).unwrap();
        rows.end_row();
        rows.columns[0].push_struct(|_| Ok(())).unwrap();
        rows.end_row();

        assert_eq!(rows.cut_times(), 1);
        let batch = rows.finish().unwrap();
        assert_eq!(
            [0, 1].map(|row| crate::text::cell(batch.column(0), row)),
            [r#"{"at":"1969-12-31T23:59:59.999999","tags":{"k":1}}"#, r#"{"at":null,"tags":null}"#]
        );
    }

    #[test]
    fn a_discarded_list_takes_its_items_with_it() {
        let fields = vec![Field::new("a", crate::types::list(DataType::Int32), true)];
        let mut rows = RowsBuilder::new(Arc::new(Schema::new(fields)));
        let push = |rows: &mut RowsBuilder, numbers: &[i64]| {
            rows.columns[0].push_list(|items| numbers.iter().try_for_each(|number| items.push(Value::Int(*number))))
        };
        push(&mut rows, &[1, 2]).unwrap();
        rows.end_row();
        assert!(push(&mut rows, &[3, i64::MAX]).is_err());
        rows.discard_row();
        rows.columns[0].push_null();
        rows.end_row();
        push(&mut rows, &[4]).unwrap();
        rows.end_row();

        let batch = rows.finish().unwrap();
        assert_eq!([0, 1, 2].map(|row| crate::text::cell(batch.column(0), row)), ["[1,2]", "null", "[4]"]);
    }
}

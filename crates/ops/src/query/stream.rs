use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_select::nullif::nullif;
use tenon_core::{BadRecord, Batch, Data, Detail, Error, Headers, Op, Result, text};
use tenon_sql::Faults;

use crate::Outcome;

/// What a query's operators know of its stream.
pub struct QueriedStream {
    pub name: String,
    pub key: Vec<String>,
    /// The batch's columns that are the stream's.
    pub columns: Vec<String>,
    /// Whether the query reads its messages' times.
    pub reads_time: bool,
}

impl QueriedStream {
    /// Drops each row that has a fault, as a bad record. A delete is spared, since it may lack values.
    pub(super) fn reject(&self, batch: &Batch, mut faults: Faults, purpose: &str, help: &str) -> Result<Outcome> {
        faults.retain(|(row, _)| batch.ops[*row] != Op::Delete);
        if faults.is_empty() {
            return Ok(Outcome::default());
        }
        faults.sort_by_key(|(row, _)| *row);
        faults.dedup_by_key(|(row, _)| *row);
        let rows = batch.rows()?;
        let own = Vec::from_iter(self.columns.iter().filter_map(|name| rows.schema_ref().index_of(name).ok()));
        let own = Data::Rows(rows.project(&own)?);
        let own = own.json()?;
        let mut dropped = BooleanBufferBuilder::new(batch.len());
        dropped.append_n(batch.len(), false);
        let record = |(row, fault): (usize, _)| {
            dropped.set_bit(row, true);
            let record = BadRecord {
                position: batch.details.message_position(row).unwrap_or_else(|| self.place(rows, row)),
                error: Error::failed(format!("{purpose}: {fault}")).with_help(help),
                bytes: own.to_vec(row),
                key: batch.details.bytes(Detail::Key)(row).map(<[u8]>::to_vec),
                headers: Headers(batch.details.bytes(Detail::Headers)(row).unwrap_or_default().to_vec()),
            };
            (row, record)
        };
        let rejected = faults.into_iter().map(record).collect();
        Ok(Outcome { rejected, dropped: Some(dropped.finish()), ..Default::default() })
    }

    /// Those that have only their key. Nothing can be computed from their nulls, which may be values that the log lacks.
    pub(super) fn bare_deletes(&self, batch: &Batch) -> Result<BooleanBuffer> {
        let rows = batch.rows()?;
        let others = self.columns.iter().filter(|name| !self.key.contains(name));
        others.filter_map(|name| rows.column_by_name(name)).try_fold(
            batch.is_delete().into_parts().0,
            |bare, column| {
                Ok(column
                    .logical_nulls()
                    .map_or(BooleanBuffer::new_unset(batch.len()), |nulls| &bare & &!nulls.inner()))
            },
        )
    }

    /// Such as `shop.orders, id 7`.
    fn place(&self, rows: &RecordBatch, row: usize) -> String {
        let parts = self.key.iter().filter_map(|name| Some((name, rows.column_by_name(name)?)));
        parts.fold(self.name.clone(), |place, (name, values)| format!("{place}, {name} {}", text::cell(values, row)))
    }
}

pub const GUARD_IT: &str = "correct the row, or guard the expression with CASE or NULLIF";

/// Makes some rows null in the columns that `is_blanked` picks by their places.
pub fn blanked(rows: &RecordBatch, which: BooleanBuffer, is_blanked: impl Fn(usize) -> bool) -> Result<RecordBatch> {
    let which = BooleanArray::from(which);
    if which.true_count() == 0 {
        return Ok(rows.clone());
    }
    let columns = rows.columns().iter().enumerate();
    let columns = columns.map(|(at, column)| if is_blanked(at) { nullif(column, &which) } else { Ok(column.clone()) });
    let fields = rows.schema_ref().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Ok(RecordBatch::try_new(
        arrow_schema::Schema::new(Vec::from_iter(fields)).into(),
        columns.collect::<Result<_, _>>()?,
    )?)
}

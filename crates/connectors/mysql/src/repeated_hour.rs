//! Puts right the instants of the hour that a time zone has twice.
//!
//! MySQL takes a TIMESTAMP through local time whenever it passes from one query to another, so those of the second hour
//! come out in the first. In UTC they do not, but there the query may mean something else. So it is also run in UTC, for
//! just the rows that have such an instant, and a row with the same stored values gets its instants from there.

use std::collections::HashMap;

use arrow_array::{Array, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_select::interleave::interleave;
use tenon_core::Result;

/// The instant that MySQL makes of this one, in a session in UTC.
pub fn folded(instant: &str, zone: &str) -> String {
    format!("CONVERT_TZ(CONVERT_TZ({instant}, '+00:00', {zone}), {zone}, '+00:00')")
}

pub struct Corrections {
    right: RecordBatch,
    /// The places of the instants, and of the other columns that no time zone changes.
    columns: Vec<usize>,
    converter: RowConverter,
    /// By the row as it comes out, the places of the right ones that have not been used.
    places: HashMap<Box<[u8]>, Vec<usize>>,
}

impl Corrections {
    pub fn new(right: RecordBatch, folded: &RecordBatch, columns: Vec<usize>) -> Result<Self> {
        let folded = folded.project(&columns)?;
        let fields = folded.schema_ref().fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        let mut places = HashMap::<_, Vec<usize>>::new();
        for (place, row) in converter.convert_columns(folded.columns())?.iter().enumerate() {
            places.entry(row.data().into()).or_default().push(place);
        }
        Ok(Self { right, columns, converter, places })
    }

    pub fn apply(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        if self.places.is_empty() {
            return Ok(rows);
        }
        let encoded = self.converter.convert_columns(rows.project(&self.columns)?.columns())?;
        let picks = encoded
            .iter()
            .enumerate()
            .map(|(at, row)| self.places.get_mut(row.data()).and_then(Vec::pop).map_or((0, at), |place| (1, place)));
        let picks = Vec::from_iter(picks);
        let mut columns = rows.columns().to_vec();
        for &at in &self.columns {
            columns[at] = interleave(&[&columns[at] as &dyn Array, self.right.column(at)], &picks)?;
        }
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }
}

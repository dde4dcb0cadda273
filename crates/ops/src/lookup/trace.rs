//! Follows a changed key back through the joins before its own, to values that a database can search the stream for.

use std::collections::HashSet;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::Field;
use arrow_select::filter::filter;
use tenon_core::types::TextKind;
use tenon_core::{Result, declared};

use super::join::Join;
use super::key::{Misfit, as_bytes};
use super::slot::Slot;

impl Join {
    /// Takes a column for each traced part, from either side.
    fn compared(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        // A held value is never JSON any more.
        let text: Field = TextKind::Untyped.field("");
        let parts = self.settings.traced.iter().zip(columns);
        parts.map(|(&part, column)| self.keys[part].form.convert(&text, column, Misfit::Miss)).collect()
    }

    /// One piece of `Stale::values`, of some rows of the selected columns. `None` of none.
    pub(super) fn traced_among(&self, payload: &[ArrayRef], rows: BooleanBuffer) -> Result<Option<Vec<ArrayRef>>> {
        let rows = Some(BooleanArray::from(rows)).filter(|rows| rows.true_count() > 0);
        Ok(rows.map(|rows| self.traced().map(|at| filter(&payload[at], &rows)).collect()).transpose()?)
    }

    fn compared_bytes(&self, columns: &[ArrayRef]) -> Result<BinaryArray> {
        as_bytes(&self.compared(columns)?)
    }
}

impl Slot {
    /// One piece of `Stale::values` as the events have them. A text keeps its spelling, since the database knows its collation.
    pub fn as_events_have(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let join = self.join();
        let parts = join.settings.traced.iter().zip(values).zip(join.compared(values)?);
        Ok(parts
            .map(|((&part, own), compared)| if join.keys[part].form.is_text() { own.clone() } else { compared })
            .collect())
    }

    /// The traced keys of its rows whose `columns` look up one of these values in a later join.
    pub fn leading_to(&self, later: &Self, values: &[Vec<ArrayRef>], columns: &[String]) -> Result<Vec<Vec<ArrayRef>>> {
        let changed = values.iter().map(|piece| later.join().compared_bytes(piece)).collect::<Result<Vec<_>>>()?;
        let changed = HashSet::<_, foldhash::fast::RandomState>::from_iter(changed.iter().flatten().flatten());
        let places = declared(columns.iter().map(|name| self.join().place_of(name)).collect::<Option<Vec<_>>>())?;
        let pick = |payload: &[ArrayRef]| {
            let keys = later.join().compared_bytes(&Vec::from_iter(places.iter().map(|&at| payload[at].clone())))?;
            Ok(keys.iter().map(|key| key.is_some_and(|key| changed.contains(key))).collect())
        };
        let mut found = self.read().traced_where(self.join(), &pick)?;
        if let Some(image) = self.loaded().as_ref().and_then(|loaded| loaded.image.as_ref()) {
            found.extend(self.join().traced_among(&image.payload, pick(&image.payload)?)?);
        }
        Ok(found)
    }
}

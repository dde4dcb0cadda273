//! Keeps the image of a followed table, from the changes that pass on their way to its mirror.
//!
//! They are applied by the thread that joins, in the order of the stream, so each event finds the state of its time.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_cast::cast;
use arrow_schema::{Field, SchemaRef};
use tenon_core::{Batch, Context, Data, Error, Event, Replay, Result, types};
use tenon_ops::lookup::Slot;
use tenon_ops::{Loading, ReferenceUse};

use super::demand::{check_max_rows, check_min_rows};
use crate::status::{Meter, Monitor, ReferenceStatus};

#[derive(Clone)]
pub struct Feeder {
    name: String,
    /// The number of the operator that follows the table.
    pub operator: usize,
    slot: Arc<Slot>,
    /// The columns to which that was bound.
    schema: SchemaRef,
    loading: Loading,
    is_being_copied: bool,
    pub meter: Meter<ReferenceStatus>,
}

impl Feeder {
    pub fn new(
        reference: &ReferenceUse,
        operator: usize,
        slot: Arc<Slot>,
        schema: SchemaRef,
        monitor: &Monitor,
    ) -> Self {
        let name = reference.name.value.clone();
        let meter =
            monitor.add_reference(ReferenceStatus { name: name.clone(), is_followed: true, ..Default::default() });
        // It is never behind the events, so there is no load to wait for.
        slot.announce_change();
        Self { name, operator, slot, schema, loading: reference.loading, is_being_copied: false, meter }
    }

    /// Starts again from a mirror, or with nothing if a copy is to come.
    pub fn load(&self, mirror: Option<&mut dyn Replay>) -> Result<()> {
        self.slot.clear();
        let Some(mirror) = mirror else { return Ok(()) };
        mirror.replay(&mut |event| match event {
            Event::Changes(batch) => self.apply(&batch),
            _ => {
                self.slot.clear();
                Ok(())
            }
        })?;
        self.slot.take_changed();
        let rows = self.slot.size().rows;
        tracing::info!(reference = self.name, rows, "reference {}: loaded {rows} rows from its mirror", self.name);
        Ok(())
    }

    pub fn take(&mut self, event: &Event) -> Result<()> {
        self.is_being_copied |= matches!(event, Event::Replace);
        let outcome = match event {
            Event::Changes(batch) => self.apply(batch),
            Event::Truncate | Event::Replace => {
                self.slot.truncate();
                Ok(())
            }
            Event::Checkpoint(_) => self.settle(),
            _ => Ok(()),
        };
        outcome.within(format_args!("reference {}", self.name))
    }

    fn settle(&mut self) -> Result<()> {
        self.slot.settle()?;
        match std::mem::take(&mut self.is_being_copied) {
            true => check_min_rows(&self.loading, self.slot.size().rows),
            false => Ok(()),
        }
    }

    fn apply(&self, batch: &Batch) -> Result<()> {
        let rows = batch.rows()?;
        let columns = self.schema.fields().iter().map(|field| planned_column(rows, field)).collect::<Result<_>>()?;
        let data = Data::Rows(RecordBatch::try_new(self.schema.clone(), columns)?);
        self.slot.apply(&Batch { data, ..batch.clone() })?;
        let size = self.slot.size();
        self.meter.with(|reference| reference.record_size(size.rows, size.bytes));
        check_max_rows(&self.loading, size.rows)
    }
}

/// The rows may be from before or after the column was widened. If they lack it, a copy is about to replace them.
fn planned_column(rows: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    let Some(column) = rows.column_by_name(field.name()) else {
        return Ok(new_null_array(field.data_type(), rows.num_rows()));
    };
    let ours = field.data_type();
    let theirs = column.data_type();
    let planned = cast(column, ours).ok().filter(|planned| match types::widens(ours, theirs) {
        true => cast(planned, theirs).is_ok_and(|back| *back == **column),
        false => ours.equals_datatype(theirs) || types::widens(theirs, ours),
    });
    planned.ok_or_else(|| {
        let name = field.name();
        let before = types::name(ours);
        Error::failed(format!("`{name}` was widened or changed, and has a value that is no longer a {before}"))
            .with_help("start again, to take up the new type")
    })
}

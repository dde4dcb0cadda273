//! Keeps the image of a followed table, from the changes that pass on their way to its mirror.
//!
//! They are applied by the thread that joins, in the order of the stream, so each event finds the state of its time.

use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_cast::cast;
use arrow_schema::{Field, SchemaRef};
use tenon_core::{Batch, Context, Data, Error, Event, Result, Sink, types};
use tenon_join::{Join, LiveImage};
use tenon_spec::Loading;

use crate::monitor::{Meter, Monitor, ReferenceStatus};
use crate::references::{check_max_rows, check_min_rows};
use crate::slot::{Content, Slot, Stale};

#[derive(Clone)]
pub struct Feeder {
    /// The table that follows this one, and which of its steps does.
    pub leader: usize,
    pub step: usize,
    /// The stage that has that step.
    pub stage: usize,
    pub slot: Arc<Slot>,
    join: Arc<Join>,
    image: Arc<RwLock<LiveImage>>,
    /// The columns for which the join was planned.
    schema: SchemaRef,
    loading: Loading,
    is_being_copied: bool,
    meter: Meter<ReferenceStatus>,
}

impl Feeder {
    pub fn new(
        leader: usize,
        step: usize,
        join: Arc<Join>,
        schema: SchemaRef,
        loading: Loading,
        monitor: &Monitor,
    ) -> Self {
        let name = join.settings().table.value.clone();
        let meter = monitor.add_reference(ReferenceStatus { name, is_followed: true, ..Default::default() });
        let (slot, image) = (Slot::new(meter.number), Arc::<RwLock<LiveImage>>::default());
        slot.store(Content::Live(image.clone()));
        Self { leader, step, stage: 0, slot, join, image, schema, loading, is_being_copied: false, meter }
    }

    fn image(&self) -> RwLockWriteGuard<'_, LiveImage> {
        self.image.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts again from a mirror, or with nothing if a copy is to come.
    pub fn load(&self, mirror: Option<&mut dyn Sink>) -> Result<()> {
        *self.image() = LiveImage::default();
        let Some(mirror) = mirror else { return Ok(()) };
        mirror.replay(&mut |event| match event {
            Event::Changes(batch) => self.apply(&batch),
            _ => {
                *self.image() = LiveImage::default();
                Ok(())
            }
        })?;
        let mut image = self.image();
        image.changed = Vec::new();
        tracing::info!("reference {}: loaded {} rows from its mirror", self.join.settings().table, image.rows());
        Ok(())
    }

    pub fn take(&mut self, event: &Event) -> Result<()> {
        self.is_being_copied |= matches!(event, Event::Replace);
        let outcome = match event {
            Event::Changes(batch) => self.apply(batch),
            Event::Truncate | Event::Replace => {
                self.image().empty();
                Ok(())
            }
            Event::Checkpoint(_) => self.settle(),
            _ => Ok(()),
        };
        outcome.within(format_args!("reference {}", self.join.settings().table))
    }

    fn settle(&mut self) -> Result<()> {
        let (was_copied, mut image) = (std::mem::take(&mut self.is_being_copied), self.image());
        self.slot.mark(Stale { all: image.settle()?, digests: std::mem::take(&mut image.changed) });
        if was_copied { check_min_rows(&self.loading, image.rows()) } else { Ok(()) }
    }

    fn apply(&self, batch: &Batch) -> Result<()> {
        let Data::Rows(rows) = &batch.data else { return Err(Error::failed("a table sent documents")) };
        let columns = self.schema.fields().iter().map(|field| planned_column(rows, field)).collect::<Result<_>>()?;
        let batch = Batch { data: Data::Rows(RecordBatch::try_new(self.schema.clone(), columns)?), ..batch.clone() };
        let mut image = self.image();
        image.apply(&self.join, &batch)?;
        self.slot.set_widest_row(image.widest_row);
        self.meter.with(|reference| reference.record_size(image.rows(), image.memory_size()));
        check_max_rows(&self.loading, image.rows())
    }
}

/// The rows may be from before or after the column was widened. If they lack it, a copy is about to replace them.
fn planned_column(rows: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    let Some(column) = rows.column_by_name(field.name()) else {
        return Ok(new_null_array(field.data_type(), rows.num_rows()));
    };
    let (ours, theirs) = (field.data_type(), column.data_type());
    let planned = cast(column, ours).ok().filter(|planned| match types::widens(ours, theirs) {
        true => cast(planned, theirs).is_ok_and(|back| *back == **column),
        false => ours.equals_datatype(theirs) || types::widens(theirs, ours),
    });
    planned.ok_or_else(|| {
        let (name, before) = (field.name(), types::name(ours));
        Error::failed(format!("`{name}` was widened or changed, and has a value that is no longer a {before}"))
            .with_help("start again, to take up the new type")
    })
}

//! Keeps the image of a followed table, from the changes that pass on their way to its mirror.
//!
//! They are applied by the thread that joins, in the order of the stream, so each event finds the state of its time.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use tenon_core::{Batch, Context, Data, Event, Op, Recopy, Replay, Reshape, Result, counted};
use tenon_ops::lookup::{Slot, Under};
use tenon_ops::{Deriver, Loading, ReferenceUse};

use super::demand::{check_max_rows, check_min_rows};
use crate::convert::{column_as, either, rows_as};
use crate::status::{Meter, Monitor, ReferenceStatus};

#[derive(Clone)]
pub struct Feeder {
    pub name: String,
    /// The number of the operator that follows the table.
    pub operator: usize,
    slot: Arc<Slot>,
    /// The columns to which that was bound.
    schema: SchemaRef,
    /// Set if the mirror holds what a query derives. `schema` is then its output.
    pub deriver: Option<Arc<Deriver>>,
    /// The table's own columns, as they were at the start.
    described: SchemaRef,
    /// Those that the table has at this point of the log.
    mirrored: SchemaRef,
    /// From and to: the columns that the mirror or the log may still have under an earlier name.
    pub renamed: Vec<(String, String)>,
    loading: Loading,
    is_being_copied: bool,
    /// The selected columns of the row that is changing, as it was before.
    before: Vec<(String, ArrayRef)>,
    pub meter: Meter<ReferenceStatus>,
}

impl Feeder {
    pub fn new(
        reference: &ReferenceUse,
        mirror_id: &str,
        operator: usize,
        slot: Arc<Slot>,
        schema: SchemaRef,
        monitor: &Monitor,
    ) -> Self {
        let name = reference.name.value.clone();
        let meter = monitor.add_reference(ReferenceStatus {
            name: name.clone(),
            mirror: Some(mirror_id.to_owned()),
            is_followed: true,
            ..Default::default()
        });
        // It is never behind the events, so there is no load to wait for.
        slot.announce_change();
        let held = reference.deriver.as_ref().map_or(&schema, |deriver| &deriver.schema).clone();
        Self {
            name,
            operator,
            slot,
            mirrored: held.clone(),
            schema: held,
            deriver: reference.deriver.clone(),
            described: schema,
            renamed: Vec::new(),
            loading: reference.loading,
            is_being_copied: false,
            before: Vec::new(),
            meter,
        }
    }

    /// Those that are read, and that the mirror lacks.
    pub fn hidden_columns(&self) -> Vec<String> {
        let read = self.described.fields().iter().map(|field| field.name());
        read.filter(|name| self.schema.index_of(name).is_err()).cloned().collect()
    }

    /// Starts again from a mirror, or with nothing if a copy is to come.
    pub fn load(&self, mirror: Option<&mut dyn Replay>) -> Result<()> {
        self.slot.clear();
        let Some(mirror) = mirror else { return Ok(()) };
        let earlier =
            self.renamed.iter().map(|(from, to)| Ok(self.schema.field_with_name(to)?.clone().with_name(from).into()));
        let wanted = self.schema.fields().iter().cloned().map(Ok).chain(earlier).collect::<Result<Vec<_>>>()?;
        mirror.replay(&Schema::new(wanted).into(), &mut |event| match event {
            Event::Changes(batch) => self.apply(&batch),
            _ => {
                self.slot.clear();
                Ok(())
            }
        })?;
        self.slot.take_changed()?;
        let rows = self.slot.size().rows;
        tracing::info!(
            reference = self.name,
            rows,
            "reference {}: loaded {} from its mirror",
            self.name,
            counted(rows as u64, "row")
        );
        Ok(())
    }

    /// Returns the event for the mirror.
    pub fn take(&mut self, event: Event) -> Result<Event> {
        self.follow(event).within(format_args!("reference {}", self.name))
    }

    fn follow(&mut self, mut event: Event) -> Result<Event> {
        self.is_being_copied |= matches!(event, Event::Replace);
        match (&self.deriver, &mut event) {
            (Some(deriver), Event::Changes(batch)) => {
                *batch = deriver.changes(&self.with_columns(batch, &self.described)?)?
            }
            (Some(_), Event::Reshape(change)) => *change = Reshape::to(self.schema.clone()),
            _ => {}
        }
        match &mut event {
            Event::Changes(batch) => match batch.details.recopy.take() {
                Some(Recopy::Columns(only)) => *batch = self.overlay(batch, &only)?,
                Some(Recopy::Unchanged(columns)) => {
                    self.restore(batch, &columns)?;
                    self.apply(batch)?;
                }
                _ => self.apply(batch)?,
            },
            Event::Truncate | Event::Replace => self.slot.truncate(),
            Event::Reshape(change) => self.mirrored = change.schema.clone(),
            Event::Checkpoint(_) => self.settle()?,
            _ => {}
        }
        Ok(event)
    }

    /// Takes some columns from rows that are newer than the image. A row that it lacks, or has under another key, is still
    /// to come from the log. Returns the others as they then are.
    fn overlay(&self, newer: &Batch, only: &[String]) -> Result<Batch> {
        let (is_held, older) = self.slot.recall(&self.with_columns(newer, &self.schema)?, Under::SameKey)?;
        let held = newer.clone().filter(&is_held.into())?;
        let rows = held.rows()?;
        let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, newer)| {
            let older = older.iter().find(|(name, _)| name == field.name() && !only.contains(name));
            (field.name(), older.map_or(newer, |(_, older)| older).clone(), true)
        });
        let merged = Batch::inserts(RecordBatch::try_from_iter_with_nullable(columns)?);
        self.apply(&merged)?;
        self.with_columns(&merged, &self.mirrored)
    }

    /// Gives one changed row the values that the image has for these columns, if it has the row.
    fn restore(&mut self, change: &mut Batch, columns: &[String]) -> Result<()> {
        if change.ops != [Op::Insert] {
            let (is_held, before) = self.slot.recall(&self.with_columns(change, &self.schema)?, Under::AnyKey)?;
            self.before = if is_held.count_set_bits() == 1 { before } else { Vec::new() };
        }
        if matches!(change.ops[..], [Op::Insert | Op::Update]) {
            let rows = change.rows()?;
            let unchanged = std::mem::take(&mut self.before).into_iter().filter(|(name, _)| columns.contains(name));
            let own = rows.schema_ref().fields().iter().map(|field| field.name().clone()).zip(rows.columns().to_vec());
            // The first of a name counts.
            let both = RecordBatch::try_from_iter(unchanged.chain(own))?;
            change.data = Data::Rows(rows_as(&both, rows.schema_ref())?);
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.slot.settle()?;
        match std::mem::take(&mut self.is_being_copied) {
            true => check_min_rows(&self.loading, self.slot.size().rows).and_then(|()| self.slot.check_duplicates()),
            false => Ok(()),
        }
    }

    fn with_columns(&self, batch: &Batch, schema: &SchemaRef) -> Result<Batch> {
        let rows = batch.rows()?;
        let columns = schema.fields().iter().map(|field| {
            let own = column_as(rows, field)?;
            let mut names = self.renamed.iter().flat_map(|(from, to)| [(from, to), (to, from)]);
            let Some((_, other)) = names.find(|(name, _)| *name == field.name()) else { return Ok(own) };
            either(&own, &column_as(rows, &Field::clone(field).with_name(other))?)
        });
        let data = Data::Rows(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?);
        Ok(Batch { data, ..batch.clone() })
    }

    fn apply(&self, batch: &Batch) -> Result<()> {
        self.slot.apply(&self.with_columns(batch, &self.schema)?)?;
        let size = self.slot.size();
        self.meter.with(|reference| reference.record_size(size.rows, size.bytes));
        check_max_rows(&self.loading, size.rows)
    }
}

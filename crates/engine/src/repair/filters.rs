//! The steps that decide whether a row is in a repaired target, and the source's columns on which that depends.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use tenon_core::settings::{JoinType, MESSAGE_KEY, OnChange, WriteMode};
use tenon_core::{Batch, Data, Result, Shape};
use tenon_join::Tally;

use crate::step::Step;

#[derive(Clone, Default)]
pub struct Filters {
    /// Those that drop rows and are repaired, and those that supply their keys.
    steps: BTreeSet<usize>,
    /// Rows that agree in these columns are kept or dropped alike.
    columns: BTreeSet<String>,
}

impl Filters {
    pub fn of(steps: &[Step], input: &Shape) -> Self {
        let mut filters = Self::default();
        for (at, step) in steps.iter().enumerate().rev() {
            let settings = step.join.settings();
            let supplies = |name: &String| step.join.selects(name) || (name == MESSAGE_KEY && settings.rekey);
            if (settings.on_change != OnChange::Ignore && settings.join_type != JoinType::Left)
                || filters.columns.iter().any(supplies)
            {
                filters.steps.insert(at);
                filters.columns.extend(settings.on.iter().map(|pair| pair.event.value.clone()));
            }
        }
        filters.columns.retain(|name| matches!(input, Shape::Rows(schema) if schema.index_of(name).is_ok()));
        filters
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The deciding columns of some rows.
    pub fn keys_of(&self, rows: &RecordBatch, chosen: BooleanBuffer) -> Result<RecordBatch> {
        let places = self.columns.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        Ok(filter_record_batch(&rows.project(&places)?, &chosen.into())?)
    }

    /// Has `join` apply a step, and reports the keys of the rows that it turns into deletes.
    pub fn watch(
        &self,
        step: usize,
        batch: Batch,
        join: impl FnOnce(Batch) -> Result<Batch>,
        on_dropped: &mut dyn FnMut(RecordBatch),
    ) -> Result<Batch> {
        if !self.steps.contains(&step) {
            return join(batch);
        }
        let (deletes, batch) = (batch.is_delete(), join(batch)?);
        let dropped = batch.is_delete().values() & &!deletes.values();
        if let (Data::Rows(rows), 1..) = (&batch.data, dropped.count_set_bits()) {
            on_dropped(self.keys_of(rows, dropped)?);
        }
        Ok(batch)
    }

    /// Which of these keys would now be kept.
    pub fn admit(&self, steps: &[Step], keys: &RecordBatch) -> Result<BooleanBuffer> {
        let (mut shape, mut batch) = (Shape::Rows(keys.schema()), Batch::inserts(keys.clone()));
        for step in self.steps.iter().map(|&at| &steps[at]) {
            let join = step.join.with_input(&shape)?;
            let matches = step.slot.probe_settled(&join, &batch)?;
            (batch, shape) =
                (join.merge(batch, matches, None, WriteMode::Upsert, &mut Tally::default())?, join.output());
        }
        Ok(!batch.is_delete().values())
    }
}

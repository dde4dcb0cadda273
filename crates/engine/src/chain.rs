//! One table's steps, from the source's batches to the sink's.
//!
//! They are cut into stages before each step that holds. Each stage has a thread, so that one can wait for
//! a key while the stage before it goes on reading and asking for later ones.

use std::ops::Range;
use std::sync::Arc;

use tenon_core::settings::{OnChange, WriteMode};
use tenon_core::{Context, Error, ErrorKind, Event, RESYNC, Reshape, Result, Shape, Stop};
use tenon_join::Tally;

use crate::deliver::Delivery;
use crate::follow::Feeder;
use crate::metadata::Annotator;
use crate::monitor::{Meter, TargetStatus};
use crate::repair::{Filters, Note};
use crate::step::Step;

/// The most that the joins may add to one batch.
const ADDED_BYTES: usize = 32 << 20;

/// Each stage has a copy, since a change of columns reaches one after another.
#[derive(Clone)]
pub struct Chain {
    /// The source table's name, and its columns at this point of the stream.
    pub table: String,
    pub input: Shape,
    pub steps: Vec<Step>,
    pub stages: Vec<Range<usize>>,
    pub mode: WriteMode,
    pub annotator: Annotator,
    /// Set if this is a followed table.
    pub feeder: Option<Feeder>,
    pub filters: Filters,
    meter: Meter<TargetStatus>,
}

impl Chain {
    pub fn new(
        table: String,
        input: Shape,
        steps: Vec<Step>,
        mode: WriteMode,
        annotator: Annotator,
        meter: Meter<TargetStatus>,
    ) -> Self {
        let cuts: Vec<usize> =
            [0].into_iter().chain((0..steps.len()).filter(|&at| steps[at].holds())).chain([steps.len()]).collect();
        let (stages, filters) = (cuts.windows(2).map(|cut| cut[0]..cut[1]).collect(), Filters::of(&steps, &input));
        Self { table, input, stages, steps, mode, annotator, feeder: None, filters, meter }
    }

    pub fn is_repaired(&self) -> bool {
        self.steps.iter().any(|step| step.on_change() == OnChange::Repair)
    }

    /// What the references of one stage have changed. The rows that were joined to their old values have gone ahead.
    pub fn take_marks(&self, stage: usize) -> impl Iterator<Item = Note> {
        let repaired = self
            .stages
            .get(stage)
            .cloned()
            .unwrap_or_default()
            .filter(|&at| self.steps[at].on_change() == OnChange::Repair);
        let marks = repaired.map(|at| (at, self.steps[at].slot.take_marks()));
        marks.filter(|(_, stale)| !stale.is_empty()).map(|(at, stale)| Note::Stale(at, stale))
    }

    /// Cuts a source's batch into as many as it takes to keep each small after the joins.
    pub fn split(&self, delivery: Delivery) -> Result<Vec<Delivery>> {
        let rows = (ADDED_BYTES / self.steps.iter().map(|step| step.slot.widest_row()).sum::<usize>().max(1)).max(1);
        match &delivery.event {
            Event::Changes(batch) if batch.len() > rows => {
                let pieces =
                    (0..batch.len()).step_by(rows).map(|start| batch.slice(start, rows.min(batch.len() - start)));
                pieces.map(|piece| Ok(Delivery::new(delivery.table, Event::Changes(piece?)))).collect()
            }
            _ => Ok(vec![delivery]),
        }
    }

    /// Plans the steps anew, for the same images.
    fn reshape(&mut self, change: &Reshape) -> Result<()> {
        let has = |shape: &Shape, name: &str| matches!(shape, Shape::Rows(schema) if schema.index_of(name).is_ok());
        let mut gone = change.dropped.iter().chain(change.renamed.iter().map(|(from, _)| from));
        let pairs = || self.steps.iter().flat_map(|step| &step.join.settings().on);
        if let Some(name) = gone.find(|name| pairs().any(|pair| pair.event.value == **name)) {
            return Err(Error::failed(format!("`{name}`, which `on` names, was dropped or renamed")));
        }
        let mut new = change.added.iter().chain(change.renamed.iter().map(|(_, to)| to));
        if let Some(name) = new.find(|name| has(&self.annotator.output, name) && !has(&self.input, name)) {
            return Err(Error::failed(format!("its new column `{name}` has the name of one that the pipeline adds")));
        }
        self.input = Shape::Rows(change.schema.clone());
        let mut shape = self.input.clone();
        for step in &mut self.steps {
            step.join = Arc::new(step.join.with_input(&shape)?);
            shape = step.join.output();
        }
        self.annotator = self.annotator.after(shape)?;
        Ok(())
    }

    fn pass_reshape(&mut self, stage: usize, mut change: Reshape) -> Result<Reshape> {
        self.reshape(&change).map_err(|error| {
            error.within(&self.table).with_kind(ErrorKind::Failed).with_help(format!("correct the spec, and {RESYNC}"))
        })?;
        if let (true, Shape::Rows(output)) = (stage + 1 == self.stages.len(), &self.annotator.output) {
            change.schema = output.clone();
        }
        Ok(change)
    }

    /// A stage that only other tables have changes nothing.
    pub fn apply(&mut self, stage: usize, delivery: Delivery, notes: &mut Vec<Note>, stop: &Stop) -> Result<Delivery> {
        if let Some(feeder) = self.feeder.as_mut().filter(|feeder| feeder.stage == stage) {
            feeder.take(&delivery.event)?;
        }
        let (mut batch, range) = match (delivery.event, self.stages.get(stage)) {
            (Event::Changes(batch), Some(range)) => (batch, range.clone()),
            (Event::Reshape(change), Some(_)) => {
                let event = Event::Reshape(self.pass_reshape(stage, change)?);
                notes.extend((stage == 0 && self.is_repaired()).then(|| Note::Replanned(self.clone().into())));
                return Ok(Delivery { event, ..delivery });
            }
            (event, _) => return Ok(Delivery { event, ..delivery }),
        };
        let Delivery { table, mut counts, mut messages, .. } = delivery;
        if stage == 0 {
            (counts.read, counts.tallies) = (batch.len() as u64, vec![Tally::default(); self.steps.len()]);
        }
        for at in range.clone() {
            let (step, tally) = (&self.steps[at], &mut counts.tallies[at]);
            let events = batch.len() as u64;
            let join = |batch| step.apply(batch, self.mode, tally, &mut messages, stop).within(step);
            batch = self.filters.watch(at, batch, join, &mut |keys| notes.push(Note::Dropped(keys)))?;
            if step.holds() {
                self.meter.with(|target| target.steps[at].waiting -= events);
            }
        }
        match self.steps.get(range.end) {
            Some(next) => {
                next.scout(&mut batch, stop).within(next)?;
                self.meter.with(|target| target.steps[range.end].waiting += batch.len() as u64);
            }
            None => self.annotator.annotate(&mut batch)?,
        }
        Ok(Delivery { table, event: Event::Changes(batch), counts, messages })
    }
}

//! Looks at what a pipeline would deliver now. Nothing is written, sent or created.

mod groups;
mod layout;
mod preview;
mod verify;

use tenon_core::{BadRecord, DeadLetter, Event, Feed, Outbox, Progress, Result, Sink, Source, Stop, Target};
use tenon_spec::{ColdStart, OnMiss, ReferenceSpec, Spec, TableSpec};

pub use self::preview::{Preview, StepPreview, preview};
pub use self::verify::{Comparison, Difference, ReadTarget, Verdict, verify};
use crate::chain::Chain;
use crate::deliver::Delivery;
use crate::idle::Idle;
use crate::{Connected, Connectors, Monitor, Pipeline};

/// Calls `work` with the number of each of the spec's tables.
fn inspect<T>(
    spec: &Spec,
    connectors: &dyn Connectors,
    mut work: impl FnMut(&mut Pipeline, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let mut spec = spec.clone();
    for step in spec.tables.iter_mut().flat_map(|table| &mut table.steps) {
        (step.on_miss, step.cold_start) = (OnMiss::default(), ColdStart::Wait);
    }
    let mut results = Vec::new();
    Pipeline::plan(&spec, &ReadOnly(connectors), &Monitor::default())?.with_references(|pipeline| {
        let tables =
            Vec::from_iter((0..pipeline.chains.len()).filter(|&table| pipeline.chains[table].feeder.is_none()));
        tables.into_iter().try_for_each(|table| work(pipeline, table).map(|result| results.push(result)))
    })?;
    Ok(results)
}

impl Pipeline {
    /// Sends the table's events, once its references are as they are now.
    fn scan(&mut self, table: usize, mut on_event: impl FnMut(&Chain, Event) -> Result<()> + Send) -> Result<()> {
        let Self { chains, source, halt, .. } = self;
        for (number, Chain { feeder, mode, .. }) in chains.iter_mut().enumerate() {
            if let Some(feeder) = feeder.as_mut().filter(|feeder| feeder.leader == table) {
                feeder.take(&Event::Replace)?;
                source.scan(number, *mode, &mut Tap(|event| feeder.take(&event)), halt)?;
                feeder.take(&Event::Checkpoint(Progress::default()))?;
            }
        }
        let chain = &chains[table];
        chain.steps.iter().try_for_each(|step| step.prepare(halt))?;
        let in_pieces = |event| {
            chain.split(Delivery::new(table, event))?.into_iter().try_for_each(|piece| on_event(chain, piece.event))
        };
        source.scan(table, chain.mode, &mut Tap(in_pieces), halt)
    }
}

struct Tap<F>(F);

impl<F: FnMut(Event) -> Result<()> + Send> Feed for Tap<F> {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        self.0(event)
    }
}

struct ReadOnly<'a>(&'a dyn Connectors);

impl Connectors for ReadOnly<'_> {
    fn source(&self, stop: &Stop) -> Result<Box<dyn Source>> {
        self.0.source(stop)
    }

    fn reference(&self, reference: &ReferenceSpec, stop: &Stop) -> Result<Connected> {
        self.0.reference(reference, stop)
    }

    fn sink(&self, _: &TableSpec, _: Target, _: &Stop) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Idle))
    }

    fn outbox(&self, _: &str, _: &ReferenceSpec, _: &Stop) -> Option<Box<dyn Outbox>> {
        None
    }

    fn records_operations(&self, table: &TableSpec) -> bool {
        self.0.records_operations(table)
    }

    fn dead_letter(&self, stop: &Stop) -> Option<Box<dyn DeadLetter>> {
        self.0.dead_letter(stop).map(|_| Box::new(Discard) as _)
    }
}

struct Discard;

impl DeadLetter for Discard {
    fn write(&mut self, _: &BadRecord) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

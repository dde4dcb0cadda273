//! One table's steps, from the source's batches to the sink's.
//!
//! They are cut into stages before each step that holds. Each stage has a thread, so that one can wait for
//! a key while the stage before it goes on reading and asking for later ones.

use std::ops::Range;

use tenon_core::settings::WriteMode;
use tenon_core::{Context, Event, Result, Stop};
use tenon_join::Tally;

use crate::deliver::Delivery;
use crate::metadata::Annotator;
use crate::step::Step;

/// The most that the joins may add to one batch.
const ADDED_BYTES: usize = 32 << 20;

pub struct Chain {
    pub steps: Vec<Step>,
    pub stages: Vec<Range<usize>>,
    mode: WriteMode,
    annotator: Annotator,
}

impl Chain {
    pub fn new(steps: Vec<Step>, mode: WriteMode, annotator: Annotator) -> Self {
        let cuts: Vec<usize> =
            [0].into_iter().chain((0..steps.len()).filter(|&at| steps[at].holds())).chain([steps.len()]).collect();
        Self { stages: cuts.windows(2).map(|cut| cut[0]..cut[1]).collect(), steps, mode, annotator }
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

    /// A stage that only other tables have changes nothing.
    pub fn apply(&self, stage: usize, delivery: Delivery, stop: &Stop) -> Result<Delivery> {
        let (mut batch, range) = match (delivery.event, self.stages.get(stage)) {
            (Event::Changes(batch), Some(range)) => (batch, range.clone()),
            (event, _) => return Ok(Delivery { event, ..delivery }),
        };
        let Delivery { table, mut counts, mut messages, .. } = delivery;
        if stage == 0 {
            (counts.read, counts.tallies) = (batch.len() as u64, vec![Tally::default(); self.steps.len()]);
        }
        for (step, tally) in self.steps[range.clone()].iter().zip(&mut counts.tallies[range.clone()]) {
            batch = step.apply(batch, self.mode, tally, &mut messages, stop).within(step)?;
        }
        match self.steps.get(range.end) {
            Some(next) => next.scout(&mut batch, stop).within(next)?,
            None => self.annotator.annotate(&mut batch)?,
        }
        Ok(Delivery { table, event: Event::Changes(batch), counts, messages })
    }
}

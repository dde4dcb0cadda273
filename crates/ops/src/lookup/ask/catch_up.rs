//! Lets a topic's image catch up before a miss counts, so that an event finds every record that was there before it.

use std::time::Instant;

use tenon_core::{Batch, EndGauge, Result, Stop};

use super::pace::{PACE, passing};
use crate::lookup::Slot;

pub struct CatchUp {
    gauge: EndGauge,
    /// The image has all that the topic had by then.
    current_at: Option<Instant>,
}

impl CatchUp {
    pub fn new(gauge: EndGauge) -> Self {
        Self { gauge, current_at: None }
    }

    pub fn wait(&mut self, slot: &Slot, batch: &Batch, stop: &Stop) -> Result<()> {
        let Some(visible_by) = batch.details.visible_by.filter(|moment| Some(*moment) > self.current_at) else {
            return Ok(());
        };
        let turn = self.current_at.map_or(visible_by, |last| visible_by.max(last + PACE));
        stop.sleep(turn.saturating_duration_since(Instant::now()))?;
        let asked = Instant::now();
        slot.wait_to_reach(&(self.gauge)().map_err(passing)?, stop)?;
        self.current_at = Some(asked);
        Ok(())
    }
}

//! Makes sure that a miss is a real one, when an event may be newer than the image of its reference.

mod absent;
mod catch_up;
mod conditions;
mod search;

use std::time::Duration;

use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Error, ErrorKind, Result, Stop};

use self::catch_up::CatchUp;
use self::search::Searcher;
use super::{Join, Slot};
use crate::Line;

/// The least time between queries. No source sends a trickle in batches any faster, so none queues up behind this.
const PACE: Duration = Duration::from_millis(20);

pub enum Asker {
    Query(Searcher),
    Topic(CatchUp),
}

impl Asker {
    pub fn new(line: Line, max_rows: usize) -> Self {
        match line {
            Line::Query(finder) => Self::Query(Searcher::new(finder, max_rows)),
            Line::Topic(gauge) => Self::Topic(CatchUp::new(gauge)),
        }
    }

    /// Returns once the slot has whatever the reference had for the events that `missed`, when they happened.
    pub fn ask(&mut self, slot: &Slot, join: &Join, batch: &Batch, missed: &BooleanBuffer, stop: &Stop) -> Result<()> {
        match self {
            Self::Query(searcher) => searcher.ask(slot, join, batch, missed, stop),
            Self::Topic(catch_up) => catch_up.wait(slot, batch, stop),
        }
    }
}

/// A refresh that fails is tried again whatever the cause, and so is this.
fn passing(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Stopped => error,
        _ => error.within("asking for keys that missed").with_kind(ErrorKind::Transient),
    }
}

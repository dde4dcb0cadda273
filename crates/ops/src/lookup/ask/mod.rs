//! Makes sure that a miss is a real one, when an event may be newer than the image of its reference.

mod absent;
mod catch_up;
mod conditions;
mod pace;
mod search;

use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Result, Stop};

use self::catch_up::CatchUp;
pub use self::pace::{PACE, passing};
use self::search::Searcher;
use super::{Join, Slot};
use crate::Line;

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

//! The work of one thread between the source and the deliverer.

use std::sync::OnceLock;

use tenon_core::{Error, Result, Stop};

use super::leg::{Leg, split};
use crate::message::{Delivery, Parcel};
use crate::queue::{End, Received};
use crate::table::Table;

type Forward<'a> = &'a mut dyn FnMut(Parcel) -> Result<()>;

pub struct Stage {
    is_first: bool,
    /// For each table. One that has fewer stages passes through unchanged.
    legs: Vec<Option<Leg>>,
    /// The numbers of the tables that are repaired.
    repaired: Vec<usize>,
}

impl Stage {
    pub fn all_of(tables: &[Table]) -> Vec<Self> {
        let mut legs = Vec::from_iter(tables.iter().map(|table| Leg::all_of(table).into_iter()));
        let stages = legs.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        let repaired = Vec::from_iter((0..tables.len()).filter(|&table| tables[table].repairer.is_some()));
        let stage = |number| Self {
            is_first: number == 0,
            legs: legs.iter_mut().map(Iterator::next).collect(),
            repaired: repaired.clone(),
        };
        (0..stages).map(stage).collect()
    }

    /// Runs until its input closes.
    pub fn run(
        mut self,
        input: &End<Parcel>,
        output: &End<Parcel>,
        reference_failure: &OnceLock<Error>,
        stop: &Stop,
    ) -> Result<()> {
        if self.is_first {
            self.legs.iter().flatten().try_for_each(|leg| leg.chain.prepare(stop))?;
        }
        let forward = &mut |parcel: Parcel| output.send(parcel.memory_size(), parcel);
        loop {
            let received = input.receive(Stop::POLL);
            self.forward_marks(forward)?;
            match received {
                _ if reference_failure.get().is_some() => return Err(Error::stopped()),
                Received::Item(parcel) => self.take(parcel, forward, stop)?,
                Received::Nothing => {}
                Received::Closed => return Ok(()),
            }
        }
    }

    pub fn forward_marks(&self, forward: Forward<'_>) -> Result<()> {
        for &table in &self.repaired {
            for note in self.legs[table].iter().flat_map(Leg::take_marks) {
                forward(Parcel::Note(table, note))?;
            }
        }
        Ok(())
    }

    pub fn take(&mut self, parcel: Parcel, forward: Forward<'_>, stop: &Stop) -> Result<()> {
        let Parcel::Delivery(delivery) = parcel else { return forward(parcel) };
        let route = delivery.route;
        let Some(leg) = &mut self.legs[route.table] else { return forward(Parcel::Delivery(delivery)) };
        let pieces = match self.is_first && route.mirror.is_none() {
            true => split(&leg.chain, delivery.event)?.into_iter().map(|event| Delivery::new(route, event)).collect(),
            false => vec![*delivery],
        };
        for piece in pieces {
            let (passed, note) = leg.pass(piece, stop)?;
            forward(passed.into())?;
            if let Some(note) = note {
                forward(Parcel::Note(route.table, note))?;
            }
        }
        Ok(())
    }
}

//! The work of one thread between the source and the deliverer.

use std::collections::HashSet;
use std::sync::OnceLock;

use tenon_core::{Error, Result, Stop};

use super::leg::{Leg, split};
use crate::message::{Delivery, Note, Parcel};
use crate::queue::{End, Received};
use crate::status::Trouble;
use crate::table::Table;

type Forward<'a> = &'a mut dyn FnMut(Parcel) -> Result<()>;

pub struct Stage {
    is_first: bool,
    /// For each table. One that has fewer stages passes through unchanged.
    legs: Vec<Option<Leg>>,
    /// The numbers of the tables that are repaired.
    repaired: Vec<usize>,
    /// Whether a table's fault pauses it, and does not end the run.
    pauses_tables: bool,
    failed: HashSet<usize>,
}

impl Stage {
    pub fn all_of(tables: &[Table], pauses_tables: bool) -> Vec<Self> {
        let mut legs = Vec::from_iter(tables.iter().map(|table| Leg::all_of(table).into_iter()));
        let stages = legs.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        let repaired = Vec::from_iter((0..tables.len()).filter(|&table| tables[table].repairer.is_some()));
        let stage = |number| Self {
            is_first: number == 0,
            legs: legs.iter_mut().map(Iterator::next).collect(),
            repaired: repaired.clone(),
            pauses_tables,
            failed: HashSet::new(),
        };
        (0..stages).map(stage).collect()
    }

    /// Runs until its input closes.
    pub fn run(
        mut self,
        input: &End<Parcel>,
        forward: Forward<'_>,
        reference_failure: &OnceLock<Error>,
        stop: &Stop,
    ) -> Result<()> {
        if self.is_first {
            self.legs.iter().flatten().try_for_each(|leg| leg.chain.prepare(stop))?;
        }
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
        let table = parcel.table();
        let (delivery, leg) = match (parcel, &mut self.legs[table]) {
            _ if self.failed.contains(&table) => return Ok(()),
            (Parcel::Delivery(delivery), Some(leg)) => (*delivery, leg),
            (parcel, _) => return forward(parcel),
        };
        match pass(leg, delivery, self.is_first, forward, stop).map_err(|error| error.of_table(&leg.table_id)) {
            Err(error) if self.pauses_tables && error.stops_one_table() => {
                self.failed.insert(table);
                forward(Parcel::Note(table, Note::Failed(Trouble::Join, error)))
            }
            outcome => outcome,
        }
    }
}

fn pass(leg: &mut Leg, delivery: Delivery, is_first: bool, forward: Forward<'_>, stop: &Stop) -> Result<()> {
    let route = delivery.route;
    let pieces = match is_first && route.mirror.is_none() {
        true => split(&leg.chain, delivery.event)?.into_iter().map(|event| Delivery::new(route, event)).collect(),
        false => vec![delivery],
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

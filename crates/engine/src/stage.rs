//! The work of the threads between the source and the deliverer.

use std::sync::OnceLock;

use tenon_core::{Error, Event, Feed, Result, Stop};

use crate::chain::Chain;
use crate::deliver::{Delivery, Parcel};
use crate::queue::{End, Received};
use crate::repair::Note;

pub struct Inlet(pub End<Parcel>);

impl Feed for Inlet {
    fn send(&mut self, table: usize, event: Event) -> Result<()> {
        match &event {
            Event::Changes(batch) if batch.is_empty() => Ok(()),
            Event::Counted { count: 0, .. } => Ok(()),
            _ => forward(&self.0, Delivery::new(table, event)),
        }
    }
}

fn forward(queue: &End<Parcel>, delivery: Delivery) -> Result<()> {
    let bytes = delivery.memory_size();
    queue.send(Parcel::Delivery(delivery.into()), bytes)
}

fn forward_note(queue: &End<Parcel>, table: usize, note: Note) -> Result<()> {
    queue.send(Parcel::Note(table, note), 0)
}

pub fn join(
    mut chains: Vec<Chain>,
    stage: usize,
    input: &End<Parcel>,
    output: &End<Parcel>,
    reference_failure: &OnceLock<Error>,
    stop: &Stop,
) -> Result<()> {
    if stage == 0 {
        chains.iter().flat_map(|chain| &chain.steps).try_for_each(|step| step.prepare(stop))?;
    }
    let (repaired, mut notes) =
        (Vec::from_iter((0..chains.len()).filter(|&table| chains[table].is_repaired())), Vec::new());
    loop {
        let received = input.receive(Stop::POLL);
        for &table in &repaired {
            chains[table].take_marks(stage).try_for_each(|note| forward_note(output, table, note))?;
        }
        match received {
            _ if reference_failure.get().is_some() => return Err(Error::stopped()),
            Received::Item(Parcel::Delivery(delivery)) => {
                let (table, chain) = (delivery.table, &mut chains[delivery.table]);
                for piece in if stage == 0 { chain.split(*delivery)? } else { vec![*delivery] } {
                    forward(output, chain.apply(stage, piece, &mut notes, stop)?)?;
                    notes.drain(..).try_for_each(|note| forward_note(output, table, note))?;
                }
            }
            Received::Item(Parcel::Note(table, note)) => forward_note(output, table, note)?,
            Received::Nothing => {}
            Received::Closed => return Ok(()),
        }
    }
}

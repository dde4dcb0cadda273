//! The work of the threads between the source and the deliverer.

use std::sync::OnceLock;

use tenon_core::{Detail, Error, Event, Feed, Progress, Result, Stop};

use crate::chain::Chain;
use crate::deliver::{Delivery, Parcel};
use crate::queue::{End, Received};
use crate::repair::Note;
use crate::{Load, Monitor, Phase};

pub struct Inlet<'a> {
    pub queue: End<Parcel>,
    pub monitor: &'a Monitor,
    /// How many rows each table's first copy is thought to have.
    pub totals: Vec<Option<u64>>,
}

impl Inlet<'_> {
    fn observe(&mut self, table: usize, event: &Event) {
        let mut status = self.monitor.lock();
        status.phase = Phase::Running;
        let target = &mut status.targets[table];
        match event {
            Event::Changes(batch) => {
                target.backlog.read(batch.len(), batch.details.numbers(Detail::Time)(0));
                // Only the rows of a copy or a file have no time.
                if batch.details.get(Detail::Time).is_none() {
                    let load = || Load { rows: 0, total: self.totals[table].take() };
                    target.copy.get_or_insert_with(load).rows += batch.len() as u64;
                }
            }
            Event::Checkpoint(Progress { log: Some(_), copy: None, .. }) | Event::Complete => target.copy = None,
            _ => {}
        }
    }
}

impl Feed for Inlet<'_> {
    fn send(&mut self, table: usize, event: Event) -> Result<()> {
        match &event {
            Event::Changes(batch) if batch.is_empty() => Ok(()),
            Event::Counted { count: 0, .. } => Ok(()),
            _ => {
                self.observe(table, &event);
                forward(&self.queue, Delivery::new(table, event))
            }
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

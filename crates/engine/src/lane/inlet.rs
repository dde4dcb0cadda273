use std::sync::Arc;

use tenon_core::{Detail, Error, Event, Feed, Gate, Result};

use crate::deliver::Mailroom;
use crate::message::{Delivery, Note, Parcel, Route};
use crate::status::{Load, Monitor, Phase, Trouble};

/// Takes the source's events, by its numbers for its tables, and sends them on their way.
pub struct Inlet<'a, F> {
    pub send: F,
    pub routes: &'a [Route],
    pub monitor: &'a Monitor,
    /// Each table's place in the status.
    pub places: Vec<usize>,
    /// How many rows each table's first copy is thought to have.
    pub totals: Vec<Option<u64>>,
    /// Whether a copy is followed by a log, and so ends at a checkpoint.
    pub is_endless: bool,
    /// Set if several tables share the mailroom, with how much of it a snapshot may fill.
    pub gate: Option<(Arc<Mailroom>, usize)>,
}

impl<F> Inlet<'_, F> {
    fn observe(&mut self, table: usize, event: &Event) {
        let mut status = self.monitor.lock();
        if std::mem::replace(&mut status.phase, Phase::Running) == Phase::Retrying {
            status.targets.iter_mut().for_each(|target| target.backlog.regain_touch());
        }
        status.has_source_begun = true;
        status.is_flowing = true;
        let target = &mut status.targets[self.places[table]];
        match event {
            Event::Changes(batch) => {
                target.backlog.read(batch.len(), batch.details.numbers(Detail::Time)(0));
                // Only the rows of a copy or a file have no time.
                if batch.details.get(Detail::Time).is_none() {
                    let load = || Load { rows: 0, total: self.totals[table].take() };
                    target.copy.get_or_insert_with(load).rows += batch.len() as u64;
                }
            }
            Event::Checkpoint(progress) if self.is_endless && !progress.bookmark.is_copying() => target.copy = None,
            Event::Complete => target.copy = None,
            _ => {}
        }
    }
}

impl<F: FnMut(Parcel) -> Result<()> + Send> Feed for Inlet<'_, F> {
    fn send(&mut self, table: usize, event: Event) -> Result<()> {
        match &event {
            Event::Changes(batch) if batch.is_empty() => Ok(()),
            Event::Counted { count: 0, .. } => Ok(()),
            _ => {
                self.observe(table, &event);
                (self.send)(Delivery::new(self.routes[table], event).into())
            }
        }
    }

    fn fail(&mut self, table: usize, error: Error) -> Result<()> {
        if !(self.monitor.lock().pauses_tables && error.stops_one_table()) {
            return Err(error);
        }
        (self.send)(Parcel::Note(self.routes[table].table, Note::Failed(Trouble::Source, error)))
    }

    fn gate(&self) -> Gate {
        let gate = self.gate.clone();
        let routes = self.routes.to_vec();
        Box::new(move |table| {
            if let Some((mailroom, bytes)) = &gate {
                mailroom.wait_until_below(routes[table].table, *bytes);
            }
        })
    }
}

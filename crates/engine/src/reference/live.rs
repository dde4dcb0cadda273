//! Keeps a live reference up with its stream of changes.

use tenon_core::settings::WriteMode;
use tenon_core::{Backoff, Batch, Error, ErrorKind, Event, Feed, Progress, Result, Source, Start, Stop};
use tenon_ops::lookup::{Size, Stale};

use super::demand::{Demand, check_max_rows, check_min_rows};
use crate::rejects::Rejects;

pub fn run(source: &mut dyn Source, demand: &mut Demand, rejects: &mut Rejects, stop: &Stop) -> Result<()> {
    let mut updater = Updater { demand, rejects, progress: None, has_warned: false };
    let mut backoff = Backoff::default();
    loop {
        let before = updater.progress.clone();
        let error = match source.run(&[Start::alone(before.clone(), WriteMode::Upsert)], &mut updater, stop) {
            Err(error) if error.kind() == ErrorKind::Transient => error,
            outcome => return outcome,
        };
        if updater.progress != before {
            backoff = Backoff::default();
        }
        updater.demand.meter.with(|reference| reference.failed_refreshes += 1);
        let wait = backoff.next_wait();
        let name = &updater.demand.name;
        tracing::warn!(reference = name, "reference {name}: {error}; trying again in {wait:.1?}");
        stop.sleep(wait)?;
    }
}

struct Updater<'a> {
    demand: &'a mut Demand,
    rejects: &'a mut Rejects,
    progress: Option<Progress>,
    has_warned: bool,
}

impl Updater<'_> {
    /// With no batch, empties the images.
    fn apply(&mut self, batch: Option<&Batch>) -> Result<()> {
        let mut skipped = 0;
        let mut total = Size::default();
        for slot in &self.demand.slots {
            match batch {
                Some(batch) => skipped += slot.apply(batch)?,
                None => slot.clear(),
            }
            let size = slot.size();
            total = Size { rows: total.rows.max(size.rows), bytes: total.bytes + size.bytes };
            let stale = Stale { all: batch.is_none(), ..slot.take_changed() };
            // No slot is ready until the stream has been caught up with.
            if self.demand.is_loaded {
                slot.mark(stale);
                slot.announce_change();
            }
        }
        if skipped > 0 && !std::mem::replace(&mut self.has_warned, true) {
            let name = &self.demand.name;
            tracing::warn!(
                reference = name,
                "reference {name}: skipping records whose key is null, or not of the event key's type"
            );
        }
        self.demand.record_read(batch.map_or(0, Batch::len));
        self.demand.meter.with(|reference| reference.record_size(total.rows, total.bytes));
        check_max_rows(&self.demand.loading, total.rows)
    }
}

impl Feed for Updater<'_> {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        match event {
            Event::Changes(batch) => self.apply(Some(&batch))?,
            Event::Truncate => self.apply(None)?,
            Event::Checkpoint(progress) => {
                for slot in &self.demand.slots {
                    slot.reach(&progress);
                }
                self.progress = Some(progress);
            }
            Event::Rejected(record) => {
                self.rejects.set_aside(record).and_then(|()| self.rejects.flush())?;
                self.demand.meter.with(|reference| reference.bad_records += 1);
            }
            Event::Complete if !self.demand.is_loaded => {
                let rows = self.demand.meter.with(|reference| reference.rows);
                check_min_rows(&self.demand.loading, rows)?;
                self.demand.record_load(rows);
                for slot in &self.demand.slots {
                    slot.announce_change();
                }
            }
            Event::Complete | Event::Counted { .. } => {}
            Event::Reshape(_) | Event::Replace => return Err(Error::failed("a live reference cannot be reshaped")),
        }
        Ok(())
    }
}

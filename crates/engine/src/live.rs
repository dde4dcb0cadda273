//! Keeps a live reference up with its stream of changes.

use std::sync::{Arc, PoisonError, RwLock};

use tenon_core::settings::WriteMode;
use tenon_core::{Backoff, Batch, Error, ErrorKind, Event, Feed, Progress, Result, Source, Start, Stop};
use tenon_join::LiveImage;

use crate::references::{Demand, check_max_rows, check_min_rows};
use crate::rejects::Rejects;
use crate::slot::{Content, Stale};

pub fn run(source: &mut dyn Source, demand: &mut Demand, rejects: &mut Rejects, stop: &Stop) -> Result<()> {
    let images = demand.users.iter().map(|_| Arc::default()).collect();
    let mut updater = Updater { demand, rejects, images, progress: None, has_warned: false };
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
        tracing::warn!("reference {}: {error}; trying again in {wait:.1?}", updater.demand.name);
        stop.sleep(wait)?;
    }
}

struct Updater<'a> {
    demand: &'a mut Demand,
    rejects: &'a mut Rejects,
    /// One for each user. None is in its slot until the stream has been caught up with.
    images: Vec<Arc<RwLock<LiveImage>>>,
    progress: Option<Progress>,
    has_warned: bool,
}

impl Updater<'_> {
    /// With no batch, empties the images.
    fn apply(&mut self, batch: Option<&Batch>) -> Result<()> {
        let (mut rows, mut bytes, mut skipped) = (0, 0, 0);
        for ((join, slot), image) in self.demand.users.iter().zip(&self.images) {
            let mut image = image.write().unwrap_or_else(PoisonError::into_inner);
            match batch {
                Some(batch) => skipped += image.apply(join, batch)?,
                None => *image = LiveImage::default(),
            }
            (rows, bytes) = (rows.max(image.rows()), bytes + image.memory_size());
            slot.set_widest_row(image.widest_row);
            let stale = Stale { all: batch.is_none(), digests: std::mem::take(&mut image.changed) };
            if self.demand.is_loaded {
                slot.mark(stale);
                slot.announce_change();
            }
        }
        if skipped > 0 && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "reference {}: skipping records whose key is null, or not of the event key's type",
                self.demand.name
            );
        }
        self.demand.record_read(batch.map_or(0, Batch::len));
        self.demand.meter.with(|reference| reference.record_size(rows, bytes));
        check_max_rows(&self.demand.loading, rows)
    }
}

impl Feed for Updater<'_> {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        match event {
            Event::Changes(batch) => self.apply(Some(&batch))?,
            Event::Truncate => self.apply(None)?,
            Event::Checkpoint(progress) => self.progress = Some(progress),
            Event::Rejected(record) => {
                self.rejects.set_aside(record).and_then(|()| self.rejects.flush())?;
                self.demand.meter.with(|reference| reference.bad_records += 1);
            }
            Event::Complete if !self.demand.is_loaded => {
                let rows = self.demand.meter.with(|reference| reference.rows);
                check_min_rows(&self.demand.loading, rows)?;
                self.demand.record_load(rows);
                self.demand
                    .users
                    .iter()
                    .zip(&self.images)
                    .for_each(|((_, slot), image)| slot.store(Content::Live(image.clone())));
            }
            Event::Complete | Event::Counted { .. } => {}
            Event::Reshape(_) | Event::Replace => return Err(Error::failed("a live reference cannot be reshaped")),
        }
        Ok(())
    }
}

//! Keeps a live reference up with its stream of changes.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use tenon_core::json::Pointer;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{
    Backoff, BadRecord, Batch, Data, Detail, Error, ErrorKind, Event, Feed, Name, Progress, Result, Source, Start,
    Stop, Wanted,
};
use tenon_ops::ReferenceUse;
use tenon_ops::lookup::{MESSAGE_KEY, Reading, Size, Slot, Under};

use super::demand::{Demand, check_max_rows, check_min_rows};
use crate::rejects::{Rejects, without_old_value};

/// Tells the source what the steps need of its table, so that nothing else in a record can stand in their way.
pub fn narrow(table: &mut SourceTable, uses: &[&ReferenceUse], wanted: &Wanted) {
    table.lookup_columns = uses.iter().flat_map(|used| &used.key).map(|name| name.value.clone()).collect();
    table.details.extend(table.lookup_columns.iter().any(|name| name == MESSAGE_KEY).then_some(Detail::KeyText));
    table.is_matched_by_time = uses.iter().all(|used| used.window.is_some());
    table.is_read_by_time = table.is_matched_by_time;
    // What was derived from a value cannot give it back.
    table.recalls_values = uses.iter().all(|used| used.deriver.is_none());
    if let Wanted::Named(names) = wanted {
        let members = names.iter().flat_map(|name| [name.clone(), Pointer::new(name).first().to_owned()]);
        table.column_filter = Some(members.map(|value| Name { value, ..Default::default() }).collect());
    }
}

pub fn run(source: &mut dyn Source, demand: &mut Demand, rejects: &Rejects, stop: &Stop) -> Result<()> {
    let mut updater = Updater { demand, rejects, progress: None, has_warned: false };
    let mut backoff = Backoff::default();
    let mut reading = updater.begin_reading(stop);
    loop {
        let before = updater.progress.clone();
        let start = Start { from_time: reading.from_time, ..Start::alone(before.clone(), WriteMode::Upsert) };
        let error = match source.run(&[start], &mut updater, &reading.stop) {
            Err(_) if reading.stop.is_raised() && !stop.is_raised() => {
                reading = updater.begin_reading(stop);
                continue;
            }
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
    rejects: &'a Rejects,
    progress: Option<Progress>,
    has_warned: bool,
}

impl Updater<'_> {
    /// A window may ask for another pass through the topic. It has its loader to itself.
    fn begin_reading(&mut self, stop: &Stop) -> Reading {
        self.progress = None;
        let of_window = self.demand.slots.iter().find_map(|slot| slot.begin_reading(stop));
        of_window.unwrap_or_else(|| Reading { stop: stop.clone(), from_time: None })
    }

    /// At the topic's end, or once a window has as much as it wants for now.
    fn finish_loading(&mut self) -> Result<()> {
        if !self.demand.is_loaded {
            let rows = self.demand.slots.iter().map(|slot| slot.counted_rows()[0]).max().unwrap_or(0);
            self.demand.record_load(rows);
            for slot in &self.demand.slots {
                slot.announce_change();
            }
        }
        Ok(())
    }

    /// An update that leaves values out goes alone, after the changes before it, and takes them from the image.
    fn apply_in_turn(&mut self, batch: &Batch) -> Result<()> {
        let Some(gaps) = batch.details.get(Detail::Unchanged) else { return self.apply(Some(batch)) };
        let mut start = 0;
        for row in (0..batch.len()).filter(|&row| gaps.is_valid(row)) {
            if start < row {
                self.apply(Some(&batch.slice(start, row - start)?))?;
            }
            match with_old_values(batch.slice(row, 1)?, &self.demand.slots)? {
                Some(whole) => self.apply(Some(&whole))?,
                None => self.reject(without_old_value(batch, row)?)?,
            }
            start = row + 1;
        }
        if start < batch.len() { self.apply(Some(&batch.slice(start, batch.len() - start)?)) } else { Ok(()) }
    }

    fn reject(&mut self, record: BadRecord) -> Result<()> {
        self.rejects.set_aside(record).and_then(|()| self.rejects.flush())?;
        self.demand.meter.with(|reference| reference.bad_records += 1);
        Ok(())
    }

    /// With no batch, empties the images.
    fn apply(&mut self, batch: Option<&Batch>) -> Result<()> {
        let mut skipped = 0;
        let mut total = Size::default();
        let mut counted = 0;
        for slot in &self.demand.slots {
            match batch {
                Some(batch) => skipped += slot.apply(batch)?,
                None if slot.window().is_none() => slot.clear(),
                None => {}
            }
            let size = slot.size();
            total = Size { rows: total.rows.max(size.rows), bytes: total.bytes + size.bytes };
            counted = counted.max(slot.counted_rows()[1]);
            let mut stale = slot.take_changed()?;
            stale.all |= batch.is_none();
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
        check_max_rows(&self.demand.loading, counted)
    }
}

/// `None` if no image has the row of this one update.
fn with_old_values(mut update: Batch, slots: &[Arc<Slot>]) -> Result<Option<Batch>> {
    let rows = update.rows()?;
    let mut columns = rows.columns().to_vec();
    let mut is_known = false;
    for slot in slots {
        let (is_held, old) = slot.recall(&update, Under::AnyKey)?;
        is_known |= is_held.value(0);
        for (name, value) in old.into_iter().filter(|_| is_held.value(0)) {
            if update.details.unchanged(0).any(|unchanged| unchanged == name.as_bytes()) {
                columns[rows.schema_ref().index_of(&name)?] = value;
            }
        }
    }
    update.data = Data::Rows(RecordBatch::try_new(rows.schema(), columns)?);
    Ok(is_known.then_some(update))
}

impl Feed for Updater<'_> {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        match event {
            Event::Changes(batch) => self.apply_in_turn(&batch)?,
            Event::Truncate => self.apply(None)?,
            Event::Checkpoint(progress) => {
                for slot in &self.demand.slots {
                    slot.reach(&progress);
                }
                self.progress = Some(progress);
                for slot in self.demand.slots.clone() {
                    slot.pace(&mut || self.finish_loading())?;
                }
            }
            Event::Rejected(record) => self.reject(record)?,
            Event::Complete => {
                let rows = self.demand.slots.iter().map(|slot| slot.counted_rows()[0]).max().unwrap_or(0);
                if !self.demand.is_loaded {
                    check_min_rows(&self.demand.loading, rows)?;
                }
                for window in self.demand.slots.iter().filter_map(|slot| slot.window()) {
                    window.catch_up();
                }
                self.finish_loading()?;
            }
            Event::Counted { .. } => {}
            Event::Reshape(_) | Event::Replace => {
                return Err(Error::new(ErrorKind::Replan, "its columns have changed"));
            }
        }
        Ok(())
    }
}

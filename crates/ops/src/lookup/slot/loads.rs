//! A slot whose reference is read whole.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use tenon_core::{Batch, Keys, Result, now_millis};

use super::{Answer, Loaded, Slot};
use crate::lookup::found::hits_of;
use crate::lookup::numbers::Spelling;
use crate::lookup::sorted::{Run, SortedImage};
use crate::lookup::stale::Stale;
use crate::lookup::{Changing, Image, OnChange};

/// One load of a reference, indexed and not yet in use.
pub struct Load {
    loaded: Loaded,
    changed: Stale,
    /// What a sorted image is to hold.
    sorted: Option<(Option<Run>, Vec<Spelling>)>,
}

impl Load {
    pub fn memory_size(&self) -> usize {
        let run = self.sorted.as_ref().and_then(|(run, _)| run.as_ref());
        self.loaded.image.as_ref().map_or(0, Image::memory_size) + run.map_or(0, Run::memory_size)
    }
}

impl Slot {
    pub fn build(&self, whole: &RecordBatch, began: Instant) -> Result<Load> {
        let derived = self.deriver.as_ref().map(|deriver| deriver.rows(whole)).transpose()?;
        let rows = derived.as_ref().unwrap_or(whole);
        let sorted = self.settings().is_sorted().then(|| Run::of_load(&self.join, rows)).transpose()?;
        let image = sorted.is_none().then(|| Image::build(&self.join, rows)).transpose()?;
        let changed = match self.loaded().as_ref().and_then(|before| before.image.as_ref()).zip(image.as_ref()) {
            Some((before, image)) if self.settings().on_change == OnChange::Repair => {
                image.changed_since(&self.join, before)?
            }
            _ => Stale::default(),
        };
        Ok(Load { loaded: Loaded { image, rows: whole.num_rows(), began, took: began.elapsed() }, changed, sorted })
    }

    /// Keeps the rows that were found after the load began.
    pub fn store(&self, Load { loaded, mut changed, sorted }: Load) -> Result<()> {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((run, spellings)) = sorted {
            let mut image = self.sorted.write().unwrap_or_else(PoisonError::into_inner);
            image.respell(spellings);
            image.replace(&self.join, None, run, self.is_ready())?;
            answers.retain(|(asked, ..)| *asked >= loaded.began);
            answers.iter().try_for_each(|answer| self.take_answer(&mut image, answer))?;
            changed = image.take_changed(&self.join)?;
            self.widest_row.store(image.widest_row(), Ordering::Relaxed);
        }
        let mut found = self.live.write().unwrap_or_else(PoisonError::into_inner);
        found.expire(&self.join, now_millis() - loaded.began.elapsed().as_millis() as i64 - 1)?;
        changed.add(std::mem::take(&mut found.changed));
        if let Some(image) = &loaded.image {
            self.widest_row.store(image.widest_row(), Ordering::Relaxed);
        }
        self.loaded.store(Some(Arc::new(loaded)));
        drop(found);
        self.announce_change();
        self.mark(changed);
        Ok(())
    }

    /// Which of these keys, which are those of `rows`, have no row yet. A null key lacks none.
    pub(in crate::lookup) fn lacks(&self, keys: &[ArrayRef], rows: &Batch) -> Result<BooleanBuffer> {
        let present = keys.iter().filter_map(|key| key.nulls());
        let present = present.fold(BooleanBuffer::new_set(rows.len()), |all, present| &all & present.inner());
        self.with_image(false, |image| Ok(&present & &!&hits_of(&self.join.find(rows, keys, &present, image)?.0)))
    }

    /// Takes rows that a database has given since the last load, each with the time at which it was asked.
    pub(in crate::lookup) fn add_found(&self, rows: &Batch) -> Result<()> {
        self.write().apply(&self.join, rows)?;
        self.mark(self.take_changed()?);
        self.announce_change();
        Ok(())
    }

    /// The same for a sorted image: all the rows of some keys, or with `None` of all.
    pub(in crate::lookup) fn replace_found(
        &self,
        asked: Instant,
        keys: Option<Keys>,
        rows: Option<RecordBatch>,
    ) -> Result<()> {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut image = self.sorted.write().unwrap_or_else(PoisonError::into_inner);
        answers.retain(|_| keys.is_some());
        self.take_answer(&mut image, answers.push_mut((asked, keys, rows)))?;
        self.mark(image.take_changed(&self.join)?);
        self.announce_change();
        Ok(())
    }

    fn take_answer(&self, image: &mut SortedImage, (_, keys, rows): &Answer) -> Result<()> {
        let run = rows.as_ref().map(|rows| Run::of_load(&self.join, rows)).transpose()?;
        image.replace(&self.join, keys.as_ref(), run.and_then(|(run, _)| run), true)
    }
}

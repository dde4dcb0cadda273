//! Brings the rows of an upsert target up to date with their references, just before a commit.
//!
//! Word of a changed key travels down the queue behind the last rows that were joined to its old values, so those
//! have been written by the time that it is acted on. Nothing about a repair is stored. A run starts by comparing all
//! rows instead, which also covers whatever changed while none was running.

mod dropped;
mod filters;
mod readback;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use tenon_core::settings::OnChange;
use tenon_core::{Batch, Context, Data, Op, Progress, Reread, Result, Search, Sink, Stop, ignore_stop};
use tenon_join::differing_rows;

pub use self::filters::Filters;
use self::readback::Readback;
use crate::chain::Chain;
use crate::slot::Stale;
use crate::step::Step;

/// From a thread that joins to a table's `Repairer`.
pub enum Note {
    /// With the step's number.
    Stale(usize, Stale),
    /// The keys of rows that were dropped.
    Dropped(RecordBatch),
    /// The steps after a change of columns.
    Replanned(Box<Chain>),
}

pub struct Repairer {
    chain: Chain,
    /// For each step.
    stale: Vec<Stale>,
    /// Whether a new target is still without its first row, and so has nothing to repair.
    pub is_blank: bool,
    readback: Option<Readback>,
    uncommitted_rows: u64,
}

impl Repairer {
    pub fn new(chain: Chain, table: Option<Box<dyn Reread>>) -> Self {
        let readback = table.filter(|_| !chain.filters.is_empty()).map(Readback::new);
        Self { chain, stale: Vec::new(), is_blank: true, readback, uncommitted_rows: 0 }
    }

    /// `held` is `None` for a target that has nothing yet.
    pub fn begin(&mut self, chain: &Chain, held: Option<&Progress>) {
        (self.chain, self.is_blank, self.uncommitted_rows) = (chain.clone(), held.is_none(), 0);
        self.stale = vec![if self.is_blank { Stale::default() } else { Stale::ALL }; chain.steps.len()];
        self.readback.iter_mut().for_each(|readback| readback.begin(held));
    }

    pub fn take(&mut self, note: Note) -> Result<()> {
        match note {
            Note::Stale(..) if self.is_blank => {}
            Note::Stale(step, stale) => {
                self.stale[step].add(stale);
                self.readback.iter_mut().for_each(|readback| readback.is_due = true);
            }
            Note::Dropped(keys) => self.readback.iter_mut().try_for_each(|readback| readback.remember(&keys))?,
            Note::Replanned(chain) => self.chain = *chain,
        }
        Ok(())
    }

    /// A copy that is under way will bring the rows that the target lacks.
    fn reads_back(&self, at: &Progress) -> bool {
        at.copy.is_none() && self.readback.as_ref().is_some_and(|readback| readback.is_due)
    }

    pub fn is_due(&self, at: &Progress) -> bool {
        (self.reads_back(at) || self.stale.iter().any(|stale| !stale.is_empty()))
            && self.chain.steps.iter().all(|step| step.slot.version() > 0)
    }

    /// A stop cuts it short, and leaves the rest to the next run.
    pub fn run(&mut self, sink: &mut dyn Sink, at: &Progress, stop: &Stop) -> Result<()> {
        if self.is_due(at) { ignore_stop(stop.check().and_then(|()| self.repair(sink, at, stop))) } else { Ok(()) }
    }

    /// Returns how many rows the commit has repaired.
    pub fn committed(&mut self, progress: &Progress) -> u64 {
        self.readback.iter_mut().for_each(|readback| readback.committed(progress));
        std::mem::take(&mut self.uncommitted_rows)
    }

    fn repair(&mut self, sink: &mut dyn Sink, at: &Progress, stop: &Stop) -> Result<()> {
        let mut stale = Vec::from_iter(self.stale.iter_mut().map(std::mem::take));
        for Stale { digests, .. } in &mut stale {
            digests.sort_unstable();
            digests.dedup();
        }
        let Chain { steps, filters, .. } = &self.chain;
        let searches = steps.iter().zip(&stale).enumerate().filter(|(_, (_, stale))| !stale.is_empty());
        let searches = Vec::from_iter(searches.map(|(step, (Step { join, .. }, Stale { digests, .. }))| Search {
            step,
            columns: join.key_places(),
            digest: Box::new(|keys| join.digests(keys)),
            digests,
        }));
        let searches = stale.iter().all(|stale| !stale.all).then_some(&searches[..]);
        sink.repairable()?.revisit(searches, &mut |stored| {
            stop.check()?;
            let (changes, dropped) = mend(steps, &stored)?;
            if let Some(readback) = &mut self.readback {
                readback.remember(&filters.keys_of(&stored, dropped)?)?;
            }
            self.uncommitted_rows += changes.len() as u64;
            Ok(changes)
        })?;
        if let (true, Some(readback)) = (self.reads_back(at), &mut self.readback) {
            self.uncommitted_rows += readback.run(&self.chain, sink, at, stop)?;
        }
        Ok(())
    }
}

/// The changes that joining these rows again makes, and which of the rows it drops.
fn mend(steps: &[Step], stored: &RecordBatch) -> Result<(Batch, BooleanBuffer)> {
    let (mut rows, mut dropped, mut added) = (stored.clone(), BooleanBuffer::new_unset(stored.num_rows()), Vec::new());
    for step in steps {
        let chosen = match step.on_change() {
            OnChange::Ignore => continue,
            OnChange::Repair => BooleanBuffer::new_set(rows.num_rows()),
            OnChange::Inherit => differing_rows(stored, &rows, &step.join.key_places())?,
        };
        let matches = step.slot.probe_settled(&step.join, &Batch::inserts(rows.clone())).within(step)?;
        dropped = &dropped | &step.join.rejoin(&mut rows, &matches, &chosen).within(step)?;
        added.extend(step.join.added_places());
    }
    let changed = &differing_rows(stored, &rows, &added)? | &dropped;
    let ops = dropped.iter().map(|is_dropped| if is_dropped { Op::Delete } else { Op::Update }).collect();
    Ok((Batch::new(Data::Rows(rows), ops).filter(&changed.into())?, dropped))
}

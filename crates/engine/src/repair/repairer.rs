use tenon_core::settings::WriteMode;
use tenon_core::{Change, Progress, Reread, Reshape, Result, Search, Stop, Writer, declared, ignore_stop};
use tenon_ops::lookup::Stale;
use tenon_ops::{Pass, View};
use tenon_plan::Chain;

use super::Filters;
use super::mend::mend;
use super::readback::Readback;
use crate::edit::with_foreign;
use crate::message::Note;

pub struct Repairer {
    chain: Chain,
    /// For each operator.
    stale: Vec<Stale>,
    /// Whether a new target is still without its first row, and so has nothing to repair.
    pub is_blank: bool,
    readback: Option<Readback>,
    uncommitted_rows: u64,
}

impl Repairer {
    pub fn new(name: &str, chain: Chain, table: Option<Box<dyn Reread>>) -> Self {
        let filters = Filters::of(&chain);
        let readback = table.filter(|_| !filters.is_empty()).map(|table| Readback::new(name, table, filters));
        Self { chain, stale: Vec::new(), is_blank: true, readback, uncommitted_rows: 0 }
    }

    /// `held` is `None` for a target that has nothing yet.
    pub fn begin(&mut self, chain: &Chain, held: Option<&Progress>) {
        self.chain = chain.clone();
        self.is_blank = held.is_none();
        self.uncommitted_rows = 0;
        self.stale = vec![if self.is_blank { Stale::default() } else { Stale::ALL }; chain.operators.len()];
        if let Some(readback) = &mut self.readback {
            readback.begin(held);
        }
    }

    pub fn take(&mut self, note: Note) -> Result<()> {
        match (note, &mut self.readback) {
            (Note::Stale(..), _) if self.is_blank => {}
            (Note::Stale(operator, stale), readback) => {
                self.stale[operator].add(stale);
                if let Some(readback) = readback {
                    readback.is_due = true;
                }
            }
            (Note::Dropped(keys), Some(readback)) => readback.remember(&keys)?,
            (Note::Dropped(_), None) => {}
            (Note::Reshaped(chain), _) => self.chain = *chain,
        }
        Ok(())
    }

    /// A copy that is under way will bring the rows that the target lacks.
    fn reads_back(&self, at: &Progress) -> bool {
        !at.bookmark.is_copying() && self.readback.as_ref().is_some_and(|readback| readback.is_due)
    }

    pub fn is_due(&self, at: &Progress) -> bool {
        (self.reads_back(at) || self.stale.iter().any(|stale| !stale.is_empty()))
            && self.chain.slots().all(|(_, slot)| slot.is_ready())
    }

    /// A stop cuts it short, and leaves the rest to the next run.
    pub fn run(&mut self, writer: &mut dyn Writer, at: &Progress, stop: &Stop) -> Result<()> {
        if self.is_due(at) { ignore_stop(stop.check().and_then(|()| self.repair(writer, at, stop))) } else { Ok(()) }
    }

    /// Returns how many rows the commit has repaired.
    pub fn committed(&mut self, progress: &Progress) -> u64 {
        if let Some(readback) = &mut self.readback {
            readback.committed(progress);
        }
        std::mem::take(&mut self.uncommitted_rows)
    }

    fn repair(&mut self, writer: &mut dyn Writer, at: &Progress, stop: &Stop) -> Result<()> {
        let mut stale = Vec::from_iter(self.stale.iter_mut().map(std::mem::take));
        for Stale { digests, .. } in &mut stale {
            digests.sort_unstable();
            digests.dedup();
        }
        let pass = Pass::new(View::Settled, WriteMode::Upsert, stop);
        let searches = searches(&self.chain, &stale)?;
        let own = declared(self.chain.output().columns().cloned())?;
        // They are another engine's, or the source had them once and has not shown them in this run.
        let carried = declared(writer.as_revisit())?.other_columns(&own)?;
        if !carried.is_empty() {
            writer.write(Change::Reshape(&with_foreign(&own, &carried)))?;
        }
        let revisited = declared(writer.as_revisit())?.revisit(searches.as_deref(), &mut |stored| {
            stop.check()?;
            let (changes, dropped) = mend(&self.chain, &stored, &[], pass)?;
            if let Some(readback) = &mut self.readback {
                readback.remember_rows(&stored, dropped)?;
            }
            self.uncommitted_rows += changes.len() as u64;
            Ok(changes)
        });
        if !carried.is_empty() {
            writer.write(Change::Reshape(&Reshape::to(own)))?;
        }
        revisited?;
        if let (true, Some(readback)) = (self.reads_back(at), &mut self.readback) {
            self.uncommitted_rows += readback.run(&self.chain, writer, at, pass)?;
        }
        Ok(())
    }
}

/// `None` if any row may be out of date.
fn searches<'a>(chain: &'a Chain, stale: &'a [Stale]) -> Result<Option<Vec<Search<'a>>>> {
    let output = chain.output();
    let Some(schema) = output.columns().filter(|_| stale.iter().all(|stale| !stale.all)) else { return Ok(None) };
    let searches = chain.slots().filter(|(at, _)| !stale[*at].is_empty()).map(|(at, slot)| {
        Ok(Search {
            step: at,
            columns: chain.lineage.of(at).reads.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?,
            digest: Box::new(|keys| slot.digests(keys)),
            digests: &stale[at].digests,
        })
    });
    searches.collect::<Result<_>>().map(Some)
}

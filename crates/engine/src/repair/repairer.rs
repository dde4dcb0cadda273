use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use tenon_core::settings::WriteMode;
use tenon_core::{
    BadRecord, Change, ErrorKind, Progress, Reread, Reshape, Result, Search, Stop, Writer, declared, ignore_stop,
};
use tenon_ops::lookup::Stale;
use tenon_ops::{Pass, Stored, View};
use tenon_plan::{Chain, Operators, Selection};

use super::Filters;
use super::mend::{Mended, mend};
use super::readback::Readback;
use super::requery::{Requery, Round};
use super::rerun::Rerun;
use crate::edit::with_foreign;
use crate::message::Note;

pub struct Repairer {
    chain: Chain,
    /// For each operator.
    stale: Vec<Stale>,
    /// Whether a new target is still without its first row, and so has nothing to repair.
    pub is_blank: bool,
    readback: Option<Readback>,
    requery: Option<Requery>,
    uncommitted_rows: u64,
    /// Whether the target's position says that a repair was put off.
    is_remembered: bool,
    is_stopped: bool,
}

impl Repairer {
    /// `key` is the target's.
    pub fn new(name: &str, chain: Chain, key: &[String], table: Option<Box<dyn Reread>>) -> Self {
        let filters = Filters::of(&chain);
        let (readback, requery) =
            match (table, chain.selection.as_ref().filter(|own| own.traces.is_some()), chain.input.columns()) {
                (Some(table), Some(selection), Some(columns)) => {
                    let key = key.iter().filter_map(|name| selection.outputs.iter().position(|(own, _)| own == name));
                    (None, Some(Requery { table, columns: columns.clone(), key: key.collect() }))
                }
                (table, ..) => {
                    (table.filter(|_| !filters.is_empty()).map(|table| Readback::new(name, table, filters)), None)
                }
            };
        Self {
            chain,
            stale: Vec::new(),
            is_blank: true,
            readback,
            requery,
            uncommitted_rows: 0,
            is_remembered: false,
            is_stopped: false,
        }
    }

    fn sees_all_changes(&self) -> bool {
        self.chain.selection.as_ref().is_some_and(|selection| selection.sees_all_changes)
    }

    pub fn doubt_all(&mut self) {
        self.stale.fill(Stale::ALL);
    }

    /// Whether a stop has left keys that the log will bring again, as long as the mirrors stay where they are.
    pub fn leaves_keys_to_the_log(&self) -> bool {
        self.is_stopped && self.sees_all_changes() && !self.is_remembered && self.stale.iter().all(|stale| !stale.all)
    }

    /// Whether work is left that the next run would not do unasked.
    pub fn has_to_be_remembered(&self) -> bool {
        self.sees_all_changes() && !self.leaves_keys_to_the_log() && self.stale.iter().any(|stale| !stale.is_empty())
    }

    /// `held` is `None` for a target that has nothing yet.
    pub fn begin(&mut self, chain: &Chain, held: Option<&Progress>) {
        self.chain = chain.clone();
        self.is_blank = held.is_none();
        self.uncommitted_rows = 0;
        (self.is_remembered, self.is_stopped) = (false, false);
        self.stale = vec![Stale::default(); chain.operators.len()];
        if held.is_some_and(|held| held.unrepaired || !self.sees_all_changes()) {
            self.doubt_all();
        }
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
            (Note::Dropped(_), None) | (Note::Failed(..), _) => {}
            (Note::Reshaped(chain), _) => self.chain = *chain,
            (Note::Columns(columns), _) => {
                if let Some(requery) = &mut self.requery {
                    requery.columns = columns;
                }
            }
        }
        Ok(())
    }

    /// A copy that is under way will bring the rows that the target lacks.
    fn reads_back(&self, at: &Progress) -> bool {
        !at.bookmark.is_copying() && self.readback.as_ref().is_some_and(|readback| readback.is_due)
    }

    pub fn is_due(&self, at: &Progress) -> bool {
        (self.reads_back(at) || self.stale.iter().any(|stale| !stale.is_empty()))
            && !(self.requery.is_some() && at.bookmark.is_copying())
            && self.chain.slots().all(|(_, slot)| slot.is_ready())
    }

    /// Returns the rows that it has failed on. A stop cuts it short, and leaves the rest to the next run.
    pub fn run(&mut self, writer: &mut dyn Writer, at: &Progress, stop: &Stop) -> Result<Vec<BadRecord>> {
        let mut rejected = Vec::new();
        if !self.is_due(at) {
            return Ok(rejected);
        }
        for stale in &mut self.stale {
            stale.put_in_order();
        }
        let pass = Pass::new(View::Settled, WriteMode::Upsert, stop);
        let repaired = stop.check().and_then(|()| match self.requery.as_ref().zip(self.chain.selection.as_deref()) {
            Some((requery, selection)) => {
                let (chain, stale, written) = (&self.chain, &self.stale, &mut self.uncommitted_rows);
                requery.run(&mut Round { chain, selection, stale, writer, pass, written, rejected: &mut rejected }, at)
            }
            None => self.repair(writer, at, pass, &mut rejected).map(|()| true),
        });
        if matches!(repaired, Ok(true)) {
            self.stale.fill(Stale::default());
        }
        self.is_stopped = repaired.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped);
        ignore_stop(repaired.map(drop)).map(|()| rejected)
    }

    /// Returns how many rows the commit has repaired.
    pub fn committed(&mut self, progress: &Progress) -> u64 {
        if let Some(readback) = &mut self.readback {
            readback.committed(progress);
        }
        self.is_remembered = self.has_to_be_remembered();
        std::mem::take(&mut self.uncommitted_rows)
    }

    fn repair(
        &mut self,
        writer: &mut dyn Writer,
        at: &Progress,
        pass: Pass<'_>,
        rejected: &mut Vec<BadRecord>,
    ) -> Result<()> {
        let searches = searches(&self.chain, &self.stale)?;
        let own = declared(self.chain.output().columns().cloned())?;
        // They are another engine's, or the source had them once and has not shown them in this run.
        let carried = declared(writer.as_revisit())?.other_columns(&own)?;
        if !carried.is_empty() {
            writer.write(Change::Reshape(&with_foreign(&own, &carried)))?;
        }
        let revisited = declared(writer.as_revisit())?.revisit(searches.as_deref(), &mut |stored| {
            pass.stop.check()?;
            let Mended { changes, dropped, rejected: mut bad } = mend(&self.chain, &stored, &[], pass)?;
            rejected.append(&mut bad);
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
        drop(searches);
        if let (true, Some(readback)) = (self.reads_back(at), &mut self.readback) {
            self.uncommitted_rows += readback.run(&self.chain, writer, at, pass)?;
        }
        Ok(())
    }
}

/// `None` if any row may be out of date.
fn searches<'a>(chain: &'a Chain, stale: &'a [Stale]) -> Result<Option<Vec<Search<'a>>>> {
    let output = chain.output();
    // A join that reads nothing of a row gives all rows the same.
    let concerns_all =
        |(at, stale): (usize, &Stale)| stale.all || (!stale.is_empty() && chain.lineage.of(at).reads.is_empty());
    let Some(schema) = output.columns().filter(|_| !stale.iter().enumerate().any(concerns_all)) else {
        return Ok(None);
    };
    let searches = chain.slots().filter(|(at, _)| !stale[*at].is_empty()).map(|(at, slot)| {
        let needed = chain.selection.as_ref().map(|selection| selection.needed_by(&chain.lineage, &[at].into()));
        let columns = needed
            .as_ref()
            .map_or_else(|| chain.lineage.of(at).reads.clone(), |needed| Vec::from_iter(needed.visible.clone()));
        let inputs = move |shown: &RecordBatch| match chain.selection.as_ref().zip(needed.as_ref()) {
            Some((selection, needed)) => computed_key(chain, selection, at, &needed.computing, shown),
            None => Ok(shown.clone()),
        };
        let digest = {
            let inputs = inputs.clone();
            move |shown: &RecordBatch| slot.digests(&inputs(shown)?)
        };
        let locate =
            slot.anchor().map(|anchor| Box::new(move |shown: &RecordBatch| anchor.positions(&inputs(shown)?)) as _);
        Ok(Search {
            step: at,
            columns: columns.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?,
            digest: Box::new(digest),
            digests: &stale[at].digests,
            stretches: locate.zip(Some(&stale[at].stretches[..])),
        })
    });
    searches.collect::<Result<_>>().map(Some)
}

/// The key of a query's join, from the target's columns that it is made of.
fn computed_key(
    chain: &Chain,
    selection: &Selection,
    join: usize,
    computing: &Operators,
    shown: &RecordBatch,
) -> Result<RecordBatch> {
    let stored = Stored { rows: shown.clone(), is_held: BooleanBuffer::new_set(shown.num_rows()) };
    let stop = Stop::default();
    let pass = Pass::new(View::Settled, WriteMode::Upsert, &stop);
    let (batch, _) = Rerun::new(chain, selection, &stored)?.in_place(computing, join, pass)?;
    let rows = batch.rows()?;
    let key = chain.lineage.of(join).reads.iter().map(|name| rows.schema_ref().index_of(name));
    Ok(rows.project(&key.collect::<Result<Vec<_>, _>>()?)?)
}

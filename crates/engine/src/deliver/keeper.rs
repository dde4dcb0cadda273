//! Looks after the rows that a target already holds, when the spec is edited and when a copy replaces them.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Change, Edits, Origins, Progress, Reshape, Result, Stop, TargetPlan, Writer, declared};
use tenon_ops::{Outcome, Pass, View};
use tenon_plan::Chain;

use crate::edit::{Pending, Reach, with_foreign};
use crate::landed::Landed;
use crate::repair::{Rerun, mend, rejoin};

pub struct Keeper {
    /// For the columns that the source has here. A mirror has none.
    pub chain: Option<Chain>,
    reach: Reach,
    pending: Pending,
    is_reshaped: bool,
    /// Set during a copy that nobody asked for.
    landed: Option<Landed>,
}

impl Keeper {
    pub fn new(chain: Option<Chain>, reach: Reach, pending: Pending) -> Self {
        Self { chain, reach, pending, is_reshaped: false, landed: None }
    }

    /// The first that a target gets has the edits in it.
    pub fn reshape(&mut self, mut change: Reshape) -> Reshape {
        if !std::mem::replace(&mut self.is_reshaped, true) {
            change.renamed.extend_from_slice(&self.pending.edits.renamed);
            change.dropped.extend_from_slice(&self.pending.edits.dropped);
        }
        change
    }

    pub fn has_columns_to_fill(&self) -> bool {
        !self.pending.edits.filled.is_empty()
    }

    /// Makes the edits, before any newer row is written. Returns whether there were any.
    pub fn edit(&mut self, writer: &mut dyn Writer, plan: &TargetPlan, stop: &Stop) -> Result<bool> {
        if self.pending.edits.is_empty() || self.reach == Reach::Resend {
            return Ok(false);
        }
        if let (false, Some(schema)) = (self.is_reshaped, plan.shape.columns()) {
            writer.write(Change::Reshape(&self.reshape(Reshape::to(schema.clone()))))?;
        }
        let mut edits = std::mem::take(&mut self.pending.edits);
        let name = &plan.name;
        for column in &edits.dropped {
            tracing::info!(target = name, "{name}: dropping `{column}`");
        }
        for (from, to) in &edits.renamed {
            tracing::info!(target = name, "{name}: renaming `{from}` to `{to}`");
        }
        // The source's own come with a copy.
        edits.filled.retain(|name| self.pending.after.contains_key(name));
        if let Some(chain) = self.chain.as_ref().filter(|_| !edits.filled.is_empty()) {
            tracing::info!(target = name, "{name}: filling [{}] in the rows that it holds", edits.filled.join(", "));
            self.fill(writer, chain, &edits, stop)?;
        }
        Ok(true)
    }

    fn fill(&self, writer: &mut dyn Writer, chain: &Chain, edits: &Edits, stop: &Stop) -> Result<()> {
        wait_for_references(chain, stop)?;
        let own = declared(chain.output().columns().cloned())?;
        let is_foreign = |name: &String| {
            own.index_of(name).is_err()
                && !edits.dropped.contains(name)
                && edits.renamed.iter().all(|(from, _)| from != name)
        };
        let foreign = self.pending.stored.iter().filter(|field| is_foreign(field.name()));
        writer.write(Change::Reshape(&with_foreign(&own, foreign)))?;
        declared(writer.as_revisit())?.revisit(None, &mut |rows| {
            stop.check()?;
            Ok(mend(chain, &rows, &edits.filled, Pass::new(View::Settled, WriteMode::Upsert, stop))?.changes)
        })?;
        writer.write(Change::Reshape(&Reshape::to(own)))
    }

    /// Whether a copy that nobody asked for would undo what only the target knows, and that has yet to be read.
    pub fn needs_landed(&self) -> bool {
        self.landed.is_none() && self.chain.as_ref().is_some_and(|chain| !chain.lineage.point_in_time().is_empty())
    }

    /// Nothing may be uncommitted.
    pub fn read_landed(&mut self, writer: &mut dyn Writer, plan: &TargetPlan, stop: &Stop) -> Result<()> {
        let chain = declared(self.chain.as_ref())?;
        // To stop would leave only a resync, which joins every row again.
        for column in unseen_inputs(chain) {
            let name = &plan.name;
            tracing::warn!(
                target = name,
                "{name}: it lacks `{column}`, so its rows keep the values of `onChange: ignore` even where that has changed unseen"
            );
        }
        let key = &plan.contract.primary_key;
        let mut unmade = self.pending.edits.clone();
        // A part of the key that has left the table was renamed, if the key is otherwise as it was.
        let former = &self.pending.former_key;
        let parts = former.iter().zip(key).filter(|_| former.len() == key.len());
        let renamed = parts.filter(|(from, _)| !chain.input.has_column(from));
        unmade.renamed.extend(renamed.map(|(from, to)| (from.clone(), to.clone())));
        self.landed = Some(Landed::read(declared(writer.as_replay())?, chain, key, &unmade, stop)?);
        Ok(())
    }

    /// Joins the rows of such a copy.
    pub fn rejoin(&self, batch: Batch, stop: &Stop) -> Result<(Batch, Vec<Outcome>)> {
        let (chain, landed) = declared(self.chain.as_ref().zip(self.landed.as_ref()))?;
        wait_for_references(chain, stop)?;
        let stored = landed.recall(&key_as_landed(chain, batch.rows()?)?)?;
        let pass = Pass::new(View::Settled, WriteMode::Upsert, stop);
        match &chain.selection {
            Some(selection) => Rerun::new(chain, selection, &stored)?.run(batch, pass),
            None => rejoin(chain, batch, &stored, &chain.lineage.that(|_| true), pass),
        }
    }

    pub fn reach(&mut self, checkpoint: &Progress) {
        if !checkpoint.bookmark.is_copying() {
            self.landed = None;
            self.pending.edits = Edits::default();
            self.pending.former_key.clear();
        }
    }

    /// To be stored with the next commit.
    pub fn origins(&self) -> Origins {
        let Pending { edits, before, after, .. } = &self.pending;
        if edits.is_empty() { after.clone() } else { before.clone() }
    }
}

/// The stream's columns on which a query's `onChange: ignore` depends, and whose changes its target cannot show.
fn unseen_inputs(chain: &Chain) -> BTreeSet<&str> {
    let Some(selection) = &chain.selection else { return BTreeSet::new() };
    let operators = chain.lineage.upstream(selection.historic.clone());
    let inputs = operators.iter().flat_map(|&at| &chain.lineage.of(at).reads).map(String::as_str);
    inputs.filter(|name| chain.input.has_column(name) && selection.visible_as(name).is_none()).collect()
}

fn wait_for_references(chain: &Chain, stop: &Stop) -> Result<()> {
    chain.slots().try_for_each(|(_, slot)| slot.wait_until_ready(stop))
}

/// A query may have another name for the key of its stream.
fn key_as_landed(chain: &Chain, rows: &RecordBatch) -> Result<RecordBatch> {
    let Some(selection) = &chain.selection else { return Ok(rows.clone()) };
    let shown =
        selection.outputs.iter().filter_map(|(name, inner)| Some((name, rows.column_by_name(inner)?.clone(), true)));
    Ok(RecordBatch::try_from_iter_with_nullable(shown)?)
}

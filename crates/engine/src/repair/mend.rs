//! Passes rows that a target holds through its operators again.

use super::rerun::Rerun;
use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use tenon_core::{BadRecord, Batch, Data, Op, Result};
use tenon_ops::{Outcome, Pass, Rejoin, Stored, differing_rows};
use tenon_plan::{Chain, Operators};

/// Only the `reached` operators can have other inputs than they had.
pub fn rejoin(
    chain: &Chain,
    batch: Batch,
    stored: &Stored,
    reached: &Operators,
    pass: Pass<'_>,
) -> Result<(Batch, Vec<Outcome>)> {
    let operators = Vec::from_iter(chain.operators.iter().enumerate().map(|(at, operator)| Rejoin {
        operator: operator.as_ref(),
        stored,
        inputs: if reached.contains(&at) { chain.lineage.of(at).reads.clone() } else { Vec::new() },
    }));
    tenon_ops::run(&operators, batch, pass)
}

pub struct Mended {
    pub changes: Batch,
    /// Which of the rows that it was given.
    pub dropped: BooleanBuffer,
    pub rejected: Vec<BadRecord>,
}

/// Repairs these rows, and fills some of their columns. Any columns after the chain's stay as they are.
pub fn mend(chain: &Chain, rows: &RecordBatch, filled: &[String], pass: Pass<'_>) -> Result<Mended> {
    let reached = chain.lineage.reached_by_repair();
    let name = |at: &usize| rows.schema_ref().field(*at).name();
    let kept = Vec::from_iter((0..rows.num_columns()).filter(|at| !filled.contains(name(at))));
    let stored = Stored { rows: rows.project(&kept)?, is_held: BooleanBuffer::new_set(rows.num_rows()) };
    let (mut mended, outcomes) = match &chain.selection {
        Some(selection) => {
            let applied = &reached | &selection.needed_by(&chain.lineage, &reached).computing;
            Rerun::new(chain, selection, &stored)?.in_place(&applied, chain.operators.len(), pass)?
        }
        None => {
            let source_columns = chain.input.columns().map_or(0, |schema| schema.fields().len());
            let source = Data::Rows(rows.project(&Vec::from_iter(0..source_columns))?);
            rejoin(chain, Batch::new(source, vec![Op::Update; rows.num_rows()]), &stored, &reached, pass)?
        }
    };
    let own = mended.rows()?.columns();
    mended.data = Data::Rows(RecordBatch::try_new(rows.schema(), [own, &rows.columns()[own.len()..]].concat())?);
    let is_rewritten =
        |at: &usize| filled.contains(name(at)) || chain.lineage.is_written_by(&reached, chain.inner_name(name(at)));
    let rewritten = Vec::from_iter((0..rows.num_columns()).filter(is_rewritten));
    let dropped = mended.is_delete().values().clone();
    let changed = &differing_rows(rows, mended.rows()?, &rewritten)? | &dropped;
    let rejected = outcomes.into_iter().flat_map(|outcome| outcome.rejected).map(|(_, record)| record).collect();
    Ok(Mended { changes: mended.filter(&changed.into())?, dropped, rejected })
}

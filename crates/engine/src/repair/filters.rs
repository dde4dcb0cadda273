//! The operators that decide whether a row is in a repaired target, and the source's columns on which that depends.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use tenon_core::{Batch, Reshape, Result};
use tenon_ops::{Outcome, Pass};
use tenon_plan::{Chain, Operators};

#[derive(Clone)]
pub struct Filters {
    /// Those that drop rows and are repaired, and those that supply their keys.
    operators: Operators,
    /// Rows that agree in these columns are kept or dropped alike.
    columns: BTreeSet<String>,
}

impl Filters {
    pub fn of(Chain { lineage, input, selection, .. }: &Chain) -> Self {
        let operators =
            lineage.upstream(&lineage.reached_by_repair() & &lineage.that(|one| one.drops_rows && selection.is_none()));
        let read = operators.iter().flat_map(|&at| &lineage.of(at).reads);
        let columns = read.filter(|name| input.has_column(name)).cloned().collect();
        Self { operators, columns }
    }

    pub fn is_empty(&self) -> bool {
        self.operators.is_empty()
    }

    /// The deciding columns of some rows.
    pub fn keys_of(&self, rows: &RecordBatch, chosen: BooleanBuffer) -> Result<RecordBatch> {
        let places = self.columns.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        Ok(filter_record_batch(&rows.project(&places)?, &chosen.into())?)
    }

    /// The keys of the rows that they dropped, in an upsert's pass that began at the operator `first`.
    pub fn dropped_keys(&self, first: usize, output: &Batch, outcomes: &[Outcome]) -> Result<Option<RecordBatch>> {
        let theirs = (first..).zip(outcomes).filter(|(at, _)| self.operators.contains(at));
        let dropped = theirs.filter_map(|(_, outcome)| outcome.dropped.clone()).reduce(|all, more| &all | &more);
        let dropped = dropped.filter(|dropped| dropped.count_set_bits() > 0);
        dropped.map(|dropped| self.keys_of(output.rows()?, dropped)).transpose()
    }

    /// Which of these keys would now be kept.
    pub fn admit(&self, chain: &Chain, keys: &RecordBatch, pass: Pass<'_>) -> Result<BooleanBuffer> {
        let operators = self.operators.iter().map(|&at| Arc::clone(&chain.operators[at])).collect();
        let deciding = Chain::new(chain.input.clone(), operators).reshaped(&Reshape::to(keys.schema()))?;
        Ok(!deciding.run(Batch::inserts(keys.clone()), pass)?.0.is_delete().values())
    }
}

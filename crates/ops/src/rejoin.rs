//! Passes rows that a target already holds through an operator again.

use std::fmt;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::zip::zip;
use tenon_core::{Batch, Data, Reshape, Result, Shape};

use crate::{Lineage, Operator, Outcome, Pass, differing_rows};

/// A repaired operator works on every row, and any other only on those whose inputs have changed. The remaining rows
/// keep their stored values, and stay.
///
/// The batch must have the rows of `stored`, in order. The operators of a repaired table only add columns, so each
/// one's output is the first columns of the target.
pub struct Rejoin<'a> {
    pub operator: &'a dyn Operator,
    pub stored: &'a RecordBatch,
    /// Whether a repair can change its inputs at all.
    pub is_reached: bool,
}

impl Rejoin<'_> {
    fn chosen(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let lineage = self.operator.lineage();
        if lineage.is_repaired {
            return Ok(BooleanBuffer::new_set(rows.num_rows()));
        }
        if !self.is_reached {
            return Ok(BooleanBuffer::new_unset(rows.num_rows()));
        }
        let inputs = lineage.reads.iter().map(|name| rows.schema_ref().index_of(name));
        differing_rows(self.stored, rows, &inputs.collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Rejoin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl Operator for Rejoin<'_> {
    fn output(&self) -> Shape {
        self.operator.output()
    }

    fn lineage(&self) -> Lineage {
        self.operator.lineage()
    }

    fn reshape(&self, change: &Reshape) -> Result<Arc<dyn Operator>> {
        self.operator.reshape(change)
    }

    fn apply(&self, mut batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)> {
        let Shape::Rows(schema) = self.output() else { return self.operator.apply(batch, pass) };
        let input = batch.rows()?.clone();
        let chosen = BooleanArray::from(self.chosen(&input)?);
        if chosen.false_count() == 0 {
            return self.operator.apply(batch, pass);
        }
        let added = input.num_columns()..schema.fields().len();
        let mut columns = [input.columns(), &self.stored.columns()[added.clone()]].concat();
        let mut outcome = Outcome::default();
        if chosen.true_count() > 0 {
            (batch, outcome) = self.operator.apply(batch, pass)?;
            outcome.dropped = outcome.dropped.map(|dropped| &dropped & chosen.values());
            for at in added {
                columns[at] = zip(&chosen, batch.rows()?.column(at), &columns[at])?;
            }
        }
        batch.data = Data::Rows(RecordBatch::try_new(schema, columns)?);
        Ok((batch, outcome))
    }
}

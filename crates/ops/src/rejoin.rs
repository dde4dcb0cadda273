//! Passes rows that a target may already hold through an operator again.

use std::fmt;

use arrow_array::{BooleanArray, RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
use arrow_select::zip::zip;
use tenon_core::{Batch, Data, Result, Shape};

use crate::compare::comparison;
use crate::{Lineage, Operator, Outcome, Pass};

/// What a target has for each row of a batch.
pub struct Stored {
    /// By name. A column that is not among them is made afresh in every row.
    pub rows: RecordBatch,
    pub is_held: BooleanBuffer,
}

/// A repaired operator works on every row, and any other only on those that are new or whose inputs have changed. The
/// remaining rows keep their stored values, and stay.
pub struct Rejoin<'a> {
    pub operator: &'a dyn Operator,
    pub stored: &'a Stored,
    /// The columns that show whether its inputs have changed.
    pub inputs: Vec<String>,
}

impl Rejoin<'_> {
    fn chosen(&self, lineage: &Lineage, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let Stored { rows: stored, is_held } = self.stored;
        if lineage.is_repaired {
            return Ok(BooleanBuffer::new_set(rows.num_rows()));
        }
        let inputs = self.inputs.iter();
        let inputs =
            inputs.filter_map(|name| stored.column_by_name(name).cloned().zip(rows.column_by_name(name).cloned()));
        let (before, now): (Vec<_>, Vec<_>) = inputs.unzip();
        let differs = comparison(&before, &now)?;
        Ok(BooleanBuffer::collect_bool(rows.num_rows(), |row| !is_held.value(row) || differs(row, row)))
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

    fn apply(&self, mut batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)> {
        let Shape::Rows(schema) = self.output() else { return self.operator.apply(batch, pass) };
        let lineage = self.operator.lineage();
        let chosen = BooleanArray::from(self.chosen(&lineage, batch.rows()?)?);
        if chosen.false_count() == 0 {
            return self.operator.apply(batch, pass);
        }
        let stored = |name: &String| self.stored.rows.column_by_name(name).filter(|_| lineage.writes.contains(name));
        let mut outcome = Outcome::default();
        let is_applied = chosen.true_count() > 0 || lineage.writes.iter().any(|name| stored(name).is_none());
        if is_applied {
            (batch, outcome) = self.operator.apply(batch, pass)?;
            outcome.dropped = outcome.dropped.map(|dropped| &dropped & chosen.values());
            outcome.rejected.retain(|(row, _)| chosen.value(*row));
        }
        let rows = batch.rows()?;
        let columns = schema.fields().iter().map(|field| {
            let fresh = || rows.schema_ref().index_of(field.name()).map(|at| rows.column(at));
            match stored(field.name()) {
                Some(stored) if is_applied => zip(&chosen, fresh()?, stored),
                Some(stored) => Ok(stored.clone()),
                None => fresh().cloned(),
            }
        });
        batch.data = Data::Rows(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?);
        Ok((batch, outcome))
    }
}

/// Stands in for an operator that is not applied: its columns are the stored ones, or else null.
pub struct Recalled<'a> {
    pub operator: &'a dyn Operator,
    pub stored: &'a RecordBatch,
}

impl Recalled<'_> {
    /// The first of `sources` that has a column gives it.
    pub fn rows(schema: &SchemaRef, sources: &[&RecordBatch], rows: usize) -> Result<RecordBatch> {
        let columns = schema.fields().iter().map(|field| {
            let found = sources.iter().find_map(|source| source.column_by_name(field.name()));
            found.cloned().unwrap_or_else(|| new_null_array(field.data_type(), rows))
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
    }
}

impl fmt::Display for Recalled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl Operator for Recalled<'_> {
    fn output(&self) -> Shape {
        self.operator.output()
    }

    fn lineage(&self) -> Lineage {
        self.operator.lineage()
    }

    fn apply(&self, mut batch: Batch, _: Pass<'_>) -> Result<(Batch, Outcome)> {
        if let Shape::Rows(schema) = self.output() {
            batch.data = Data::Rows(Self::rows(&schema, &[batch.rows()?, self.stored], batch.len())?);
        }
        Ok((batch, Outcome::default()))
    }
}

//! Passes rows through a query's operators again, beside what the target has for them.

use std::ops::Range;

use arrow_array::RecordBatch;
use tenon_core::{Batch, Data, Op, Result, declared};
use tenon_ops::{Operator, Outcome, Pass, Recalled, Rejoin, Stored};
use tenon_plan::{Chain, Operators, Selection};

pub struct Rerun<'a> {
    chain: &'a Chain,
    selection: &'a Selection,
    /// Under the target's names, and under those that the operators before the projection know.
    stored: &'a Stored,
    inner: Stored,
}

impl<'a> Rerun<'a> {
    /// `stored` has at least one of the selected columns.
    pub fn new(chain: &'a Chain, selection: &'a Selection, stored: &'a Stored) -> Result<Self> {
        let columns = selection
            .outputs
            .iter()
            .filter_map(|(name, inner)| Some((inner, stored.rows.column_by_name(name)?.clone(), true)));
        let inner =
            Stored { rows: RecordBatch::try_from_iter_with_nullable(columns)?, is_held: stored.is_held.clone() };
        Ok(Self { chain, selection, stored, inner })
    }

    /// For rows of the source.
    pub fn run(&self, batch: Batch, pass: Pass<'_>) -> Result<(Batch, Vec<Outcome>)> {
        self.apply(batch, 0..self.chain.operators.len(), &|_| true, pass)
    }

    /// For the stored rows themselves, up to the operator `end`. Only the `applied` ones work.
    pub fn in_place(&self, applied: &Operators, end: usize, pass: Pass<'_>) -> Result<(Batch, Vec<Outcome>)> {
        let count = self.inner.rows.num_rows();
        let source = Recalled::rows(declared(self.chain.input.columns())?, &[&self.inner.rows], count)?;
        let is_applied = |at: usize| applied.contains(&at) || at == self.selection.projection;
        self.apply(Batch::new(Data::Rows(source), vec![Op::Update; count]), 0..end, &is_applied, pass)
    }

    /// A historic operator works on a held row only if the target shows that something before it has changed.
    pub fn apply(
        &self,
        batch: Batch,
        range: Range<usize>,
        is_applied: &dyn Fn(usize) -> bool,
        pass: Pass<'_>,
    ) -> Result<(Batch, Vec<Outcome>)> {
        let lineage = &self.chain.lineage;
        let mut stand_ins = Vec::<Option<Box<dyn Operator>>>::new();
        for at in range.clone() {
            let operator = self.chain.operators[at].as_ref();
            let stored = if at > self.selection.projection { self.stored } else { &self.inner };
            let inputs = || {
                lineage
                    .upstream([at].into())
                    .into_iter()
                    .flat_map(|earlier| lineage.of(earlier).reads.clone())
                    .collect()
            };
            stand_ins.push(match self.selection.historic.contains(&at) || lineage.of(at).describes_change {
                _ if !is_applied(at) => Some(Box::new(Recalled { operator, stored: &stored.rows })),
                true => Some(Box::new(Rejoin { operator, stored, inputs: inputs() })),
                false => None,
            });
        }
        let operators = stand_ins.iter().zip(&self.chain.operators[range]);
        tenon_ops::run(operators.map(|(stand_in, own)| stand_in.as_deref().unwrap_or(own.as_ref())), batch, pass)
    }
}

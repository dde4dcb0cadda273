use std::sync::Arc;

use tenon_core::{Batch, Error, Reshape, Result, Shape, Stop};
use tenon_ops::lookup::Slot;
use tenon_ops::{Operator, Outcome, Pass};

use crate::TableLineage;
use crate::selection::Selection;

/// A table's operators, for the columns that its source has at one point of the stream.
#[derive(Clone)]
pub struct Chain {
    pub input: Shape,
    pub operators: Vec<Arc<dyn Operator>>,
    pub lineage: TableLineage,
    /// Set if they are a query's.
    pub selection: Option<Arc<Selection>>,
}

impl Chain {
    pub fn new(input: Shape, operators: Vec<Arc<dyn Operator>>) -> Self {
        Self { input, lineage: TableLineage::of_operators(&operators), operators, selection: None }
    }

    pub fn output(&self) -> Shape {
        self.operators.last().map_or_else(|| self.input.clone(), |last| last.output())
    }

    /// What the lineage calls a column of the output.
    pub fn inner_name<'a>(&'a self, column: &'a str) -> &'a str {
        let mut outputs = self.selection.iter().flat_map(|selection| &selection.outputs);
        outputs.find(|(name, _)| name == column).map_or(column, |(_, inner)| inner)
    }

    /// Each with its operator's number.
    pub fn slots(&self) -> impl Iterator<Item = (usize, &Arc<Slot>)> {
        self.operators.iter().enumerate().filter_map(|(at, operator)| Some((at, operator.slot()?)))
    }

    pub fn prepare(&self, stop: &Stop) -> Result<()> {
        self.operators.iter().try_for_each(|operator| operator.prepare(stop))
    }

    pub fn run(&self, batch: Batch, pass: Pass<'_>) -> Result<(Batch, Vec<Outcome>)> {
        tenon_ops::run(self.operators.iter().map(Arc::as_ref), batch, pass)
    }

    /// The same operators, with the same references, after a change of the source's columns.
    pub fn reshaped(&self, change: &Reshape) -> Result<Self> {
        let output = self.output();
        let mut new = change.added.iter().chain(change.renamed.iter().map(|(_, to)| to));
        if let Some(name) = new.find(|name| output.has_column(name) && !self.input.has_column(name)) {
            return Err(Error::failed(format!("its new column `{name}` has the name of one that the pipeline adds")));
        }
        let mut passed_on = change.clone();
        let mut operators = Vec::new();
        for operator in &self.operators {
            let operator = operator.reshape(&passed_on)?;
            if let Shape::Rows(schema) = operator.output() {
                passed_on.schema = schema;
            }
            operators.push(operator);
        }
        Ok(Self::new(Shape::Rows(change.schema.clone()), operators))
    }
}

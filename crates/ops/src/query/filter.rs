use std::fmt;
use std::sync::Arc;

use arrow_array::Array;
use arrow_buffer::BooleanBuffer;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Result, Shape};
use tenon_sql::Expr;

use super::stream::{GUARD_IT, QueriedStream, blanked};
use crate::{Binding, Lineage, Operator, Outcome, Pass, Step};

const PURPOSE: &str = "a condition of the query";

/// Drops the rows for which a condition is not true.
#[derive(Clone)]
pub struct Filter {
    pub condition: Expr,
    /// Whether a row on which it fails is a bad record. Otherwise a later filter judges that row.
    pub raises: bool,
    pub stream: Arc<QueriedStream>,
}

impl Step for Filter {
    fn lineage(&self) -> Lineage {
        let reads = self.condition.inputs().into_iter().collect();
        Lineage { span: self.condition.span, reads, drops_rows: true, ..Default::default() }
    }

    fn bind(&self, input: &Shape, _: &Binding<'_>) -> Result<Arc<dyn Operator>> {
        let inputs = Vec::from_iter(self.condition.inputs());
        let own_inputs = inputs.iter().all(|name| self.stream.columns.contains(name)).then_some(inputs);
        Ok(Arc::new(Filtering { filter: self.clone(), shape: input.clone(), own_inputs }))
    }
}

struct Filtering {
    filter: Filter,
    shape: Shape,
    /// Set if it reads only the stream, and so can judge a delete.
    own_inputs: Option<Vec<String>>,
}

impl fmt::Display for Filtering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PURPOSE)
    }
}

impl Operator for Filtering {
    fn output(&self) -> Shape {
        self.shape.clone()
    }

    fn lineage(&self) -> Lineage {
        self.filter.lineage()
    }

    fn apply(&self, mut batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)> {
        let Filter { condition, raises, stream } = &self.filter;
        let rows = batch.rows()?;
        let verdict = condition.evaluate(rows)?;
        if *raises {
            let outcome = stream.reject(&batch, verdict.faults, PURPOSE, GUARD_IT)?;
            return Ok((batch, outcome));
        }
        let fails = !&(&verdict.is_true() | &verdict.is_faulty());
        let is_delete = batch.is_delete().into_parts().0;
        let mut dropped = &fails & &!&is_delete;
        // A null in a delete may be a value that the log lacks. The delete then stays, and shows nothing but its key.
        if let (Some(inputs), WriteMode::Append) = (&self.own_inputs, pass.mode) {
            let nulls = inputs.iter().filter_map(|name| rows.column_by_name(name)?.nulls());
            let is_known = nulls.fold(BooleanBuffer::new_set(batch.len()), |all, nulls| &all & nulls.inner());
            let is_known = if stream.key.is_empty() { BooleanBuffer::new_set(batch.len()) } else { is_known };
            dropped |= &(&fails & &is_known);
            let is_no_key = |at: usize| !stream.key.contains(rows.schema_ref().field(at).name());
            batch.data = Data::Rows(blanked(rows, &fails & &!&dropped, is_no_key)?);
        }
        Ok((batch, Outcome { dropped: Some(dropped), ..Default::default() }))
    }
}

use std::fmt;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::nullif::nullif;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Result, Shape, declared};
use tenon_sql::Expr;

use super::stream::{GUARD_IT, QueriedStream};
use crate::{Binding, Lineage, Operator, Outcome, Pass, Step};

/// Adds one column.
#[derive(Clone)]
pub struct Compute {
    pub name: String,
    pub value: Expr,
    /// As a message says what it is for.
    pub purpose: String,
    /// Whether a row on which it fails stays, with a null, because a repair could not find it anywhere else.
    pub keeps_failed: bool,
    pub stream: Arc<QueriedStream>,
}

impl Step for Compute {
    fn lineage(&self) -> Lineage {
        let reads = self.value.inputs().into_iter().collect();
        Lineage {
            span: self.value.span,
            reads,
            writes: vec![self.name.clone()],
            drops_rows: self.value.may_fail && !self.keeps_failed,
            ..Default::default()
        }
    }

    fn bind(&self, input: &Shape, _: &Binding<'_>) -> Result<Arc<dyn Operator>> {
        let fields = declared(input.columns())?.fields().iter().cloned().chain([self.value.field(&self.name).into()]);
        Ok(Arc::new(Computing(self.clone(), Schema::new(Vec::from_iter(fields)).into())))
    }
}

/// With its output.
struct Computing(Compute, SchemaRef);

impl fmt::Display for Computing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.purpose)
    }
}

impl Operator for Computing {
    fn output(&self) -> Shape {
        Shape::Rows(self.1.clone())
    }

    fn lineage(&self) -> Lineage {
        self.0.lineage()
    }

    fn apply(&self, mut batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)> {
        let Self(Compute { value, purpose, keeps_failed, stream, .. }, schema) = self;
        let rows = batch.rows()?;
        let evaluated = value.evaluate(rows)?;
        let mut is_null = evaluated.is_faulty();
        if pass.mode == WriteMode::Append && value.inputs().iter().any(|name| !stream.key.contains(name)) {
            is_null |= &stream.bare_deletes(&batch)?;
        }
        let column = match is_null.count_set_bits() {
            0 => evaluated.values,
            _ => nullif(&evaluated.values, &BooleanArray::from(is_null))?,
        };
        let mut outcome = stream.reject(&batch, evaluated.faults, purpose, GUARD_IT)?;
        outcome.dropped.take_if(|_| *keeps_failed);
        batch.data = Data::Rows(RecordBatch::try_new(schema.clone(), [rows.columns(), &[column]].concat())?);
        Ok((batch, outcome))
    }
}

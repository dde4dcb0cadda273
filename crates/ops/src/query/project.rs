use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Detail, Result, Shape, declared};

use super::stream::{QueriedStream, blanked};
use crate::{Binding, Lineage, Operator, Outcome, Pass, Step};

/// Keeps the selected columns, under their names in the target. It writes no value, so it has no lineage of its own.
#[derive(Clone)]
pub struct Project {
    /// Each column of the target, with the batch's column that it is.
    pub outputs: Vec<(String, String)>,
    /// For each, whether it depends on a reference.
    pub is_joined: Vec<bool>,
    pub stream: Arc<QueriedStream>,
}

impl Step for Project {
    fn lineage(&self) -> Lineage {
        Lineage::default()
    }

    fn bind(&self, input: &Shape, _: &Binding<'_>) -> Result<Arc<dyn Operator>> {
        let input = declared(input.columns())?;
        let places = self.outputs.iter().map(|(_, own)| input.index_of(own)).collect::<Result<Vec<_>, _>>()?;
        let fields = self
            .outputs
            .iter()
            .zip(&places)
            .map(|((name, _), &at)| input.field(at).clone().with_name(name).with_nullable(true));
        Ok(Arc::new(Projecting { schema: Schema::new(Vec::from_iter(fields)).into(), project: self.clone(), places }))
    }
}

struct Projecting {
    project: Project,
    places: Vec<usize>,
    schema: SchemaRef,
}

impl fmt::Display for Projecting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the query's columns")
    }
}

impl Operator for Projecting {
    fn output(&self) -> Shape {
        Shape::Rows(self.schema.clone())
    }

    fn lineage(&self) -> Lineage {
        Lineage::default()
    }

    fn apply(&self, mut batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)> {
        let Project { outputs, is_joined, stream } = &self.project;
        let rows = batch.rows()?;
        let rows =
            RecordBatch::try_new(self.schema.clone(), self.places.iter().map(|&at| rows.column(at).clone()).collect())?;
        // An upsert's delete may be of a row that the query hides.
        let is_blanked = |at: usize| {
            if pass.mode == WriteMode::Upsert { !stream.key.contains(&outputs[at].1) } else { is_joined[at] }
        };
        batch.data = Data::Rows(blanked(&rows, batch.is_delete().into_parts().0, is_blanked)?);
        batch.details.remove(Detail::Before);
        Ok((batch, Outcome::default()))
    }
}

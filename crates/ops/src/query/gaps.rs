use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use tenon_core::{Batch, Data, Detail, Result, Shape, declared};

use super::stream::QueriedStream;
use crate::lookup::{MESSAGE_TIME, message_time_field, message_times};
use crate::{Binding, Lineage, Operator, Outcome, Pass, Step};

/// Deals with the values that an update from Debezium leaves out. The target has those that are selected as they are.
/// As the first step, it also makes a column of the messages' times.
#[derive(Clone)]
pub struct Gaps {
    /// The stream's columns that an expression or a join reads.
    pub needed: BTreeSet<String>,
    /// Each column of the target, with the batch's column that it is.
    pub outputs: Vec<(String, String)>,
    pub stream: Arc<QueriedStream>,
}

impl Step for Gaps {
    fn lineage(&self) -> Lineage {
        Lineage {
            writes: Vec::from_iter(self.stream.reads_time.then(|| MESSAGE_TIME.to_owned())),
            ..Default::default()
        }
    }

    fn bind(&self, input: &Shape, _: &Binding<'_>) -> Result<Arc<dyn Operator>> {
        let fields = declared(input.columns())?.fields().iter().cloned();
        let timed =
            self.stream.reads_time.then(|| Schema::new(Vec::from_iter(fields.chain([message_time_field().into()]))));
        Ok(Arc::new(Bridging(self.clone(), timed.map_or(input.clone(), |timed| Shape::Rows(timed.into())))))
    }
}

struct Bridging(Gaps, Shape);

impl fmt::Display for Bridging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an update")
    }
}

impl Operator for Bridging {
    fn output(&self) -> Shape {
        self.1.clone()
    }

    fn lineage(&self) -> Lineage {
        self.0.lineage()
    }

    fn apply(&self, mut batch: Batch, _: Pass<'_>) -> Result<(Batch, Outcome)> {
        let Gaps { needed, outputs, stream } = &self.0;
        let mut faults = Vec::new();
        let mut renamed = Vec::new();
        for row in (0..batch.len()).filter(|_| batch.details.get(Detail::Unchanged).is_some()) {
            let is_left_out = |name: &&String| batch.details.unchanged(row).any(|own| own == name.as_bytes());
            if let Some(name) = needed.iter().find(is_left_out) {
                faults.push((
                    row,
                    format!("Debezium left out `{name}`, which did not change and which the query needs").into(),
                ));
            }
            let names = outputs.iter().filter(|(_, own)| is_left_out(&own)).map(|(name, _)| format!("{name}\0"));
            renamed.extend(Some((row, String::from_iter(names))).filter(|(_, names)| !names.is_empty()));
        }
        batch.details.remove(Detail::Unchanged);
        batch.details.set_sparse(Detail::Unchanged, batch.len(), renamed);
        let outcome = stream.reject(&batch, faults, "an update", "set REPLICA IDENTITY FULL on its table")?;
        if let (true, Shape::Rows(schema)) = (stream.reads_time, &self.1) {
            let columns = [batch.rows()?.columns(), &[message_times(&batch)]].concat();
            batch.data = Data::Rows(RecordBatch::try_new(schema.clone(), columns)?);
        }
        Ok((batch, outcome))
    }
}

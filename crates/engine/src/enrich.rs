//! One table's steps, from the source's batches to the sink's.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow_array::{RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use tenon_core::json::DocumentsBuilder;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Context, Data, Error, ErrorKind, Result, Shape, Stop};
use tenon_join::{Join, Lookup, Tally};
use tenon_spec::ColdStart;

use crate::references::Slot;
use crate::summary::Counts;

const OP_COLUMN: &str = "_op";

pub struct Step {
    pub join: Arc<Join>,
    slot: Arc<Slot>,
    cold_start: ColdStart,
    /// When the first batch arrived.
    waiting_since: OnceLock<Instant>,
}

impl Step {
    pub fn new(join: Arc<Join>, slot: Arc<Slot>, cold_start: ColdStart) -> Self {
        Self { join, slot, cold_start, waiting_since: OnceLock::new() }
    }

    fn apply(&self, batch: Batch, mode: WriteMode, tally: &mut Tally, stop: &Stop) -> Result<Batch> {
        let (image, without) = match self.cold_start {
            ColdStart::Wait => (self.slot.wait(None, stop)?, Lookup::AllMiss),
            ColdStart::WaitAtMost(longest) => {
                let deadline = *self.waiting_since.get_or_init(Instant::now) + longest;
                (self.slot.wait(Some(deadline), stop)?, Lookup::AllMiss)
            }
            ColdStart::Drop => (self.slot.current(), Lookup::AllDropped),
        };
        let joined = self.join.apply(batch, image.as_deref().map_or(without, Lookup::Image), mode, tally);
        joined.within(format_args!("reference {}", self.join.settings().table))
    }
}

pub struct Chain {
    pub steps: Vec<Step>,
    pub mode: WriteMode,
    pub output: Shape,
    adds_op: bool,
}

impl Chain {
    /// `joined` is the shape after the last step.
    pub fn new(steps: Vec<Step>, mode: WriteMode, joined: Shape, adds_op: bool) -> Result<Self> {
        let output = match joined {
            Shape::Rows(schema) if adds_op && schema.column_with_name(OP_COLUMN).is_some() => {
                return Err(Error::new(
                    ErrorKind::Spec,
                    "an append target adds `_op`, and there is such a column already",
                )
                .with_help("leave it out with `columnFilter`, or rename it"));
            }
            Shape::Rows(schema) if adds_op => {
                let op = Arc::new(Field::new(OP_COLUMN, DataType::Utf8, true));
                Shape::Rows(Arc::new(Schema::new([&schema.fields()[..], &[op]].concat())))
            }
            unchanged => unchanged,
        };
        Ok(Self { steps, mode, output, adds_op })
    }

    /// Waits for the references that the stream must not run without.
    pub fn wait_for_references(&self, stop: &Stop) -> Result<()> {
        let mut needed = self.steps.iter().filter(|step| step.cold_start == ColdStart::Wait);
        needed.try_for_each(|step| step.slot.wait(None, stop).map(drop))
    }

    pub fn apply(&self, mut batch: Batch, stop: &Stop) -> Result<(Batch, Counts)> {
        let mut counts = Counts { read: batch.len() as u64, tallies: vec![Tally::default(); self.steps.len()] };
        for (step, tally) in self.steps.iter().zip(&mut counts.tallies) {
            batch = step.apply(batch, self.mode, tally, stop)?;
        }
        if self.adds_op {
            batch.data = self.with_op(&batch)?;
        }
        Ok((batch, counts))
    }

    fn with_op(&self, batch: &Batch) -> Result<Data> {
        let ops = batch.ops.iter().map(|op| op.name());
        match (&batch.data, &self.output) {
            (Data::Rows(rows), Shape::Rows(schema)) => {
                let columns = [rows.columns(), &[Arc::new(StringArray::from_iter_values(ops))]].concat();
                Ok(Data::Rows(RecordBatch::try_new(schema.clone(), columns)?))
            }
            (Data::Documents(documents), _) => {
                let mut marked = DocumentsBuilder::with_capacity(documents.value_data().len() + 16 * batch.len());
                for (document, op) in documents.iter().flatten().zip(ops) {
                    marked.reopen(document);
                    marked.start_member();
                    ["\"", OP_COLUMN, "\":\"", op, "\"}"]
                        .iter()
                        .for_each(|part| marked.bytes.extend_from_slice(part.as_bytes()));
                    marked.end_document();
                }
                Ok(Data::Documents(marked.finish()?))
            }
            (Data::Rows(_), Shape::Documents) => Err(Error::failed("a source of documents sent rows")),
        }
    }
}

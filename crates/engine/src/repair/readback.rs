//! Fetches the rows that were dropped and have begun to qualify.
//!
//! The keys of dropped rows are remembered, so the database is asked only when one of them would now be kept. They
//! are not stored: a run that does not know them all reads the table once.

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Error, Progress, Reread, Rereading, Result, Shape, Sink, Stop};
use tenon_join::Tally;

use super::dropped::DroppedKeys;
use crate::chain::Chain;

/// Keys stay when their rows are deleted. Past this many, and twice those of the last scan, they are learned afresh.
const MANY_KEYS: usize = 1 << 20;

pub struct Readback {
    table: Box<dyn Reread>,
    dropped: Option<DroppedKeys>,
    /// Whether `dropped` has the key of every row that the target lacks.
    is_complete: bool,
    /// The last commit, if that was so then.
    complete_at: Option<Progress>,
    pub is_due: bool,
    most_keys: usize,
    has_warned: bool,
}

impl Readback {
    pub fn new(table: Box<dyn Reread>) -> Self {
        Self {
            table,
            dropped: None,
            is_complete: false,
            complete_at: None,
            is_due: false,
            most_keys: MANY_KEYS,
            has_warned: false,
        }
    }

    /// `held` is `None` for a target that has nothing yet.
    pub fn begin(&mut self, held: Option<&Progress>) {
        (self.is_complete, self.is_due) = (held.is_none() || held == self.complete_at.as_ref(), held.is_some());
        self.dropped.iter_mut().for_each(DroppedKeys::put_back);
    }

    pub fn committed(&mut self, progress: &Progress) {
        self.complete_at = self.is_complete.then(|| progress.clone());
        self.dropped.iter_mut().for_each(DroppedKeys::forget_taken);
    }

    pub fn remember(&mut self, keys: &RecordBatch) -> Result<()> {
        if keys.num_rows() == 0 { Ok(()) } else { self.keys_like(keys)?.add(keys) }
    }

    /// Starts afresh if a column has been widened, or there are too many.
    fn keys_like(&mut self, keys: &RecordBatch) -> Result<&mut DroppedKeys> {
        if self.dropped.take_if(|dropped| dropped.schema != keys.schema() || dropped.len() > self.most_keys).is_some() {
            (self.is_complete, self.is_due) = (false, true);
        }
        let dropped = self.dropped.take().map_or_else(|| DroppedKeys::new(keys.schema()), Ok)?;
        Ok(self.dropped.insert(dropped))
    }

    /// Returns how many rows it wrote. It stays due if the table cannot be read yet.
    pub fn run(&mut self, chain: &Chain, sink: &mut dyn Sink, held: &Progress, stop: &Stop) -> Result<u64> {
        let Shape::Rows(schema) = &chain.input else { return Ok(0) };
        self.keys_like(&chain.filters.keys_of(&RecordBatch::new_empty(schema.clone()), BooleanBuffer::new_set(0))?)?;
        let Some(dropped) = &mut self.dropped else { return Ok(0) };
        let among =
            self.is_complete.then(|| dropped.take(|keys| chain.filters.admit(&chain.steps, keys))).transpose()?;
        let mut written = 0;
        let mut on_batch = |rows| {
            let mut still_dropped = Vec::new();
            let rows = kept_rows(chain, rows, &mut |keys| still_dropped.push(keys))?;
            still_dropped.iter().try_for_each(|keys| dropped.add(keys))?;
            let missing = filter_record_batch(&rows, &sink.repairable()?.lacks(&rows)?)?;
            written += missing.num_rows() as u64;
            sink.write(&Batch::inserts(missing))
        };
        let is_done = match among.as_ref() {
            Some(keys) if keys.num_rows() == 0 => Ok(true),
            among => self.table.read(&Rereading { held, schema, among }, &mut on_batch, stop),
        };
        if among.is_none() {
            self.most_keys = MANY_KEYS.max(dropped.len() * 2);
        }
        match is_done {
            Ok(true) => (self.is_complete, self.is_due, self.has_warned) = (true, false, false),
            _ => dropped.put_back(),
        }
        if matches!(is_done, Ok(false)) && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{}: rows that have begun to qualify wait for an open transaction, or for a change of columns",
                chain.table
            );
        }
        is_done.map(|_| written)
    }
}

/// Joins them as rows of a copy, with no notifications and no waiting.
fn kept_rows(chain: &Chain, rows: RecordBatch, on_dropped: &mut dyn FnMut(RecordBatch)) -> Result<RecordBatch> {
    let mut batch = Batch::inserts(rows);
    for (at, step) in chain.steps.iter().enumerate() {
        let join = |batch| {
            let matches = step.slot.probe_settled(&step.join, &batch)?;
            step.join.merge(batch, matches, None, WriteMode::Upsert, &mut Tally::default())
        };
        batch = chain.filters.watch(at, batch, join, on_dropped)?;
    }
    let kept = !batch.is_delete().values();
    let mut batch = batch.filter(&kept.into())?;
    chain.annotator.annotate(&mut batch)?;
    match batch.data {
        Data::Rows(rows) => Ok(rows),
        Data::Documents(_) => Err(Error::failed("a table sent documents")),
    }
}

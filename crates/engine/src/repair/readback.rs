//! Fetches the rows that were dropped and have begun to qualify.
//!
//! The keys of dropped rows are remembered, so the database is asked only when one of them would now be kept. They
//! are not stored: a run that does not know them all reads the table once.

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use tenon_core::{Batch, Change, Progress, Reread, Rereading, Result, Shape, Writer, declared};
use tenon_ops::Pass;
use tenon_plan::Chain;

use super::Filters;
use super::dropped::DroppedKeys;

/// Keys stay when their rows are deleted. Past this many, and twice those of the last scan, they are learned afresh.
const MANY_KEYS: usize = 1 << 20;

pub struct Readback {
    name: String,
    table: Box<dyn Reread>,
    filters: Filters,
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
    pub fn new(name: &str, table: Box<dyn Reread>, filters: Filters) -> Self {
        Self {
            name: name.to_owned(),
            table,
            filters,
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
        self.is_complete = held.is_none() || held == self.complete_at.as_ref();
        self.is_due = held.is_some();
        if let Some(dropped) = &mut self.dropped {
            dropped.put_back();
        }
    }

    pub fn committed(&mut self, progress: &Progress) {
        self.complete_at = self.is_complete.then(|| progress.clone());
        if let Some(dropped) = &mut self.dropped {
            dropped.forget_taken();
        }
    }

    pub fn remember(&mut self, keys: &RecordBatch) -> Result<()> {
        if keys.num_rows() == 0 { Ok(()) } else { self.keys_like(keys)?.add(keys) }
    }

    pub fn remember_rows(&mut self, rows: &RecordBatch, dropped: BooleanBuffer) -> Result<()> {
        self.remember(&self.filters.keys_of(rows, dropped)?)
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
    pub fn run(&mut self, chain: &Chain, writer: &mut dyn Writer, held: &Progress, pass: Pass<'_>) -> Result<u64> {
        let Shape::Rows(schema) = &chain.input else { return Ok(0) };
        self.keys_like(&self.filters.keys_of(&RecordBatch::new_empty(schema.clone()), BooleanBuffer::new_set(0))?)?;
        let Some(dropped) = &mut self.dropped else { return Ok(0) };
        let among = self.is_complete.then(|| dropped.take(|keys| self.filters.admit(chain, keys, pass))).transpose()?;
        let mut written = 0;
        let mut on_batch = |rows| {
            let (joined, outcomes) = chain.run(Batch::inserts(rows), pass)?;
            if let Some(keys) = self.filters.dropped_keys(0, &joined, &outcomes)? {
                dropped.add(&keys)?;
            }
            let kept = filter_record_batch(joined.rows()?, &(!joined.is_delete().values()).into())?;
            let missing = filter_record_batch(&kept, &declared(writer.as_revisit())?.lacks(&kept)?)?;
            written += missing.num_rows() as u64;
            writer.write(Change::Rows(&Batch::inserts(missing)))
        };
        let is_done = match among.as_ref() {
            Some(keys) if keys.num_rows() == 0 => Ok(true),
            among => self.table.read(&Rereading { held, schema, among, between: None }, &mut on_batch, pass.stop),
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
                table = self.name,
                "{}: rows that have begun to qualify wait for an open transaction, or for a change of columns",
                self.name
            );
        }
        is_done.map(|_| written)
    }
}

//! The distinct keys of the rows that a target lacks because they were dropped.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_row::{RowConverter, SortField};
use arrow_schema::SchemaRef;
use tenon_core::{BATCH_ROWS, Result};

type Key = Box<[u8]>;

pub struct DroppedKeys {
    pub schema: SchemaRef,
    converter: RowConverter,
    keys: HashSet<Key>,
    /// Those whose rows are being read back, until that is committed.
    taken: Vec<Key>,
}

impl DroppedKeys {
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let converter =
            RowConverter::new(schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
        Ok(Self { schema, converter, keys: HashSet::new(), taken: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn add(&mut self, keys: &RecordBatch) -> Result<()> {
        for key in &self.converter.convert_columns(keys.columns())? {
            if !self.keys.contains(key.data()) {
                self.keys.insert(key.data().into());
            }
        }
        Ok(())
    }

    /// Takes out the keys that `choose` picks.
    pub fn take(&mut self, choose: impl Fn(&RecordBatch) -> Result<BooleanBuffer>) -> Result<RecordBatch> {
        let mut chosen = Vec::new();
        for keys in Vec::from_iter(&self.keys).chunks(BATCH_ROWS) {
            chosen.extend(choose(&self.decode(keys.iter().copied())?)?.set_indices().map(|at| keys[at].clone()));
        }
        chosen.iter().for_each(|key| _ = self.keys.remove(key));
        let rows = self.decode(chosen.iter());
        self.taken.extend(chosen);
        rows
    }

    pub fn put_back(&mut self) {
        self.keys.extend(self.taken.drain(..));
    }

    pub fn forget_taken(&mut self) {
        self.taken = Vec::new();
    }

    fn decode<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        let keys = Vec::from_iter(keys);
        let columns = self.converter.convert_rows(keys.iter().map(|key| parser.parse(key)))?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

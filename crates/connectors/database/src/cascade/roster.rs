//! The keys of a table's rows, each under a number, with what its target has in their foreign keys.

use std::hash::BuildHasher;
use std::num::NonZeroU64;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::SchemaRef;
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use tenon_core::Result;

/// A digest of the values that a cascade can change.
pub type Imprint = NonZeroU64;

/// Turns some columns of each row into bytes.
struct Coder {
    schema: SchemaRef,
    converter: RowConverter,
}

impl Coder {
    fn new(schema: SchemaRef) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        Ok(Self { converter: RowConverter::new(fields.collect())?, schema })
    }

    /// A target may have a column in a wider type, or lack it.
    fn encode(&self, rows: &RecordBatch) -> Result<Rows> {
        let columns = self.schema.fields().iter().map(|field| match rows.column_by_name(field.name()) {
            Some(column) => arrow_cast::cast(column, field.data_type()),
            None => Ok(arrow_array::new_null_array(field.data_type(), rows.num_rows())),
        });
        Ok(self.converter.convert_columns(&columns.collect::<Result<Vec<ArrayRef>, _>>()?)?)
    }
}

pub struct Roster {
    key: Coder,
    changeable: Coder,
    hasher: RandomState,
    numbers: HashTable<u32>,
    keys: Rows,
    /// By number. `None` for a row that the target lacks.
    pub held: Vec<Option<Imprint>>,
}

impl Roster {
    /// Every held row then differs from what the database has.
    pub fn forget_imprints(&mut self) {
        for imprint in self.held.iter_mut().flatten() {
            *imprint = imprint.checked_add(1).unwrap_or(Imprint::MIN);
        }
    }

    /// `changeable` includes the key.
    pub fn new(key: SchemaRef, changeable: SchemaRef) -> Result<Self> {
        let key = Coder::new(key)?;
        Ok(Self {
            keys: key.converter.empty_rows(0, 0),
            key,
            changeable: Coder::new(changeable)?,
            hasher: RandomState::default(),
            numbers: HashTable::new(),
            held: Vec::new(),
        })
    }

    /// A key that is new gets the next.
    pub fn numbers(&mut self, rows: &RecordBatch) -> Result<Vec<u32>> {
        let Self { key, hasher, numbers, keys, held, .. } = self;
        let given = key.encode(rows)?;
        let numbers = given.iter().map(|key| {
            let hash = hasher.hash_one(key.data());
            if let Some(&known) = numbers.find(hash, |&number| keys.row(number as usize) == key) {
                return known;
            }
            let number = held.len() as u32;
            keys.push(key);
            held.push(None);
            numbers.insert_unique(hash, number, |&number| hasher.hash_one(keys.row(number as usize).data()));
            number
        });
        Ok(numbers.collect())
    }

    pub fn imprints(&self, rows: &RecordBatch) -> Result<Vec<Imprint>> {
        let values = self.changeable.encode(rows)?;
        Ok(values.iter().map(|row| Imprint::new(self.hasher.hash_one(row.data())).unwrap_or(Imprint::MIN)).collect())
    }

    pub fn keys(&self, numbers: &[u32]) -> Result<RecordBatch> {
        let columns = self.key.converter.convert_rows(numbers.iter().map(|&number| self.keys.row(number as usize)))?;
        Ok(RecordBatch::try_new(self.key.schema.clone(), columns)?)
    }
}

use arrow_array::{Array, BinaryArray, BooleanArray, RecordBatch, cast::AsArray};
use arrow_schema::SchemaRef;
use arrow_select::filter::{filter, filter_record_batch};

use crate::json::RowEncoder;
use crate::{Detail, Details, Error, Result};

/// What happened to a row. A change of primary key travels as a delete and an insert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Insert,
    Update,
    Delete,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Rows(SchemaRef),
    Documents,
}

impl Shape {
    pub fn columns(&self) -> Option<&SchemaRef> {
        if let Self::Rows(schema) = self { Some(schema) } else { None }
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns().is_some_and(|schema| schema.column_with_name(name).is_some())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Rows(RecordBatch),
    /// Valid JSON objects, each with no space around it.
    Documents(BinaryArray),
}

impl Data {
    pub fn json(&self) -> Result<JsonObjects<'_>> {
        Ok(match self {
            Self::Documents(documents) => JsonObjects::Documents(documents),
            Self::Rows(rows) => JsonObjects::Rows(RowEncoder::new(rows.schema_ref().fields(), rows.columns())?),
        })
    }
}

/// Rows or documents, ready to be written as JSON.
pub enum JsonObjects<'a> {
    Documents(&'a BinaryArray),
    Rows(RowEncoder<'a>),
}

impl JsonObjects<'_> {
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Documents(documents) => out.extend_from_slice(documents.value(row)),
            Self::Rows(rows) => rows.write(row, out),
        }
    }

    pub fn to_vec(&self, row: usize) -> Vec<u8> {
        let mut object = Vec::new();
        self.write(row, &mut object);
        object
    }
}

/// Changes to one table, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub data: Data,
    /// One for each row.
    pub ops: Vec<Op>,
    pub details: Details,
}

impl Batch {
    pub fn new(data: Data, ops: Vec<Op>) -> Self {
        Self { data, ops, details: Details::default() }
    }

    pub fn inserts(rows: RecordBatch) -> Self {
        let ops = vec![Op::Insert; rows.num_rows()];
        Self::new(Data::Rows(rows), ops)
    }

    pub fn slice(&self, start: usize, length: usize) -> Result<Self> {
        let data = match &self.data {
            Data::Rows(rows) => Data::Rows(rows.slice(start, length)),
            Data::Documents(documents) => Data::Documents(documents.slice(start, length)),
        };
        let details = self.details.map(|column| Ok(column.slice(start, length)))?;
        Ok(Self { data, ops: self.ops[start..][..length].to_vec(), details })
    }

    /// `old` has a row for each of these updates.
    pub fn set_old_rows(&mut self, updates: &[usize], old: &Data) -> Result<()> {
        let old = old.json()?;
        let objects = updates.iter().enumerate().map(|(at, row)| (*row, old.to_vec(at)));
        self.details.set_sparse(Detail::Before, self.ops.len(), objects);
        Ok(())
    }

    /// For work that only a table of typed columns is given.
    pub fn rows(&self) -> Result<&RecordBatch> {
        match &self.data {
            Data::Rows(rows) => Ok(rows),
            Data::Documents(_) => Err(Error::failed("a source of rows sent documents")),
        }
    }

    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    pub fn memory_size(&self) -> usize {
        let data = match &self.data {
            Data::Rows(rows) => rows.get_array_memory_size(),
            Data::Documents(documents) => documents.get_array_memory_size(),
        };
        data + self.details.memory_size()
    }

    pub fn filter(self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.len() {
            return Ok(self);
        }
        let data = match &self.data {
            Data::Rows(rows) => Data::Rows(filter_record_batch(rows, keep)?),
            Data::Documents(documents) => Data::Documents(filter(documents, keep)?.as_binary().clone()),
        };
        let details = self.details.map(|column| Ok(filter(column, keep)?))?;
        Ok(Self { data, ops: keep.values().set_indices().map(|row| self.ops[row]).collect(), details })
    }

    pub fn is_delete(&self) -> BooleanArray {
        arrow_buffer::BooleanBuffer::collect_bool(self.len(), |row| self.ops[row] == Op::Delete).into()
    }
}

pub type OnBatch<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

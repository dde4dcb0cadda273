//! JSON objects into batches, as documents or as rows.

use arrow_schema::SchemaRef;
use tenon_core::json::{self, DocumentsBuilder, Outliner, Pointer};
use tenon_core::settings::Column;
use tenon_core::{BATCH_ROWS, Batch, Data, Details, Name, Op, Result};

use super::rows::Rows;
use crate::reader::{Selection, schema_of};
use crate::request::is_of_a_folder;
use crate::typed::{Datum, Scratch};
use crate::values::pointer_of;

/// Each stage copies all of a batch of documents, so one is kept small enough to stay in the cache.
const DOCUMENT_BYTES: usize = 512 << 10;

pub struct ObjectDecoder {
    builder: Builder,
    ops: Vec<Op>,
}

enum Builder {
    Documents { documents: DocumentsBuilder, outliner: Outliner, only: Option<Vec<String>> },
    Rows(Rows),
}

impl ObjectDecoder {
    pub fn new(columns: Option<&[Column]>, selection: &Selection) -> Self {
        let Some(columns) = columns else {
            let documents = DocumentsBuilder::with_capacity(0);
            let builder = Builder::Documents { documents, outliner: Outliner::default(), only: selection.only.clone() };
            return Self { builder, ops: Vec::new() };
        };
        let kept = || columns.iter().filter(|column| selection.keeps(&column.name));
        let own =
            columns.iter().filter(|column| !selection.file.is_empty() && !is_of_a_folder(column, &selection.folders));
        Self::of_rows(schema_of(kept()), kept().cloned().collect(), own.map(pointer_of).collect(), selection)
    }

    /// For columns that are the members of the same names.
    pub fn described(schema: &SchemaRef, selection: &Selection) -> Self {
        let columns = schema.fields().iter().map(|field| {
            let name = Name { value: field.name().clone(), ..Default::default() };
            Column { name, data_type: field.data_type().clone(), from: None, format: None }
        });
        Self::of_rows(schema.clone(), columns.collect(), Vec::new(), selection)
    }

    fn of_rows(schema: SchemaRef, columns: Vec<Column>, declared: Vec<Pointer>, selection: &Selection) -> Self {
        let rows = Rows::new(schema, &columns, declared, selection);
        Self { builder: Builder::Rows(rows), ops: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn last_op(&self) -> Option<Op> {
        self.ops.last().copied()
    }

    pub fn doubt_quotes(&mut self, doubts: bool) {
        if let Builder::Rows(rows) = &mut self.builder {
            rows.doubts_quotes = doubts;
        }
    }

    pub fn reads(&self, member: &[u8]) -> bool {
        match &self.builder {
            Builder::Documents { only, .. } => {
                only.as_ref().is_none_or(|only| only.iter().any(|name| name.as_bytes() == member))
            }
            Builder::Rows(rows) => rows.columns.iter().any(|(_, pointer, _)| pointer.first().as_bytes() == member),
        }
    }

    /// The columns that are read from this member. `None` if it is part of a document.
    pub fn columns_from(&self, member: &[u8]) -> Option<Vec<&str>> {
        match &self.builder {
            Builder::Documents { .. } => (!self.reads(member)).then(Vec::new),
            Builder::Rows(rows) => {
                let columns = rows.columns.iter().filter(|(_, pointer, _)| pointer.first().as_bytes() == member);
                Some(columns.map(|(column, ..)| column.name.as_str()).collect())
            }
        }
    }

    /// Adds a record with no JSON in between. `places` has the column, if any, of each of its schema's members.
    #[inline]
    pub fn push_typed(
        &mut self,
        op: Op,
        record: Datum<'_>,
        places: &[Option<usize>],
        scratch: &mut Scratch,
    ) -> Result<()> {
        if let Builder::Rows(rows) = &mut self.builder {
            rows.push_typed(record, places, scratch).inspect_err(|_| rows.rows.discard_row())?;
            self.ops.push(op);
        }
        Ok(())
    }

    /// Checks the object as it goes, and adds nothing if it fails. The text must be UTF-8.
    #[inline]
    pub fn push(&mut self, op: Op, object: &[u8]) -> Result<()> {
        self.push_object(op, object, false)
    }

    /// For an object that is a whole record. In a file, it must have one of the declared columns.
    #[inline]
    pub fn push_record(&mut self, object: &[u8]) -> Result<()> {
        self.push_object(Op::Insert, object, true)
    }

    #[inline]
    fn push_object(&mut self, op: Op, object: &[u8], needs_a_column: bool) -> Result<()> {
        match &mut self.builder {
            Builder::Documents { documents, only: Some(only), .. } => push_members(object, only, documents)?,
            Builder::Documents { documents, outliner, .. } => {
                outliner.push(object)?;
                documents.extend([object]);
                documents.end_document();
            }
            Builder::Rows(rows) => rows.push(object, needs_a_column).inspect_err(|_| rows.rows.discard_row())?,
        }
        self.ops.push(op);
        Ok(())
    }

    /// Adds a row from an object that has the key's columns under their own names, whatever `from` says.
    pub fn push_key(&mut self, op: Op, object: &[u8]) -> Result<()> {
        let point = |builder: &mut Builder, is_key: bool| {
            if let Builder::Rows(rows) = builder {
                rows.is_key = is_key;
                for (column, place, _) in &mut rows.columns {
                    *place = if is_key { Pointer::member(&column.name) } else { pointer_of(column) };
                }
            }
        };
        point(&mut self.builder, true);
        let pushed = self.push(op, object);
        point(&mut self.builder, false);
        pushed
    }

    pub fn names_never_seen(&self) -> Vec<&str> {
        if let Builder::Rows(rows) = &self.builder { rows.names_never_seen() } else { Vec::new() }
    }

    /// In the rows that `finish` would give.
    pub fn cut_times(&self) -> u64 {
        if let Builder::Rows(rows) = &self.builder { rows.rows.cut_times() } else { 0 }
    }

    pub fn is_full(&self) -> bool {
        match &self.builder {
            Builder::Documents { documents, .. } => {
                self.ops.len() >= BATCH_ROWS || documents.bytes.len() >= DOCUMENT_BYTES
            }
            Builder::Rows(rows) => rows.rows.is_full(),
        }
    }

    pub fn finish(&mut self) -> Result<Option<Batch>> {
        let mut details = Details::default();
        let data = match &mut self.builder {
            _ if self.ops.is_empty() => return Ok(None),
            Builder::Documents { documents, outliner, .. } => {
                outliner.finish(&mut details)?;
                let next = DocumentsBuilder::with_capacity(documents.bytes.len() + 4096);
                Data::Documents(std::mem::replace(documents, next).finish()?)
            }
            Builder::Rows(rows) => Data::Rows(rows.rows.finish()?),
        };
        Ok(Some(Batch { data, ops: std::mem::take(&mut self.ops), details }))
    }
}

fn push_members(object: &[u8], only: &[String], documents: &mut DocumentsBuilder) -> Result<()> {
    json::members(object).finish()?;
    documents.bytes.push(b'{');
    for member in json::members(object).flatten() {
        if only.iter().any(|name| member.is_named(name.as_bytes())) {
            documents.push_member(member.name, member.value);
        }
    }
    documents.close();
    Ok(())
}

//! JSON objects into batches, as documents or as rows.

use arrow_schema::{DataType, SchemaRef};

use tenon_core::json::{self, DocumentsBuilder, Outliner, Pointer};
use tenon_core::settings::{Column, ColumnFormat};
use tenon_core::{BATCH_ROWS, Batch, Context, Data, Details, Name, Op, Result, RowsBuilder, Value, text};

use crate::reader::{Selection, schema_of};
use crate::typed::{Datum, Scratch};
use crate::values::{ambiguous, may_be_base64, missing_key, mistyped, pointer_of, value_of};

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

struct Rows {
    rows: RowsBuilder,
    /// Each with its place in an object, and whether it must not be null.
    columns: Vec<(Column, Pointer, bool)>,
    /// Where in the current object each column's member lies.
    found: Vec<Option<std::ops::Range<usize>>>,
    /// Whether each column has been in any object. Empty until the first.
    seen: Vec<bool>,
    scratch: [Vec<u8>; 2],
    /// Whether a number in quotes may be Connect's bytes of a decimal.
    doubts_quotes: bool,
    /// Whether the object is a message's key, which may have been written out by its own schema.
    is_key: bool,
}

impl ObjectDecoder {
    pub fn new(columns: Option<&[Column]>, selection: &Selection) -> Self {
        let Some(columns) = columns else {
            let documents = DocumentsBuilder::with_capacity(0);
            let builder = Builder::Documents { documents, outliner: Outliner::default(), only: selection.only.clone() };
            return Self { builder, ops: Vec::new() };
        };
        let kept = || columns.iter().filter(|column| selection.keeps(&column.name));
        Self::of_rows(schema_of(kept()), kept().cloned(), selection)
    }

    /// For columns that are the members of the same names.
    pub fn described(schema: &SchemaRef, selection: &Selection) -> Self {
        let columns = schema.fields().iter().map(|field| {
            let name = Name { value: field.name().clone(), ..Default::default() };
            Column { name, data_type: field.data_type().clone(), from: None, format: None }
        });
        Self::of_rows(schema.clone(), columns, selection)
    }

    fn of_rows(schema: SchemaRef, columns: impl Iterator<Item = Column>, selection: &Selection) -> Self {
        let rows = Rows {
            found: vec![None; schema.fields().len()],
            rows: RowsBuilder::new(schema),
            columns: columns
                .map(|column| (column.clone(), pointer_of(&column), selection.requires(&column.name)))
                .collect(),
            seen: Vec::new(),
            scratch: Default::default(),
            doubts_quotes: false,
            is_key: false,
        };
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
        match &mut self.builder {
            Builder::Documents { documents, only: Some(only), .. } => push_members(object, only, documents)?,
            Builder::Documents { documents, outliner, .. } => {
                outliner.push(object)?;
                documents.extend([object]);
                documents.end_document();
            }
            Builder::Rows(rows) => rows.push(object).inspect_err(|_| rows.rows.discard_row())?,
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
        let Builder::Rows(Rows { columns, seen, .. }) = &self.builder else { return Vec::new() };
        let unseen = columns.iter().zip(seen).filter(|(_, seen)| !**seen);
        unseen.map(|((column, ..), _)| column.from.as_deref().unwrap_or(&column.name)).collect()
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

impl Rows {
    #[inline]
    fn push_typed(&mut self, record: Datum<'_>, places: &[Option<usize>], scratch: &mut Scratch) -> Result<()> {
        let Self { rows, columns, found, .. } = self;
        found.fill(None);
        record.each_field(|_, member, value| {
            let place = member.and_then(|member| *places.get(member)?).filter(|at| found[*at].is_none());
            let Some((at, value)) = place.zip(value) else { return Ok(()) };
            found[at] = Some(0..0);
            value.push_to(&mut rows.columns[at], scratch).within(format_args!("column `{}`", columns[at].0.name))
        })?;
        for (at, (column, _, is_required)) in columns.iter().enumerate().filter(|(at, _)| found[*at].is_none()) {
            if *is_required {
                return Err(missing_key(column));
            }
            rows.columns[at].push_null();
        }
        rows.end_row();
        Ok(())
    }

    fn push(&mut self, object: &[u8]) -> Result<()> {
        self.found.fill(None);
        let mut members = json::members(object);
        while let Some(member) = members.next().transpose()? {
            let end = members.offset();
            for ((_, pointer, _), found) in self.columns.iter().zip(&mut self.found) {
                if pointer.starts_at(&member) {
                    *found = Some(end - member.value.len()..end);
                }
            }
        }
        members.finish()?;

        let [unescaped, scratch] = &mut self.scratch;
        for (((column, pointer, required), found), values) in
            self.columns.iter().zip(&self.found).zip(&mut self.rows.columns)
        {
            match found.clone().and_then(|member| pointer.descend(&object[member])) {
                None | Some(b"null") if *required => return Err(missing_key(column)),
                None | Some(b"null") => values.push_null(),
                // `true` and `1234` happen to be base64.
                Some(value) if column.data_type == DataType::Binary && value[0] != b'"' => {
                    return Err(mistyped(value, column));
                }
                Some(value) if matches!(column.data_type, DataType::List(_)) => {
                    let mut items = json::items(value).ok_or_else(|| mistyped(value, column))?;
                    values.push_list(|list| {
                        items.try_for_each(|item| {
                            let parsed = match item {
                                b"null" => Some(Value::Null),
                                _ => json::text_of(item, unescaped)
                                    .and_then(|text| text::parse(text, list.data_type(), scratch)),
                            };
                            list.push(parsed.ok_or_else(|| mistyped(item, column))?)
                        })
                    })?;
                }
                Some(value) => {
                    let text = json::text_of(value, unescaped).ok_or_else(|| mistyped(value, column))?;
                    let is_quoted = value[0] == b'"';
                    let parsed = match &column.format {
                        None if self.doubts_quotes
                            && is_quoted
                            && column.data_type.is_numeric()
                            && may_be_base64(text) =>
                        {
                            return Err(ambiguous(text, column));
                        }
                        Some(ColumnFormat::Base64) if !is_quoted => text::parse(text, &column.data_type, scratch),
                        Some(ColumnFormat::Epoch(_)) if self.is_key && text::parse_integer(text).is_none() => {
                            text::parse(text, &column.data_type, scratch)
                        }
                        _ => value_of(text, column, scratch),
                    };
                    values.push(parsed.ok_or_else(|| mistyped(text, column))?)?;
                }
            }
        }
        self.seen.resize(self.found.len(), false);
        self.seen.iter_mut().zip(&self.found).for_each(|(seen, found)| *seen |= found.is_some());
        self.rows.end_row();
        Ok(())
    }
}

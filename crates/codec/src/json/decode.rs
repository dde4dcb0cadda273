//! JSON objects into batches, as documents or as rows.

use arrow_schema::DataType;

use tenon_core::json::{self, DocumentsBuilder, Outliner, Pointer};
use tenon_core::settings::Column;
use tenon_core::{BATCH_ROWS, Batch, Data, Details, Op, Result, RowsBuilder, Value, text};

use crate::reader::{Selection, schema_of};
use crate::values::{missing_key, mistyped, value_of};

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
}

pub fn pointer_of(column: &Column) -> Pointer {
    column.from.as_deref().map_or_else(|| Pointer::member(&column.name), Pointer::new)
}

impl ObjectDecoder {
    pub fn new(columns: Option<&[Column]>, selection: &Selection) -> Self {
        let builder = match columns {
            None => Builder::Documents {
                documents: DocumentsBuilder::with_capacity(0),
                outliner: Outliner::default(),
                only: selection.only.clone(),
            },
            Some(columns) => {
                let kept = || columns.iter().filter(|column| selection.keeps(&column.name));
                Builder::Rows(Rows {
                    rows: RowsBuilder::new(schema_of(kept())),
                    columns: kept()
                        .map(|column| (column.clone(), pointer_of(column), selection.requires(&column.name)))
                        .collect(),
                    found: vec![None; kept().count()],
                    seen: Vec::new(),
                    scratch: Default::default(),
                })
            }
        };
        Self { builder, ops: Vec::new() }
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

    /// Adds a delete from an object that has the key's columns under their own names, whatever `from` says.
    pub fn push_key(&mut self, object: &[u8]) -> Result<()> {
        let point = |builder: &mut Builder, pointer: fn(&Column) -> Pointer| {
            if let Builder::Rows(rows) = builder {
                rows.columns.iter_mut().for_each(|(column, place, _)| *place = pointer(column));
            }
        };
        point(&mut self.builder, |column| Pointer::member(&column.name));
        let pushed = self.push(Op::Delete, object);
        point(&mut self.builder, pointer_of);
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
                    values.push(value_of(text, column, scratch).ok_or_else(|| mistyped(text, column))?)?;
                }
            }
        }
        self.seen.resize(self.found.len(), false);
        self.seen.iter_mut().zip(&self.found).for_each(|(seen, found)| *seen |= found.is_some());
        self.rows.end_row();
        Ok(())
    }
}

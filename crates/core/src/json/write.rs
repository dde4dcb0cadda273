use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};

use super::scan::next_special;
use crate::text::ScalarColumn;
use crate::types::TextKind;
use crate::{Context, Error, Result};

#[inline]
pub fn write_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(next_special(text, 0));
        out.extend_from_slice(plain);
        let Some((&special, rest)) = rest.split_first() else { break };
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => drop(write!(out, "\\u{special:04x}")),
        }
        text = rest;
    }
    out.push(b'"');
}

/// A column with its type resolved once, ready to write values as JSON.
pub struct JsonColumn<'a> {
    nulls: Option<&'a NullBuffer>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Raw(&'a StringArray),
    Text(&'a StringArray),
    Bare(ScalarColumn<'a>),
    Quoted(ScalarColumn<'a>),
    /// Bare, but quoted if it is NaN or infinite, which JSON has no numbers for.
    Float(ScalarColumn<'a>),
    List(&'a [i32], Box<JsonColumn<'a>>),
    Map(&'a [i32], Box<JsonColumn<'a>>, Box<JsonColumn<'a>>),
    Struct(RowEncoder<'a>),
}

impl<'a> JsonColumn<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let kind = match array.data_type() {
            DataType::Utf8 => Kind::Text(array.as_string()),
            DataType::Float32 | DataType::Float64 => Kind::Float(ScalarColumn::new(array)?),
            DataType::Boolean | DataType::Int32 | DataType::Int64 | DataType::Decimal128(..) => {
                Kind::Bare(ScalarColumn::new(array)?)
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Kind::List(list.value_offsets(), Box::new(Self::new(list.values())?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Kind::Map(map.value_offsets(), Box::new(Self::new(map.keys())?), Box::new(Self::new(map.values())?))
            }
            DataType::Struct(fields) => Kind::Struct(RowEncoder::new(fields, array.as_struct().columns())?),
            _ => Kind::Quoted(ScalarColumn::new(array)?),
        };
        Ok(Self { nulls: array.nulls(), kind })
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.kind {
            _ if self.is_null(row) => out.extend_from_slice(b"null"),
            Kind::Raw(array) => out.extend_from_slice(array.value(row).as_bytes()),
            Kind::Text(array) => write_string(array.value(row).as_bytes(), out),
            Kind::Bare(column) => column.write(row, out),
            Kind::Quoted(column) => {
                out.push(b'"');
                column.write(row, out);
                out.push(b'"');
            }
            Kind::Float(column) => {
                let start = out.len();
                column.write(row, out);
                if !out.last().is_some_and(u8::is_ascii_digit) {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            }
            Kind::List(offsets, items) => enclose(*b"[]", span(offsets), out, |item, out| items.write(item, out)),
            Kind::Map(offsets, keys, values) => enclose(*b"{}", span(offsets), out, |entry, out| {
                let mut key = Vec::new();
                keys.write_unquoted(entry, &mut key);
                write_string(&key, out);
                out.push(b':');
                values.write(entry, out);
            }),
            Kind::Struct(fields) => fields.write(row, out),
        }
    }

    fn write_unquoted(&self, row: usize, out: &mut Vec<u8>) {
        match &self.kind {
            Kind::Text(array) => out.extend_from_slice(array.value(row).as_bytes()),
            Kind::Quoted(column) | Kind::Float(column) => column.write(row, out),
            _ => self.write(row, out),
        }
    }
}

#[inline]
fn enclose(brackets: [u8; 2], items: Range<usize>, out: &mut Vec<u8>, write: impl Fn(usize, &mut Vec<u8>)) {
    out.push(brackets[0]);
    for item in items.clone() {
        if item > items.start {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(brackets[1]);
}

/// Writes rows as JSON objects.
pub struct RowEncoder<'a> {
    /// Each column with its `"name":`.
    members: Vec<(Vec<u8>, JsonColumn<'a>)>,
}

impl<'a> RowEncoder<'a> {
    pub fn new(fields: &Fields, columns: &'a [ArrayRef]) -> Result<Self> {
        Self::of(fields.iter().map(|field| &**field).zip(columns))
    }

    pub fn of<'f>(columns: impl Iterator<Item = (&'f Field, &'a ArrayRef)>) -> Result<Self> {
        let members = columns.map(|(field, array)| {
            let mut label = Vec::new();
            write_string(field.name().as_bytes(), &mut label);
            label.push(b':');
            let column = match TextKind::of(field) {
                Some(TextKind::Json) => JsonColumn { nulls: array.nulls(), kind: Kind::Raw(array.as_string()) },
                _ => JsonColumn::new(array).within(format_args!("column `{}`", field.name()))?,
            };
            Ok((label, column))
        });
        Ok(Self { members: members.collect::<Result<_>>()? })
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        enclose(*b"{}", 0..self.members.len(), out, |column, out| self.write_member(column, row, out));
    }

    #[inline]
    pub fn write_member(&self, column: usize, row: usize, out: &mut Vec<u8>) {
        let (label, column) = &self.members[column];
        out.extend_from_slice(label);
        column.write(row, out);
    }

    /// Whether the value came from a JSON object that had no such member.
    pub fn is_absent(&self, column: usize, row: usize) -> bool {
        let (_, column) = &self.members[column];
        matches!(column.kind, Kind::Raw(_)) && column.is_null(row)
    }
}

/// Builds a batch of documents in place: append one to `bytes`, then call `end_document`.
pub struct DocumentsBuilder {
    pub bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl DocumentsBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), offsets: vec![0] }
    }

    /// Writes the comma that the next member of the open object needs, unless it is the first.
    #[inline]
    pub fn start_member(&mut self) {
        if self.bytes.trim_ascii_end().last() != Some(&b'{') {
            self.bytes.push(b',');
        }
    }

    #[inline]
    pub fn extend<const N: usize>(&mut self, parts: [&[u8]; N]) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
    }

    /// The name has its quotes.
    #[inline]
    pub fn push_member(&mut self, name: &[u8], value: &[u8]) {
        self.start_member();
        self.extend([name, b":", value]);
    }

    /// Ends the open object, and with it the document.
    #[inline]
    pub fn close(&mut self) {
        self.bytes.push(b'}');
        self.end_document();
    }

    /// Appends a document without its closing brace, so that members can follow.
    #[inline]
    pub fn reopen(&mut self, document: &[u8]) {
        self.bytes.extend_from_slice(document.strip_suffix(b"}").unwrap_or(document));
    }

    #[inline]
    pub fn end_document(&mut self) {
        self.offsets.push(self.bytes.len() as i32);
    }

    pub fn finish(self) -> Result<BinaryArray> {
        if self.bytes.len() > i32::MAX as usize {
            return Err(
                Error::failed("one batch of documents grew past 2 GiB").with_help("select fewer or smaller columns")
            );
        }
        Ok(BinaryArray::try_new(OffsetBuffer::new(self.offsets.into()), self.bytes.into(), None)?)
    }
}

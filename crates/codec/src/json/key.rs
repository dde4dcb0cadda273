//! Message keys from primary keys: the bare text of a lone column, and otherwise a JSON object.

use arrow_array::{Array, ArrayRef, BinaryArray};
use tenon_core::json::{self, Pointer, RowEncoder};
use tenon_core::text::TextColumn;
use tenon_core::{Batch, Data, Result};

pub enum KeyEncoder<'a> {
    None,
    Column(&'a ArrayRef, TextColumn<'a>),
    Columns(RowEncoder<'a>),
    Member(&'a BinaryArray, Pointer),
    Members(&'a BinaryArray, &'a [String]),
}

impl<'a> KeyEncoder<'a> {
    pub fn new(batch: &'a Batch, key: &'a [String], always_object: bool) -> Result<Self> {
        Ok(match (&batch.data, key) {
            (_, []) => Self::None,
            (Data::Documents(documents), [name]) if !always_object => Self::Member(documents, Pointer::member(name)),
            (Data::Documents(documents), names) => Self::Members(documents, names),
            (Data::Rows(rows), names) => {
                let columns =
                    names.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?;
                match columns[..] {
                    [at] if !always_object => Self::Column(rows.column(at), TextColumn::new(rows.column(at))?),
                    _ => Self::Columns(RowEncoder::of(
                        columns.iter().map(|&at| (rows.schema_ref().field(at), rows.column(at))),
                    )?),
                }
            }
        })
    }

    #[inline]
    pub fn key<'k>(&'k self, row: usize, scratch: &'k mut Vec<u8>) -> Option<&'k [u8]> {
        scratch.clear();
        match self {
            Self::None => return None,
            Self::Column(column, text) => column.is_valid(row).then(|| text.write(row, scratch))?,
            Self::Columns(encoder) => encoder.write(row, scratch),
            Self::Member(documents, pointer) => {
                return json::text_of(pointer.find(documents.value(row)).filter(|value| *value != b"null")?, scratch);
            }
            Self::Members(documents, names) => {
                for name in *names {
                    scratch.push(if scratch.is_empty() { b'{' } else { b',' });
                    json::write_string(name.as_bytes(), scratch);
                    scratch.push(b':');
                    scratch.extend_from_slice(Pointer::member(name).find(documents.value(row))?);
                }
                scratch.push(b'}');
            }
        }
        Some(scratch)
    }
}

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use tenon_core::json::texts_of;
use tenon_core::types::{self, TextKind};
use tenon_core::{Error, Keys, Result};

use super::index::Index;
use super::join::{Join, Output};
use super::key::Misfit;
use super::numbers::Spelling;
use super::settings::MESSAGE_KEY;
use super::{Duplicates, OnChange, documents};
use crate::compare::comparison;

/// One load of a reference, indexed and projected for one join.
pub struct Image {
    index: Index,
    /// Whether decimal keys are held as 64-bit integers, as `BIGINT UNSIGNED` ones nearly always can be.
    narrowed: bool,
    pub(super) payload: Vec<ArrayRef>,
    /// Kept only if the join repairs, to tell what the next load has changed.
    pub(super) keys: Vec<ArrayRef>,
    pub(super) spellings: Vec<Spelling>,
    /// Whether any key has more than one row.
    pub(super) has_repeats: bool,
}

impl Image {
    /// Shares the columns of `reference` where it can.
    pub fn build(join: &Join, reference: &RecordBatch) -> Result<Self> {
        let column = |field: &Field| column_of(reference, field);
        let (keys, spellings) = join.reference_keys(column, Misfit::Fail)?;
        let payload = payload(join, reference.num_rows(), column)?;

        let narrow = narrow(&keys).filter(|narrow| narrow.as_array().null_count() == keys[0].null_count());
        let narrowed = narrow.is_some();
        let differs = comparison(&payload, &payload)?;
        let mut has_repeats = false;
        let mut duplicate = None;
        let index = Index::build(narrow.map_or_else(|| Keys::encode(&keys), Ok)?, &mut |kept, row| {
            has_repeats = true;
            if join.settings.fails_on_duplicates() && differs(kept as usize, row as usize) {
                duplicate.get_or_insert(row as usize);
            }
            if join.settings.duplicates == Duplicates::Last { row } else { kept }
        });
        if let Some(row) = duplicate {
            return Err(join.duplicate(&join.key_of_row(column, row)?));
        }
        let keys = if join.settings.on_change == OnChange::Repair { keys } else { Vec::new() };
        Ok(Self { index, narrowed, payload, keys, spellings, has_repeats })
    }

    pub fn memory_size(&self) -> usize {
        self.index.memory_size() + memory_size(&self.payload) + memory_size(&self.keys)
    }

    /// The most bytes that a hit adds.
    pub fn widest_row(&self) -> usize {
        widest_row(&self.payload)
    }

    /// None if they are integers.
    pub(super) fn byte_keys(&self) -> impl Iterator<Item = &[u8]> {
        let keys = if let Index::Bytes { keys, .. } = &self.index { Some(keys) } else { None };
        keys.into_iter().flatten().flatten()
    }

    pub(super) fn probe(&self, keys: &[ArrayRef], asked: &BooleanBuffer) -> Result<UInt32Array> {
        let narrow = self.narrowed.then(|| narrow(keys)).flatten();
        Ok(self.index.probe(&narrow.map_or_else(|| Keys::encode(keys), Ok)?, asked))
    }
}

pub(super) fn column_of(reference: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    let found = reference.column_by_name(field.name()).filter(|found| found.data_type() == field.data_type());
    found.cloned().ok_or_else(|| {
        let name = field.name();
        let data_type = types::name(field.data_type());
        Error::failed(format!("it no longer has the {data_type} column `{name}`"))
            .with_help("restore the column, or restart to take up the new columns")
    })
}

/// What a hit adds. For rows, the selected columns. For documents, one column that holds each row's
/// selection as a JSON object, so that a hit costs one copy.
pub(super) fn payload(join: &Join, rows: usize, column: impl Fn(&Field) -> Result<ArrayRef>) -> Result<Vec<ArrayRef>> {
    let selected = join.selected.iter().map(|selected| column(&selected.reference)).collect::<Result<Vec<_>>>()?;
    match join.output {
        _ if selected.is_empty() => Ok(selected),
        Output::Documents => Ok(vec![Arc::new(documents::render(join, &selected, rows)?)]),
        Output::Rows { .. } => {
            let columns = join.selected.iter().zip(selected).map(|(selected, column)| {
                let is_json = TextKind::of(&selected.reference) == Some(TextKind::Json);
                match column.as_binary_opt::<i32>().filter(|_| selected.reference.name() == MESSAGE_KEY) {
                    Some(keys) => {
                        Ok(Arc::new(StringArray::from_iter(keys.iter().map(|key| key.map(String::from_utf8_lossy))))
                            as _)
                    }
                    None if is_json => texts_of(&column),
                    None => Ok(column),
                }
            });
            columns.collect()
        }
    }
}

pub(super) fn memory_size(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| column.get_array_memory_size()).sum()
}

/// Counts text, bytes and items; nothing else is large.
pub(super) fn widest_row(payload: &[ArrayRef]) -> usize {
    let widest = |column: &ArrayRef| match byte_offsets(column) {
        Some(offsets) => offsets.lengths().max(),
        None if column.data_type().is_nested() => (0..column.len()).map(|row| bytes_of(column, row..row + 1)).max(),
        None => None,
    };
    payload.iter().filter_map(widest).sum()
}

fn byte_offsets(column: &dyn Array) -> Option<&OffsetBuffer<i32>> {
    column.as_binary_opt().map(|bytes| bytes.offsets()).or(column.as_string_opt().map(|text| text.offsets()))
}

fn bytes_of(column: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match column.data_type() {
        DataType::List(_) => bytes_of(column.as_list::<i32>().values(), within(column.as_list::<i32>().offsets())),
        DataType::Map(..) => bytes_of(column.as_map().entries(), within(column.as_map().offsets())),
        DataType::Struct(_) => column.as_struct().columns().iter().map(|member| bytes_of(member, rows.clone())).sum(),
        _ => rows.len() * 8 + byte_offsets(column).map_or(0, |offsets| within(offsets).len()),
    }
}

/// A lone decimal key as integers, with null for those that do not fit.
fn narrow(keys: &[ArrayRef]) -> Option<Keys> {
    let [key] = keys else { return None };
    matches!(key.data_type(), DataType::Decimal128(..)).then(|| {
        Keys::Int(key.as_primitive::<Decimal128Type>().unary_opt::<_, Int64Type>(|value| value.try_into().ok()))
    })
}

//! Brings the two sides of a key to one type, so that equal keys have equal bytes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::new_null_array;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use tenon_core::collation::{Collation, Rule};
use tenon_core::text::TextColumn;
use tenon_core::types::{self, TextKind};
use tenon_core::{Batch, ColumnBuilder, Detail, Error, Keys, Result, Value, json, text};

use super::KeyPair;

/// How one pair of `on` is compared.
#[derive(Clone, Debug)]
pub struct KeyForm {
    compared_as: DataType,
    fold_case: bool,
    collation: Option<Arc<Collation>>,
    /// Whether neither side has a type.
    is_untyped: bool,
}

/// What becomes of an untyped value that is not of the key's type.
#[derive(Clone, Copy, PartialEq)]
pub enum Misfit {
    Miss,
    Fail,
}

fn is_untyped(field: &Field) -> bool {
    matches!(TextKind::of(field), Some(TextKind::Untyped | TextKind::Json))
}

/// The digits after the point, if it is an exact number.
fn scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Int32 | DataType::Int64 => Some(0),
        DataType::Decimal128(_, scale) => Some(*scale),
        _ => None,
    }
}

/// Numbers that no decimal holds compare by their shortest spelling. Returns whether this pair has to.
fn compares_as_spelled_numbers(pair: &KeyPair, event: &Field, reference: &Field) -> bool {
    let is_spelled = |field: &Field| TextKind::of(field) == Some(TextKind::Number);
    let is_numeric = pair.collation.as_ref().is_some_and(|collation| collation.is_numeric());
    let may_be_number = |field: &Field| is_spelled(field) || field.data_type().is_numeric();
    is_numeric || is_spelled(reference) || (is_spelled(event) && (may_be_number(reference) || is_untyped(reference)))
}

impl KeyForm {
    pub fn new(pair: &KeyPair, event: &Field, reference: &Field, ignore_case: bool) -> Result<Self> {
        if compares_as_spelled_numbers(pair, event, reference)
            && (event.data_type().is_numeric() || *event.data_type() == DataType::Utf8)
        {
            let collation = Some(Arc::new(Collation::new("", Rule::Numeric)));
            return Ok(Self { compared_as: DataType::Utf8, fold_case: false, collation, is_untyped: false });
        }
        for (name, field) in [(&pair.event, event), (&pair.reference, reference)] {
            if !Keys::supports(field.data_type()) {
                let message = format!("`{name}` is a {}, which cannot be a key", types::name(field.data_type()));
                return Err(Error::spec(name.span, message).with_help("join on an integer, a decimal or text"));
            }
        }
        let compared_as = match (event.data_type(), reference.data_type()) {
            (typed, _) if is_untyped(reference) => typed.clone(),
            (_, typed) if is_untyped(event) => typed.clone(),
            (DataType::Int32 | DataType::Int64, DataType::Int32 | DataType::Int64) => DataType::Int64,
            (left, right) if let Some((left, right)) = scale(left).zip(scale(right)) => {
                DataType::Decimal128(38, left.max(right))
            }
            (left, right) if left == right => left.clone(),
            (left, right) => return Err(mismatch(pair, left, right)),
        };
        let is_text = compared_as == DataType::Utf8;
        let collation = pair.collation.clone().filter(|_| is_text);
        Ok(Self {
            fold_case: ignore_case && is_text && !collation.as_ref().is_some_and(|own| own.ignores_case()),
            is_untyped: is_untyped(event) && is_untyped(reference),
            compared_as,
            collation,
        })
    }

    pub fn collation(&self) -> Option<&Collation> {
        self.collation.as_deref()
    }

    /// Whether texts that differ can be one key.
    pub fn is_loose(&self) -> bool {
        self.fold_case || self.collation.is_some()
    }

    pub fn is_untyped(&self) -> bool {
        self.is_untyped
    }

    /// Whether equal keys have equal bytes under both.
    pub fn encodes_as(&self, other: &Self) -> bool {
        let ours = &self.compared_as;
        let theirs = &other.compared_as;
        ours == theirs || types::widens(ours, theirs) || types::widens(theirs, ours)
    }

    pub fn is_text(&self) -> bool {
        self.compared_as == DataType::Utf8
    }

    pub fn type_name(&self) -> String {
        types::name(&self.compared_as)
    }

    /// Its bytes in a key of several parts, unless they vary.
    pub fn width(&self) -> Option<usize> {
        match self.compared_as {
            DataType::Utf8 | DataType::Binary => None,
            DataType::Decimal128(..) | DataType::FixedSizeBinary(_) => Some(16),
            _ => Some(8),
        }
    }

    pub fn folds_case(&self) -> bool {
        self.fold_case
    }

    pub fn convert(&self, field: &Field, column: &ArrayRef, misfit: Misfit) -> Result<ArrayRef> {
        let is_json = TextKind::of(field) == Some(TextKind::Json);
        Ok(match (column.data_type(), &self.compared_as) {
            (DataType::Utf8, wanted) if is_json || self.is_loose() || *wanted != DataType::Utf8 => {
                let values = column.as_string::<i32>().iter().map(|value| value.map(str::as_bytes));
                self.parse_all(values, is_json, misfit)?
            }
            (own, DataType::Utf8) if own.is_numeric() => self.parse_all(spelled(column)?.iter(), false, misfit)?,
            (own, DataType::Decimal128(_, wanted)) => at_scale(column, scale(own).unwrap_or(*wanted), *wanted)?,
            _ => column.clone(),
        })
    }

    /// For message keys, which are untyped and need not be UTF-8.
    pub fn convert_bytes(&self, keys: &ArrayRef, misfit: Misfit) -> Result<ArrayRef> {
        match self.compared_as {
            DataType::Utf8 | DataType::Binary if !self.is_loose() => Ok(keys.clone()),
            _ => self.parse_all(keys.as_binary::<i32>().iter(), false, misfit),
        }
    }

    /// Reads untyped values: text, or JSON as it was written.
    pub fn parse_all<'a>(
        &self,
        values: impl Iterator<Item = Option<&'a [u8]>>,
        is_json: bool,
        misfit: Misfit,
    ) -> Result<ArrayRef> {
        // Text and bytes are the same as keys, and bytes need no check.
        let mut keys =
            ColumnBuilder::new(if self.compared_as == DataType::Utf8 { &DataType::Binary } else { &self.compared_as });
        let mut unescaped = Vec::new();
        let mut scratch = Vec::new();
        let mut collated = Vec::new();
        for value in values {
            let Some(value) = value.filter(|value| !is_json || *value != b"null") else {
                keys.push_null();
                continue;
            };
            // The commonest key of all, which reads the same in text and in JSON.
            if let (DataType::Int64, Some(b'0'..=b'9')) = (&self.compared_as, value.first())
                && let Some(number) = text::parse_integer(value)
            {
                keys.push(Value::Int(number))?;
                continue;
            }
            let text = match value.first() {
                Some(b'{' | b'[') if is_json => None,
                _ if is_json => json::text_of(value, &mut unescaped),
                _ => Some(value),
            };
            let key = text.and_then(|text| match &self.collation {
                Some(collation) => {
                    collated.clear();
                    collation
                        .write_key(if self.fold_case { fold_case(text, &mut scratch) } else { text }, &mut collated);
                    Some(Value::Bytes(&collated))
                }
                None if self.fold_case => Some(Value::Bytes(fold_case(text, &mut scratch))),
                None => text::parse(text, &self.compared_as, &mut scratch)
                    .or_else(|| tenon_core::saved::parse_time(text, &self.compared_as)),
            });
            match key {
                Some(key) => keys.push(key)?,
                None if misfit == Misfit::Miss => keys.push_null(),
                None => {
                    let value = text::excerpt(value);
                    let wanted = types::name(&self.compared_as);
                    return Err(Error::failed(format!("`{value}` is not a {wanted}, as the event's key is"))
                        .with_help("correct or remove that row of the reference"));
                }
            }
        }
        keys.finish()
    }
}

/// A number that overflows is null, since the other side cannot hold it.
fn at_scale(column: &ArrayRef, own: i8, wanted: i8) -> Result<ArrayRef> {
    let mut numbers = match column.data_type() {
        DataType::Int32 => column.as_primitive::<Int32Type>().unary(i128::from),
        DataType::Int64 => column.as_primitive::<Int64Type>().unary(i128::from),
        _ => column.as_primitive::<Decimal128Type>().clone(),
    };
    if own < wanted {
        numbers = numbers.unary_opt(|number| number.checked_mul(10i128.checked_pow((wanted - own) as u32)?));
    }
    Ok(Arc::new(numbers.with_precision_and_scale(38, wanted)?))
}

fn spelled(column: &ArrayRef) -> Result<BinaryArray> {
    let text = TextColumn::new(column)?;
    let mut texts = ColumnBuilder::new(&DataType::Binary);
    let mut value = Vec::new();
    for row in 0..column.len() {
        value.clear();
        texts.push(column.is_valid(row).then(|| text.write(row, &mut value)).map(|()| &value[..]).into())?;
    }
    Ok(texts.finish()?.as_binary().clone())
}

pub(super) fn fold_case<'a>(text: &[u8], folded: &'a mut Vec<u8>) -> &'a [u8] {
    folded.clear();
    if text.is_ascii() {
        folded.extend(text.iter().map(u8::to_ascii_lowercase));
    } else {
        for letter in caseless::Caseless::default_case_fold(String::from_utf8_lossy(text).chars()) {
            folded.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    folded
}

fn mismatch(pair: &KeyPair, event: &DataType, reference: &DataType) -> Error {
    let event_type = types::name(event);
    let reference_type = types::name(reference);
    let KeyPair { event: event_name, reference: name, .. } = pair;
    let cast = match event {
        DataType::Utf8 => format!("CAST({name} AS TEXT), or AS CHAR if the database refuses that"),
        DataType::Int32 | DataType::Int64 => {
            format!("CAST({name} AS BIGINT), or AS SIGNED if the database refuses that")
        }
        _ => format!("CAST({name} AS {})", event_type.to_uppercase()),
    };
    let message =
        format!("the key `{event_name}` is a {event_type}, and the reference's `{name}` is a {reference_type}");
    Error::spec(event_name.span, message)
        .with_help(format!("cast it in the query: {cast}; for a file, declare it as {event_type} in `columns`"))
}

/// Converted keys as bytes, whatever their type.
pub(super) fn as_bytes(columns: &[ArrayRef]) -> Result<BinaryArray> {
    bytes_of(Keys::encode(columns)?)
}

pub(super) fn bytes_of(keys: Keys) -> Result<BinaryArray> {
    Ok(match keys {
        Keys::Bytes(keys) => keys,
        Keys::Int(keys) => BinaryArray::try_new(
            OffsetBuffer::from_repeated_length(8, keys.len()),
            keys.values().inner().clone(),
            keys.nulls().cloned(),
        )?,
    })
}

/// Each as it was sent.
pub fn raw_message_keys(batch: &Batch) -> ArrayRef {
    batch.details.get(Detail::Key).cloned().unwrap_or_else(|| new_null_array(&DataType::Binary, batch.len()))
}

/// What each says, where the source has decoded them.
pub fn message_keys(batch: &Batch) -> ArrayRef {
    batch.details.get(Detail::KeyText).cloned().unwrap_or_else(|| raw_message_keys(batch))
}

//! Numbers among keys that have no type on either side.
//!
//! Such keys are text, so `041` is not `41`, nor `1.10` `1.1`. But a JSON number is a number, and a spreadsheet writes a
//! column of whole ones with `.0`. So a key that misses as it is written is tried again as the reference would spell it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field};
use tenon_core::types::TextKind;
use tenon_core::{Batch, ColumnBuilder, Data, Result, json, text};

use super::Join;
use super::join::EventKey;

/// How the values of a reference's key column are written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spelling {
    kind: Kind,
    /// The JSON strings such as `"1.1"`. Among numbers they look like one, and stay text.
    fractions: HashSet<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Kind {
    /// There is no value yet.
    #[default]
    Unknown,
    /// Some are JSON numbers, whatever the others are.
    Json,
    Whole,
    PointZero,
    Text,
}

impl Kind {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, only) | (only, Self::Unknown) => only,
            (Self::Json, _) | (_, Self::Json) => Self::Json,
            _ if self == other => self,
            _ => Self::Text,
        }
    }
}

impl Spelling {
    pub fn of(field: &Field, column: &ArrayRef) -> Self {
        let is_json = TextKind::of(field) == Some(TextKind::Json);
        let mut scratch = Vec::new();
        let mut all = Self::default();
        for value in bytes(column).iter().flatten().filter(|value| !is_json || *value != b"null") {
            let text = if is_json { json::text_of(value, &mut scratch).unwrap_or(value) } else { value };
            let kind = match text.strip_suffix(b".0") {
                _ if is_json && is_json_number(value) => Kind::Json,
                Some(whole) if is_whole(whole) => Kind::PointZero,
                None if is_whole(text) => Kind::Whole,
                _ => Kind::Text,
            };
            all.kind = all.kind.and(kind);
            match kind {
                Kind::Text if !is_json => break,
                Kind::Text if is_decimal(text) => _ = all.fractions.insert(text.to_vec()),
                _ => {}
            }
        }
        all
    }

    /// Returns whether that changes how numbers are looked for.
    pub fn add(&mut self, more: Self) -> bool {
        self.fractions.extend(more.fractions);
        let kind = self.kind.and(more.kind);
        std::mem::replace(&mut self.kind, kind) != kind
    }
}

fn bytes(column: &ArrayRef) -> BinaryArray {
    match column.as_string_opt::<i32>() {
        Some(text) => text.clone().into(),
        None => column.as_binary_opt().cloned().unwrap_or_else(|| BinaryArray::new_null(column.len())),
    }
}

fn is_json_number(value: &[u8]) -> bool {
    matches!(value, [b'-' | b'0'..=b'9', ..])
}

/// With no needless zero before it.
fn is_whole(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    matches!(digits, [b'0'] | [b'1'..=b'9', ..]) && digits.iter().all(u8::is_ascii_digit)
}

/// A code such as `1E5` or `041` is not.
fn is_decimal(text: &[u8]) -> bool {
    let mut parts = text.splitn(2, |byte| *byte == b'.');
    parts.next().is_some_and(is_whole)
        && parts.all(|digits| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
}

/// A reference's column, with each JSON number in its shortest form.
pub fn with_shortest_json_numbers(field: &Field, column: &ArrayRef) -> Result<ArrayRef> {
    let values = bytes(column);
    let is_long = |value: &[u8]| is_json_number(value) && !is_whole(value);
    if TextKind::of(field) != Some(TextKind::Json) || !values.iter().flatten().any(is_long) {
        return Ok(column.clone());
    }
    let mut shortened = ColumnBuilder::new(&DataType::Utf8);
    let mut number = Vec::new();
    for value in &values {
        number.clear();
        let value = value.map(|value| if text::write_shortest_number(value, &mut number) { &number } else { value });
        shortened.push(value.into())?;
    }
    shortened.finish()
}

impl Join {
    /// The events' keys, with the missed numbers spelled as the reference would. `None` if that changes none.
    pub(super) fn respelled(
        &self,
        batch: &Batch,
        keys: &[ArrayRef],
        missed: &BooleanBuffer,
        spellings: &[Spelling],
    ) -> Option<Vec<ArrayRef>> {
        let mut respelled = None;
        for (part, (key, spelling)) in self.keys.iter().zip(spellings).enumerate() {
            if !key.form.is_untyped() {
                continue;
            }
            let is_number = |event: usize| match (&key.event, &batch.data) {
                (EventKey::Member(pointer), Data::Documents(events)) => {
                    pointer.find(events.value(event)).is_some_and(is_json_number)
                }
                _ => false,
            };
            let written = bytes(&keys[part]);
            let respell = |event: usize| {
                let written = written.value(event);
                let mut number = Vec::new();
                let may_differ = is_json_number(written) && (spelling.kind == Kind::PointZero || !is_whole(written));
                if !(may_differ && text::write_shortest_number(written, &mut number)) {
                    return None;
                }
                let is_among_numbers = spelling.kind != Kind::Text && !spelling.fractions.contains(&number);
                if !((is_among_numbers && is_decimal(written)) || is_number(event)) {
                    return None;
                }
                if spelling.kind == Kind::PointZero {
                    number.extend_from_slice(b".0");
                }
                (number != written).then_some(number)
            };
            if missed.set_indices().any(|event| respell(event).is_some()) {
                let values = written.iter().enumerate().map(|(event, written)| {
                    missed.value(event).then(|| respell(event)).flatten().or_else(|| written.map(<[u8]>::to_vec))
                });
                respelled.get_or_insert_with(|| keys.to_vec())[part] = Arc::new(BinaryArray::from_iter(values));
            }
        }
        respelled
    }
}

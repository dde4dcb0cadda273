//! Lookup keys as message keys, for notifications and `rekey`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use tenon_core::text::TextColumn;
use tenon_core::{Batch, ColumnBuilder, Data, Detail, Result, Value, json};

use super::Join;
use super::join::{EventKey, wrong_shape};

/// Appends one part of an event's key, and returns whether the event has it.
type WritePart<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> bool + 'a>;

impl Join {
    /// The key of each wanted event as it was written: its text, or for several columns a JSON array of texts.
    pub fn key_texts(&self, batch: &Batch, wanted: &BooleanBuffer) -> Result<BinaryArray> {
        let mut parts = self.keys.iter().map(|key| part_writer(&key.event, batch)).collect::<Result<Vec<_>>>()?;
        let mut keys = ColumnBuilder::new(&DataType::Binary);
        let mut key = Vec::new();
        let mut part = Vec::new();
        for event in 0..batch.len() {
            key.clear();
            let is_whole = match parts.as_mut_slice() {
                _ if !wanted.value(event) => false,
                [only] => only(event, &mut key),
                several => {
                    let is_whole = several.iter_mut().all(|write| {
                        part.clear();
                        let is_present = write(event, &mut part);
                        key.push(if key.is_empty() { b'[' } else { b',' });
                        json::write_string(&part, &mut key);
                        is_present
                    });
                    key.push(b']');
                    is_whole
                }
            };
            keys.push(if is_whole { Value::Bytes(&key) } else { Value::Null })?;
        }
        Ok(keys.finish()?.as_binary().clone())
    }
}

pub(super) fn part_writer<'a>(key: &'a EventKey, batch: &'a Batch) -> Result<WritePart<'a>> {
    Ok(match (key, &batch.data) {
        (EventKey::MessageKey, _) => {
            let is_decoded = batch.details.get(Detail::KeyText).is_some();
            let keys = batch.details.bytes(if is_decoded { Detail::KeyText } else { Detail::Key });
            Box::new(move |event, out| keys(event).map(|key| out.extend_from_slice(key)).is_some())
        }
        (EventKey::Column(at), Data::Rows(rows)) => {
            let column = rows.column(*at);
            let text = TextColumn::new(rows.column(*at))?;
            Box::new(move |event, out| column.is_valid(event).then(|| text.write(event, out)).is_some())
        }
        (EventKey::Member(pointer), Data::Documents(documents)) => {
            let mut scratch = Vec::new();
            Box::new(move |event, out| {
                let value =
                    pointer.find(documents.value(event)).filter(|value| !matches!(value, [b'{' | b'[' | b'n', ..]));
                value
                    .and_then(|value| json::text_of(value, &mut scratch))
                    .map(|text| out.extend_from_slice(text))
                    .is_some()
            })
        }
        _ => return Err(wrong_shape()),
    })
}

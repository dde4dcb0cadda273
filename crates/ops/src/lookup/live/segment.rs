//! One batch of a live reference's changes, as a join needs them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::NullBuffer;
use arrow_schema::Field;
use arrow_select::concat::concat;
use tenon_core::{Batch, Data, Detail, Result, now_millis};

use crate::lookup::join::Identity;
use crate::lookup::key::{Misfit, as_bytes, message_keys};
use crate::lookup::{Join, MESSAGE_KEY, documents, image};

/// A segment's number, and a row of it.
pub type Place = (u32, u32);

pub struct Segment {
    pub keys: [BinaryArray; 2],
    /// Empty unless the join has `within`.
    pub times: Vec<i64>,
    pub payload: Vec<ArrayRef>,
    pub is_live: Vec<bool>,
    pub live_rows: usize,
}

pub fn segment_of(join: &Join, batch: &Batch) -> Result<Segment> {
    let column = |field: &Field| match &batch.data {
        Data::Rows(rows) => image::column_of(rows, field),
        Data::Documents(records) => documents::member_column(records, field.name()),
    };
    let keys = join.keys.iter().map(|key| match key.reference.name() == MESSAGE_KEY {
        true => key.form.convert_bytes(&message_keys(batch), Misfit::Miss),
        false => key.form.convert(&key.reference, &column(&key.reference)?, Misfit::Miss),
    });
    let keys = fitted(&as_bytes(&keys.collect::<Result<Vec<_>>>()?)?)?.as_binary().clone();
    let record_keys = match &join.identity {
        // All null, and sharing buffers that are there anyway.
        Identity::JoinKey => {
            BinaryArray::try_new(keys.offsets().clone(), keys.values().clone(), Some(NullBuffer::new_null(keys.len())))?
        }
        Identity::MessageKey => message_keys(batch).as_binary().clone(),
        Identity::Columns(key) => as_bytes(&key.iter().map(column).collect::<Result<Vec<_>>>()?)?,
    };

    let payload = match &batch.data {
        Data::Documents(records) if join.takes_whole_documents => {
            vec![Arc::new(documents::rename_members(join, records)?) as ArrayRef]
        }
        _ => image::payload(join, batch.len(), column)?,
    };
    let payload = payload.iter().map(|column| fitted(column)).collect::<Result<_>>()?;
    let time = batch.details.numbers(Detail::Time);
    let now = now_millis();
    let times = (0..join.settings.within.map_or(0, |_| batch.len())).map(|row| time(row).unwrap_or(now)).collect();
    Ok(Segment { keys: [keys, record_keys], times, payload, is_live: vec![false; batch.len()], live_rows: 0 })
}

/// A batch's buffers have room to spare, which a segment would keep for as long as it lives.
fn fitted(column: &dyn Array) -> Result<ArrayRef> {
    Ok(concat(&[column, &column.slice(0, 0)])?)
}

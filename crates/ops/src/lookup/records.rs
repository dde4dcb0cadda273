//! What a join reads of a batch of its reference's records.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, TimestampMicrosecondArray};
use arrow_row::{RowConverter, SortField};
use arrow_schema::Field;
use tenon_core::{Batch, Data, Detail, Result, types};

use super::join::{Identity, Join};
use super::key::message_keys;
use super::settings::{MESSAGE_KEY, message_time_field};
use super::{documents, image};

pub fn message_times(batch: &Batch) -> ArrayRef {
    let times = (0..batch.len()).map(batch.details.numbers(Detail::Time));
    let times = TimestampMicrosecondArray::from_iter(times.map(|millis| millis?.checked_mul(1000)));
    Arc::new(times.with_data_type(types::timestamptz()))
}

pub fn column_of(batch: &Batch, field: &Field) -> Result<ArrayRef> {
    match &batch.data {
        _ if field.name() == MESSAGE_KEY => Ok(message_keys(batch)),
        _ if *field == message_time_field() => Ok(message_times(batch)),
        Data::Rows(rows) => image::column_of(rows, field),
        Data::Documents(records) => documents::member_column(records, field.name()),
    }
}

pub fn payload_of(join: &Join, batch: &Batch) -> Result<Vec<ArrayRef>> {
    match &batch.data {
        Data::Documents(records) if join.takes_whole_documents => {
            Ok(vec![Arc::new(documents::rename_members(join, records)?)])
        }
        _ => image::payload(join, batch.len(), |field| column_of(batch, field)),
    }
}

/// What tells the records apart. A table's are in the order of its primary key.
pub fn record_keys(join: &Join, batch: &Batch) -> Result<BinaryArray> {
    let Identity::Columns(key) = &join.identity else { return Ok(message_keys(batch).as_binary().clone()) };
    let order = RowConverter::new(key.iter().map(|part| SortField::new(part.data_type().clone())).collect())?;
    let columns = key.iter().map(|part| column_of(batch, part)).collect::<Result<Vec<_>>>()?;
    Ok(order.convert_columns(&columns)?.try_into_binary()?)
}

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use super::scan::text_of;
use crate::builder::ColumnBuilder;
use crate::error::Result;
use crate::value::Value;

/// JSON values as a text column: strings lose their quotes, and anything else stays as it was written.
pub fn texts_of(column: &ArrayRef) -> Result<ArrayRef> {
    let mut text = ColumnBuilder::new(&DataType::Utf8);
    let mut scratch = Vec::new();
    for value in column.as_string::<i32>() {
        text.push(match value.map(str::as_bytes) {
            None | Some(b"null") => Value::Null,
            Some(value) => Value::Bytes(text_of(value, &mut scratch).unwrap_or(value)),
        })?;
    }
    text.finish()
}

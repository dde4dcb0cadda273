use arrow_array::Array;

use super::ScalarColumn;
use crate::json::JsonColumn;
use crate::{Result, types};

/// Any column, ready to write its values as text. Lists, structs and maps are written as JSON.
pub enum TextColumn<'a> {
    Scalar(ScalarColumn<'a>),
    Nested(Box<JsonColumn<'a>>),
}

impl<'a> TextColumn<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        match array.data_type().is_nested() {
            true => Ok(Self::Nested(Box::new(JsonColumn::new(array)?))),
            false => ScalarColumn::new(array).map(Self::Scalar),
        }
    }

    /// The row must not be null.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Scalar(column) => column.write(row, out),
            Self::Nested(column) => column.write(row, out),
        }
    }
}

/// One value, for a message or a table on the screen.
pub fn cell(array: &dyn Array, row: usize) -> String {
    let mut text = Vec::new();
    match TextColumn::new(array) {
        _ if array.is_null(row) => return "null".to_owned(),
        Ok(column) => column.write(row, &mut text),
        Err(_) => return types::name(array.data_type()),
    }
    String::from_utf8_lossy(&text).into_owned()
}

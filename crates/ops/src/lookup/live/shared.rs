//! Keeps one copy of the columns that several images have alike.
//!
//! Each table that follows a reference has an image of its own, since each stands at its own place in the log. But they
//! are all filled from the same rows in the same batches, so most of their segments are equal.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use arrow_array::{Array, ArrayRef};
use foldhash::fast::FixedState;
use hashbrown::HashMap;
use tenon_core::lock;

/// A shorter column is of a few changes, and is soon merged with others.
const FEWEST_ROWS: usize = 256;

static COLUMNS: LazyLock<Mutex<HashMap<u64, Weak<dyn Array>>>> = LazyLock::new(Mutex::default);

/// An equal column that is in use already, or else this one.
pub fn shared(column: ArrayRef) -> ArrayRef {
    if column.len() < FEWEST_ROWS {
        return column;
    }
    let data = column.to_data();
    let buffers = Vec::from_iter(data.buffers().iter().map(|buffer| buffer.as_slice()));
    let digest = FixedState::default().hash_one((data.data_type(), data.null_count(), buffers));
    let mut columns = lock(&COLUMNS);
    if let Some(known) = columns.get(&digest).and_then(Weak::upgrade).filter(|known| known.to_data() == data) {
        return known;
    }
    if columns.len() == columns.capacity() {
        columns.retain(|_, known| known.strong_count() > 0);
        // Or a table that is nearly full of live ones would be swept for each new one.
        let live = columns.len();
        columns.reserve(live);
    }
    columns.insert(digest, Arc::downgrade(&column));
    column
}

#[cfg(test)]
mod tests {
    use arrow_array::Int64Array;

    use super::*;

    #[test]
    fn only_equal_columns_are_one() {
        // Their buffers are the same, whichever row is null.
        let with_null_at =
            |null| shared(Arc::new(Int64Array::from_iter((0..999).map(|row| (row != null).then_some(0)))));
        let first = with_null_at(1);
        assert!(Arc::ptr_eq(&first, &with_null_at(1)));
        assert!(with_null_at(2).is_null(2));
    }
}

//! What a search of an image gives.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat;
use tenon_core::Result;

use super::gather::gather;

/// For each event, a row of some columns.
pub(super) type Found = (UInt32Array, Vec<ArrayRef>);

pub(super) fn hits_of(rows: &UInt32Array) -> BooleanBuffer {
    rows.nulls().map_or_else(|| BooleanBuffer::new_set(rows.len()), |nulls| nulls.inner().clone())
}

/// No event has a row in both.
pub(super) fn either(first: Found, second: Found) -> Result<Found> {
    let events = first.0.len();
    if second.0.null_count() == events {
        return Ok(first);
    }
    if first.0.null_count() == events {
        return Ok(second);
    }
    let columns = first.1.iter().zip(&second.1).map(|(all, more)| Ok(concat(&[&gather(all, &first.0)?, more])?));
    let rows = (0..).zip(first.0.iter().zip(&second.0));
    let rows = rows.map(|(event, (own, other))| own.map(|_| event).or(other.map(|row| events as u32 + row)));
    Ok((rows.collect(), columns.collect::<Result<_>>()?))
}

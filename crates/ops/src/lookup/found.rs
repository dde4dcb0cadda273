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

/// What a search has found for a batch, in pieces.
pub(super) struct Answers {
    rows: Vec<Option<u32>>,
    pieces: Vec<Vec<ArrayRef>>,
    count: u32,
}

impl Answers {
    pub fn new(events: usize) -> Self {
        Self { rows: vec![None; events], pieces: Vec::new(), count: 0 }
    }

    /// `events` says whose each row of the columns is, if anyone's.
    pub fn add(&mut self, events: impl IntoIterator<Item = Option<usize>>, columns: Vec<ArrayRef>) {
        for event in events {
            if let Some(event) = event {
                self.rows[event] = Some(self.count);
            }
            self.count += 1;
        }
        self.pieces.push(columns);
    }

    pub fn share(&mut self, event: usize, other: usize) {
        self.rows[event] = self.rows[other];
    }

    pub fn finish(self) -> Result<Found> {
        Ok((self.rows.into(), concat_pieces(&self.pieces)?))
    }
}

pub(super) fn concat_pieces(pieces: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    let column = |at: usize| concat(&Vec::from_iter(pieces.iter().filter_map(|piece| Some(piece.get(at)?.as_ref()))));
    Ok((0..pieces.iter().map(Vec::len).max().unwrap_or(0)).map(column).collect::<Result<_, _>>()?)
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

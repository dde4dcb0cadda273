//! Keeps the rows of XA transactions, which the log has when they are prepared, until their outcome is known.

use std::collections::HashMap;

use tenon_core::Result;

use super::event::{Change, Entry, Query};
use crate::ddl::SqlMode;
use crate::wire::Cursor;

/// A transaction that does not fit beside the others is found in the log again.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Undecided {
    /// Unless it has outgrown the room.
    open: Option<Entries>,
    /// The open transaction's, once it has said so.
    pub id: String,
    prepared: HashMap<String, Entries>,
    prepared_bytes: usize,
}

#[derive(Default)]
pub struct Entries {
    kept: Vec<(Kind, Vec<u8>)>,
    bytes: usize,
}

enum Kind {
    TableMap { id: u64 },
    Rows { id: u64, change: Change, is_compressed: bool },
    Statement { database: String, mode: SqlMode, collation: u16 },
}

impl Undecided {
    pub fn begin(&mut self) {
        self.open = Some(Entries::default());
    }

    pub fn keep(&mut self, entry: &Entry<'_>) {
        let (kind, bytes) = match *entry {
            Entry::TableMap { id, body } => (Kind::TableMap { id }, body.0),
            Entry::Rows { id, change, is_compressed, body } => (Kind::Rows { id, change, is_compressed }, body.0),
            Entry::Statement(Query { database, sql, mode, collation }) => {
                (Kind::Statement { database: database.to_owned(), mode, collation }, sql)
            }
            _ => return,
        };
        self.open.take_if(|open| self.prepared_bytes + open.bytes + bytes.len() > MOST_BYTES);
        if let Some(open) = &mut self.open {
            open.bytes += bytes.len() + size_of::<(Kind, Vec<u8>)>();
            open.kept.push((kind, bytes.to_vec()));
        }
    }

    pub fn prepare(&mut self) {
        if let Some(open) = self.open.take() {
            self.prepared_bytes += open.bytes;
            self.prepared.insert(self.id.clone(), open);
        }
    }

    /// `None` if it was too large, or was prepared before the log was opened.
    pub fn take(&mut self, id: &str) -> Option<Entries> {
        self.prepared.remove(id).inspect(|entries| self.prepared_bytes -= entries.bytes)
    }
}

impl Entries {
    pub fn replay(&self, mut on_entry: impl FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
        self.kept.iter().try_for_each(|(kind, bytes)| {
            on_entry(match *kind {
                Kind::TableMap { id } => Entry::TableMap { id, body: Cursor(bytes) },
                Kind::Rows { id, change, is_compressed } => {
                    Entry::Rows { id, change, is_compressed, body: Cursor(bytes) }
                }
                Kind::Statement { ref database, mode, collation } => {
                    Entry::Statement(Query { database, sql: bytes, mode, collation })
                }
            })
        })
    }
}

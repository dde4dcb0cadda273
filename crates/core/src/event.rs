//! What a source sends.

use arrow_schema::SchemaRef;

use crate::{Batch, Count, Error, Headers, Message, Progress};

#[derive(Debug)]
pub enum Event {
    Changes(Batch),
    Truncate,
    /// The rows that follow have other columns.
    Reshape(Reshape),
    /// A copy follows, which takes the place of all that the target holds.
    Replace,
    /// Everything sent for the table so far is whole, and may be committed with this progress.
    Checkpoint(Progress),
    Rejected(BadRecord),
    /// Records or values that were left out on purpose, for the summary.
    Counted {
        reason: Count,
        count: u64,
    },
    /// A finite table has been read to its end, or a live reference to the end that it had at the start.
    Complete,
}

impl Event {
    pub fn memory_size(&self) -> usize {
        match self {
            Self::Changes(batch) => batch.memory_size(),
            Self::Rejected(record) => record.bytes.len(),
            _ => 0,
        }
    }
}

/// A table's columns from here on, and how they came about from those before.
#[derive(Clone, Debug)]
pub struct Reshape {
    /// The source's columns as it sends this, and the output's once it has passed the joins.
    pub schema: SchemaRef,
    pub added: Vec<String>,
    pub dropped: Vec<String>,
    /// From and to, all at once, so that two names can change places.
    pub renamed: Vec<(String, String)>,
}

impl Reshape {
    /// Says what the columns are, and that none has changed.
    pub fn to(schema: SchemaRef) -> Self {
        Self { schema, added: Vec::new(), dropped: Vec::new(), renamed: Vec::new() }
    }
}

/// How the columns that a spec asks for differ from those of the rows that have landed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edits {
    /// New, and with values for the rows that are there.
    pub filled: Vec<String>,
    /// From and to.
    pub renamed: Vec<(String, String)>,
    pub dropped: Vec<String>,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A record that could not be decoded.
#[derive(Debug)]
pub struct BadRecord {
    /// Such as `orders.csv, line 7`.
    pub position: String,
    pub error: Error,
    pub bytes: Vec<u8>,
    /// Its key and headers, if it was a message.
    pub key: Option<Vec<u8>>,
    pub headers: Headers,
}

impl BadRecord {
    /// As it came, with headers that say what was wrong and where.
    pub fn to_message(&self, topic: &str) -> Message {
        let mut headers = self.headers.clone();
        headers.push(b"tenon.error", Some(self.error.to_string().as_bytes()));
        headers.push(b"tenon.position", Some(self.position.as_bytes()));
        Message {
            topic: topic.to_owned(),
            key: self.key.clone(),
            value: self.bytes.clone(),
            headers,
            ..Default::default()
        }
    }
}

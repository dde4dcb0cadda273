use arrow_buffer::BooleanBuffer;
use tenon_core::settings::WriteMode;
use tenon_core::{BadRecord, Batch, Message, Op, Result};

use crate::Tally;

/// What an operator has to say about a batch, besides its new columns.
#[derive(Default)]
pub struct Outcome {
    /// The rows, of the batch that it returns, which do not belong in the target. Under upsert, no delete is among them.
    pub dropped: Option<BooleanBuffer>,
    pub tally: Tally,
    /// What must be sent in the same transaction as the batch.
    pub messages: Vec<Message>,
    /// The rows on which it has failed, each with its place.
    pub rejected: Vec<(usize, BadRecord)>,
    /// Only if the pass asks for them.
    pub misses: Vec<Miss>,
}

impl Outcome {
    pub fn drop_rows(&self, mut batch: Batch, mode: WriteMode) -> Result<Batch> {
        let Some(dropped) = &self.dropped else { return Ok(batch) };
        match mode {
            WriteMode::Append => batch.filter(&(!dropped).into()),
            // The target may hold an earlier version of a dropped row, even of an insert that is being replayed.
            WriteMode::Upsert => {
                for row in dropped.set_indices() {
                    batch.ops[row] = Op::Delete;
                }
                Ok(batch)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    /// As the event has it. `None` if it is null or absent.
    pub key: Option<Vec<u8>>,
    pub cause: Option<Cause>,
}

/// With the reference's spelling of the key, or the name of its type.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Case(String),
    Padding(String),
    CaseAndPadding(String),
    /// The same number, written another way.
    Number(String),
    Type(String),
}

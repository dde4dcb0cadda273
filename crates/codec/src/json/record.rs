//! One JSON record at a time, from a file or a topic, plain or in a Debezium envelope.

use tenon_core::json::{self, Pointer};
use tenon_core::settings::Column;
use tenon_core::{Batch, Count, Error, Op, Result};

use super::debezium::{self, Envelope};
use super::decode::{ObjectDecoder, pointer_of};
use crate::reader::Selection;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decoded {
    /// One, or two for a change of key.
    Changes(usize),
    Truncate,
    /// With the reason to count it under.
    Nothing(Count),
}

pub struct RecordDecoder {
    objects: ObjectDecoder,
    /// Tries the second half of a key change first, so that a bad record adds nothing.
    trial: ObjectDecoder,
    enveloped: bool,
    key: Vec<Pointer>,
}

impl RecordDecoder {
    pub fn new(columns: Option<&[Column]>, enveloped: bool, selection: &Selection) -> Self {
        let declared = |name: &String| columns.into_iter().flatten().find(|column| column.name.value == *name);
        let key =
            selection.key.iter().map(|name| declared(name).map_or_else(|| Pointer::member(name), pointer_of)).collect();
        Self {
            objects: ObjectDecoder::new(columns, selection),
            trial: ObjectDecoder::new(columns, selection),
            enveloped,
            key,
        }
    }

    /// An error means a bad record, which has added nothing.
    #[inline]
    pub fn push(&mut self, record: &[u8]) -> Result<Decoded> {
        let record = checked(record)?;
        if !self.enveloped {
            return self.objects.push(Op::Insert, record).map(|()| Decoded::Changes(1));
        }
        if record != b"null" {
            json::members(record).finish()?;
        }
        Ok(match debezium::open(record, &self.key)? {
            Envelope::Row(op, row) => self.objects.push(op, row).map(|()| Decoded::Changes(1))?,
            Envelope::KeyChange { before, after } => {
                self.trial.push(Op::Insert, after)?;
                self.trial.finish()?;
                self.objects.push(Op::Delete, before)?;
                self.objects.push(Op::Insert, after).map(|()| Decoded::Changes(2))?
            }
            Envelope::Truncate => Decoded::Truncate,
            Envelope::NoChange(reason) => Decoded::Nothing(reason),
        })
    }

    /// A delete of which only the key is known, as an object.
    pub fn push_delete(&mut self, object: &[u8]) -> Result<Decoded> {
        self.objects.push_key(checked(object)?).map(|()| Decoded::Changes(1))
    }

    /// The declared columns that no record has had, if there has been a record.
    pub fn names_never_seen(&self) -> Vec<&str> {
        self.objects.names_never_seen()
    }

    pub fn is_full(&self) -> bool {
        self.objects.is_full()
    }

    pub fn finish(&mut self) -> Result<Option<Batch>> {
        self.objects.finish()
    }
}

#[inline]
fn checked(record: &[u8]) -> Result<&[u8]> {
    match simdutf8::basic::from_utf8(record) {
        Ok(_) => Ok(record.trim_ascii()),
        Err(_) => Err(Error::failed("the text is not UTF-8").with_help("JSON must be written as UTF-8")),
    }
}

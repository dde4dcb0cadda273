use std::sync::Arc;

use arrow_schema::SchemaRef;
use tenon_core::Count;

use crate::envelope::Envelope;
use crate::frame::Registry;
use crate::typed::Codec;

#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Which of a union's topics it is from.
    pub topic: usize,
}

impl<'a> Record<'a> {
    pub fn of(value: &'a [u8]) -> Self {
        Self { value: Some(value), ..Default::default() }
    }
}

#[derive(Clone)]
pub struct RecordFormat {
    /// Under either, a message with a registry's prefix is read as its schema says.
    pub codec: Codec,
    pub envelope: Envelope,
    pub registry: Option<Arc<dyn Registry>>,
}

impl RecordFormat {
    pub fn json(envelope: Envelope) -> Self {
        Self { codec: Codec::Json, envelope, registry: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decoded {
    /// One, or two for a change of key.
    Changes(usize),
    Truncate,
    /// With the reason to count it under.
    Nothing(Count),
    /// The record needs these columns, and has not been added. The batch has to end before they are adopted.
    NewColumns(SchemaRef),
}

//! Finds a message's schema: by the id in a registry's prefix, or in Connect's wrapper.

use std::collections::HashMap;
use std::sync::Arc;

use tenon_core::{Error, Result};

use crate::avro::parse_schema;
use crate::envelope::connect;
use crate::typed::{Codec, Schema};

/// Connect's schemas are in the messages, so there is no end to how many there can be.
const MOST_WRAPPED_SCHEMAS: usize = 256;

pub trait Registry: Send + Sync {
    /// `None` if it has no such id. An error is never the fault of a record.
    fn schema(&self, id: u32) -> Result<Option<Registered>>;

    /// Whether it has a schema for the keys of the topics that are being read.
    fn has_keys(&self) -> Result<bool> {
        Ok(true)
    }
}

#[derive(Clone, Debug)]
pub enum Registered {
    /// The texts that the schema refers to, and last its own.
    Avro(Arc<[String]>),
    Json,
    /// With the registry's name for the kind.
    Other(String),
}

/// What Confluent's serialisers put before a message: a zero, and the schema's id.
pub fn prefix(id: u32) -> [u8; 5] {
    let [a, b, c, d] = id.to_be_bytes();
    [0, a, b, c, d]
}

/// The id, and what follows the prefix.
#[inline]
pub fn framed(message: &[u8]) -> Option<(u32, &[u8])> {
    let [0, a, b, c, d, body @ ..] = message else { return None };
    Some((u32::from_be_bytes([*a, *b, *c, *d]), body))
}

/// `T` is what its user makes of each schema, once.
pub struct Opener<T> {
    registry: Option<Arc<dyn Registry>>,
    /// Whether Connect's wrapper is taken off.
    pub unwraps: bool,
    registered: HashMap<u32, Option<Arc<T>>, foldhash::fast::RandomState>,
    wrapped: HashMap<Vec<u8>, Arc<T>>,
    /// How the last wrapped message began, which saves scanning the next one's schema.
    last: Option<(Vec<u8>, Arc<T>)>,
}

impl<T> Opener<T> {
    pub fn new(registry: Option<Arc<dyn Registry>>) -> Self {
        Self { registry, unwraps: true, registered: Default::default(), wrapped: HashMap::new(), last: None }
    }

    /// Whether this id may be a key's, and not the first half of a long.
    pub fn is_of_keys(&self, id: u32) -> Result<bool> {
        Ok(self.registered.contains_key(&id)
            || self.registry.as_ref().map_or(Ok(true), |registry| registry.has_keys())?)
    }

    pub fn forget(&mut self) {
        self.registered.clear();
        self.wrapped.clear();
        self.last = None;
    }

    /// Returns the message's schema, unless it is JSON that has none, and its body. JSON is checked only for being UTF-8.
    #[inline(always)]
    pub fn open<'a>(
        &mut self,
        message: &'a [u8],
        codec: Codec,
        prepare: impl FnOnce(Schema) -> Result<T>,
    ) -> Result<(Option<Arc<T>>, &'a [u8])> {
        match framed(message) {
            Some((id, body)) => match self.look_up(id, body, prepare)? {
                None => Ok((None, json_text(body)?)),
                avro => Ok((avro, body)),
            },
            None if codec == Codec::Avro => Err(Error::failed("the message does not start with a schema's id")
                .with_help("write it with a schema registry's serialiser, or correct `format`")),
            None => match json_text(message)? {
                text if self.unwraps && connect::may_be_wrapped(text) => self.unwrap(text, prepare),
                text => Ok((None, text)),
            },
        }
    }

    fn look_up(&mut self, id: u32, body: &[u8], prepare: impl FnOnce(Schema) -> Result<T>) -> Result<Option<Arc<T>>> {
        if let Some(known) = self.registered.get(&id) {
            return Ok(known.clone());
        }
        let found = match self.registry.as_ref().map(|registry| registry.schema(id)).transpose()? {
            Some(Some(Registered::Avro(texts))) => Some(Arc::new(prepare(parse_schema(&texts)?)?)),
            Some(Some(Registered::Json)) => None,
            Some(Some(Registered::Other(kind))) => {
                return Err(Error::failed(format!("its schema {id} is {kind}, which Tenon does not read"))
                    .with_help("write the topic as Avro or JSON"));
            }
            Some(None) => {
                return Err(Error::failed(format!("the schema registry has no schema with the id {id}"))
                    .with_help("check that `schemaRegistry` is the one that the producer uses"));
            }
            None if matches!(body.trim_ascii(), [b'{', .., b'}'] | [b'"', .., b'"']) => return Ok(None),
            None => {
                return Err(Error::failed(format!("it refers to the schema {id} of a registry"))
                    .with_help("set `schemaRegistry`, and format: avro if that is what it is"));
            }
        };
        self.registered.insert(id, found.clone());
        Ok(found)
    }

    fn unwrap<'a>(
        &mut self,
        text: &'a [u8],
        prepare: impl FnOnce(Schema) -> Result<T>,
    ) -> Result<(Option<Arc<T>>, &'a [u8])> {
        if let Some((start, known)) = &self.last
            && let Some([payload @ .., b'}']) = text.strip_prefix(&start[..])
        {
            return Ok((Some(known.clone()), payload.trim_ascii()));
        }
        let (schema, payload) = match connect::unwrap(text) {
            None => return Ok((None, text)),
            Some((b"null", payload)) => return Ok((None, payload)),
            Some(both) => both,
        };
        if self.wrapped.len() >= MOST_WRAPPED_SCHEMAS {
            self.wrapped.clear();
        }
        let known = match self.wrapped.get(schema) {
            Some(known) => known.clone(),
            None => {
                let new = Arc::new(prepare(connect::parse_schema(schema)?)?);
                self.wrapped.insert(schema.to_vec(), new.clone());
                new
            }
        };
        if schema.as_ptr() < payload.as_ptr() {
            self.last = Some((text[..payload.as_ptr().addr() - text.as_ptr().addr()].to_vec(), known.clone()));
        }
        Ok((Some(known), payload))
    }
}

#[inline]
fn json_text(bytes: &[u8]) -> Result<&[u8]> {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(_) => Ok(bytes.trim_ascii()),
        Err(_) => Err(Error::failed("the text is not UTF-8").with_help("JSON must be written as UTF-8")),
    }
}

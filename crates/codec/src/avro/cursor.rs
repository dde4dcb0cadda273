use tenon_core::json::MAX_DEPTH;
use tenon_core::{Error, Result, Value};

use crate::typed::{Schema, TypeId, Wire};

/// Nulls and empty records take no bytes, so a few bytes could otherwise stand for billions of them.
const VALUES_PER_BYTE: usize = 16;
const SPARE_VALUES: usize = 1 << 16;

pub struct Cursor<'a> {
    rest: &'a [u8],
    values_left: usize,
}

#[cold]
fn damaged() -> Error {
    Error::failed("the Avro message is cut short, damaged, or nested deeper than 128 levels")
        .with_help("check that it was written with the schema whose id it has")
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, values_left: usize::MAX }
    }

    /// Fails unless the bytes are exactly one value of the schema.
    pub fn check(schema: &Schema, bytes: &'a [u8]) -> Result<()> {
        let mut cursor = Self { rest: bytes, values_left: bytes.len() * VALUES_PER_BYTE + SPARE_VALUES };
        cursor.skip(schema, schema.root, 0).filter(|()| cursor.rest.is_empty()).ok_or_else(damaged)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0u64;
        for (at, byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * at);
            if *byte < 0x80 {
                self.rest = &self.rest[at + 1..];
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    #[inline]
    fn index(&mut self) -> Option<usize> {
        self.long()?.try_into().ok()
    }

    #[inline]
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    #[inline]
    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.index()?;
        self.take(length)
    }

    #[inline]
    pub fn text(&mut self) -> Option<&'a [u8]> {
        self.sized().filter(|text| text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok())
    }

    #[inline]
    pub fn scalar(&mut self, wire: &'a Wire) -> Option<Value<'a>> {
        Some(match wire {
            Wire::Boolean => Value::Bool(*[false, true].get(usize::from(self.take(1)?[0]))?),
            Wire::Int => Value::Int(i32::try_from(self.long()?).ok()?.into()),
            Wire::Long => Value::Int(self.long()?),
            Wire::Float => Value::Float(f32::from_le_bytes(self.take(4)?.try_into().ok()?).into()),
            Wire::Double => Value::Float(f64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            Wire::Bytes => Value::Bytes(self.sized()?),
            Wire::Text => Value::Bytes(self.text()?),
            Wire::Fixed(length) => Value::Bytes(self.take(*length)?),
            Wire::Enum(symbols) => Value::Bytes(symbols.get(self.index()?)?.as_bytes()),
            _ => return None,
        })
    }

    /// Passes over the next value, and returns its bytes.
    #[inline]
    pub fn span(&mut self, schema: &Schema, of: TypeId) -> Result<&'a [u8]> {
        let start = self.rest;
        self.skip(schema, of, 0).ok_or_else(damaged)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// `take` passes over one item of an array, or one entry of a map.
    pub fn each_item(&mut self, mut take: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long().ok_or_else(damaged)?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes follows.
                ..0 => _ = self.long().ok_or_else(damaged)?,
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| take(self))?;
        }
    }

    fn skip(&mut self, schema: &Schema, of: TypeId, depth: usize) -> Option<()> {
        self.values_left = self.values_left.checked_sub(1).filter(|_| depth <= MAX_DEPTH)?;
        match &schema.types[of].wire {
            Wire::Any | Wire::Null => Some(()),
            Wire::Int | Wire::Long => self.long().map(drop),
            Wire::Enum(symbols) => symbols.get(self.index()?).map(drop),
            Wire::Bytes | Wire::Text => self.sized().map(drop),
            Wire::Boolean => self.take(1).map(drop),
            Wire::Float => self.take(4).map(drop),
            Wire::Double => self.take(8).map(drop),
            Wire::Fixed(length) => self.take(*length).map(drop),
            Wire::Union(branches) => {
                let branch = *branches.get(self.index()?)?;
                self.skip(schema, branch, depth)
            }
            Wire::Record(members) => members.iter().try_for_each(|member| self.skip(schema, member.of, depth + 1)),
            Wire::Array(items) => {
                self.each_item(|cursor| cursor.skip(schema, *items, depth + 1).ok_or_else(damaged)).ok()
            }
            Wire::Map(values) => {
                let entry = |cursor: &mut Self| cursor.sized().and_then(|_| cursor.skip(schema, *values, depth + 1));
                self.each_item(|cursor| entry(cursor).ok_or_else(damaged)).ok()
            }
        }
    }
}

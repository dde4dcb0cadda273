//! One value, as the span of a record that holds it.

use tenon_core::json::{self, Pointer};
use tenon_core::{Error, Result};

use super::{Codec, Schema, Type, TypeId, Wire};
use crate::avro::Cursor;

/// It is never null, and never a union.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    pub bytes: &'a [u8],
    pub schema: &'a Schema,
    pub of: &'a Type,
}

impl<'a> Datum<'a> {
    /// Checks a whole record. `None` if it is null.
    pub fn whole(schema: &'a Schema, bytes: &'a [u8]) -> Result<Option<Self>> {
        match schema.codec {
            Codec::Avro => Cursor::check(schema, bytes)?,
            Codec::Json if bytes.first() == Some(&b'{') => json::members(bytes).finish()?,
            Codec::Json if json::value_end(bytes, 0)? < bytes.len() => {
                return Err(Error::failed("something follows the JSON value"));
            }
            Codec::Json => {}
        }
        Ok(Self::part(schema, schema.root, bytes))
    }

    #[inline]
    fn part(schema: &'a Schema, of: TypeId, bytes: &'a [u8]) -> Option<Self> {
        let of = &schema.types[of];
        match &of.wire {
            Wire::Null => None,
            Wire::Union(branches) => {
                let mut cursor = Cursor::new(bytes);
                let branch = *branches.get(usize::try_from(cursor.long()?).ok()?)?;
                Self::part(schema, branch, cursor.rest())
            }
            _ if schema.codec == Codec::Json && bytes == b"null" => None,
            _ => Some(Self { bytes, schema, of }),
        }
    }

    /// Whether it has fields.
    pub fn is_object(&self) -> bool {
        match self.schema.codec {
            Codec::Json => self.bytes.first() == Some(&b'{'),
            Codec::Avro => matches!(self.of.wire, Wire::Record(_) | Wire::Map(_)),
        }
    }

    pub fn is_array(&self) -> bool {
        match self.schema.codec {
            Codec::Json => self.bytes.first() == Some(&b'['),
            Codec::Avro => matches!(self.of.wire, Wire::Array(_)),
        }
    }

    /// Gives each field of a record or a map, with its place among the schema's members if it has one.
    #[inline]
    pub fn each_field(self, mut take: impl FnMut(&[u8], Option<usize>, Option<Self>) -> Result<()>) -> Result<()> {
        let Self { bytes, schema, of } = self;
        let mut cursor = Cursor::new(bytes);
        match (schema.codec, &of.wire) {
            (Codec::Avro, Wire::Record(members)) => members.iter().enumerate().try_for_each(|(at, member)| {
                take(member.name.as_bytes(), Some(at), Self::part(schema, member.of, cursor.span(schema, member.of)?))
            }),
            (Codec::Avro, Wire::Map(values)) => cursor.each_item(|cursor| {
                let name = cursor.text().ok_or_else(|| Error::failed("a map has a key that is not UTF-8"))?;
                take(name, None, Self::part(schema, *values, cursor.span(schema, *values)?))
            }),
            (Codec::Avro, _) => Ok(()),
            (Codec::Json, wire) => json::members(bytes).flatten().enumerate().try_for_each(|(next, found)| {
                let (at, of) = match wire {
                    Wire::Record(members) => {
                        let is_it =
                            |at: &usize| members.get(*at).is_some_and(|one| found.is_named(one.name.as_bytes()));
                        let at = Some(next).filter(is_it).or_else(|| (0..members.len()).find(is_it));
                        (at, at.map_or(Schema::ANY, |at| members[at].of))
                    }
                    Wire::Map(values) => (None, *values),
                    _ => (None, Schema::ANY),
                };
                take(&found.plain_name(), at, Self::part(schema, of, found.value))
            }),
        }
    }

    pub fn each_item(self, mut take: impl FnMut(Option<Self>) -> Result<()>) -> Result<()> {
        let Self { bytes, schema, of } = self;
        let items = if let Wire::Array(items) = of.wire { items } else { Schema::ANY };
        match schema.codec {
            Codec::Avro => {
                Cursor::new(bytes).each_item(|cursor| take(Self::part(schema, items, cursor.span(schema, items)?)))
            }
            Codec::Json => {
                json::items(bytes).into_iter().flatten().try_for_each(|item| take(Self::part(schema, items, item)))
            }
        }
    }

    /// In one pass. A field that is null counts as absent.
    pub fn fields<const N: usize>(self, names: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        // The record has been checked.
        let _ = self.each_field(|name, _, value| {
            if let Some(at) = names.iter().position(|wanted| wanted.as_bytes() == name) {
                found[at] = value;
            }
            Ok(())
        });
        found
    }

    pub fn find(self, pointer: &Pointer) -> Option<Self> {
        match self.of.wire {
            Wire::Any => Self::part(self.schema, Schema::ANY, pointer.find(self.bytes)?),
            _ => pointer.steps().try_fold(self, |parent, step| parent.fields([step])[0]),
        }
    }

    /// A string as it was written, which is enough to tell names and flags apart.
    pub fn word(self) -> Option<&'a [u8]> {
        match (self.schema.codec, &self.of.wire) {
            (Codec::Json, _) => self.bytes.strip_prefix(b"\"")?.strip_suffix(b"\""),
            (Codec::Avro, Wire::Text) => Cursor::new(self.bytes).text(),
            _ => None,
        }
    }
}

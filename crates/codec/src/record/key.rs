//! Message keys, as the usual serialisers write them.

use std::ops::Range;
use std::sync::Arc;

use tenon_core::{Context, Result, json};

use crate::frame::{Opener, Registry, framed};
use crate::typed::{Codec, Datum, Schema, Scratch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key<'a> {
    /// Or bytes of no known form, which are equal only to the same bytes.
    Text(&'a [u8]),
    /// A JSON object.
    Fields(&'a [u8]),
}

/// Whether the keys so far have all been Java's integers of one width. The bytes of a large one can look like text.
#[derive(Clone, Copy, Default, PartialEq)]
enum Integers {
    #[default]
    Unknown,
    Of(usize),
    No,
}

pub struct KeyDecoder {
    opener: Opener<Schema>,
    /// Those that count as a schema's. With no registry to ask, a hash that starts with a zero is more likely than a large id.
    ids: Range<u32>,
    integers: Integers,
    was_registered: bool,
    json: Vec<u8>,
    text: Vec<u8>,
    scratch: Scratch,
}

/// As `IntegerSerializer` and `LongSerializer` write it.
fn java_integer(key: &[u8]) -> Option<i64> {
    key.try_into().map(i64::from_be_bytes).or_else(|_| key.try_into().map(|key| i32::from_be_bytes(key).into())).ok()
}

fn is_text(key: &[u8]) -> bool {
    std::str::from_utf8(key).is_ok_and(|text| !text.contains(char::is_control))
}

impl KeyDecoder {
    pub fn new(registry: Option<Arc<dyn Registry>>) -> Self {
        let ids = 1..if registry.is_some() { u32::MAX } else { 1 << 24 };
        let opener = Opener::new(registry);
        Self {
            opener,
            ids,
            integers: Integers::Unknown,
            was_registered: false,
            json: Vec::new(),
            text: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    /// What `$key` compares: the key's text, or that of its only field.
    #[inline]
    pub fn text<'a>(&'a mut self, key: &'a [u8]) -> Result<&'a [u8]> {
        if !self.write_json(key).within("its key")? {
            return Ok(key);
        }
        let mut fields = json::members(&self.json).flatten();
        let value = fields.next().filter(|_| fields.next().is_none()).map_or(&self.json[..], |only| only.value);
        Ok(json::text_of(value, &mut self.text).unwrap_or(value))
    }

    /// For readers that have no registry: its text, or an object of its fields.
    pub fn plain<'a>(&'a mut self, key: &'a [u8]) -> Result<&'a [u8]> {
        self.decode(key).map(|(Key::Text(plain) | Key::Fields(plain))| plain)
    }

    /// Whether it refers to a registry's schema, and is not an integer that only looks so.
    pub fn is_registered(&mut self, key: &[u8]) -> Result<bool> {
        match self.write_json(key) {
            Err(error) if !error.is_of_a_record() => Err(error),
            outcome => Ok(outcome.is_ok() && self.was_registered),
        }
    }

    pub(super) fn decode<'a>(&'a mut self, key: &'a [u8]) -> Result<Key<'a>> {
        Ok(match (self.write_json(key).within("its key")?, &self.json[..]) {
            (false, _) => Key::Text(key),
            (true, object @ [b'{', ..]) => Key::Fields(object),
            (true, value) => Key::Text(json::text_of(value, &mut self.text).unwrap_or(value)),
        })
    }

    /// Returns false, having written nothing, if the key is its own text.
    #[inline]
    fn write_json(&mut self, key: &[u8]) -> Result<bool> {
        // The commonest key of all: text that no serialiser can have written.
        if self.integers == Integers::No
            && matches!(key.first(), Some(b'0'..=b'9' | b'a'..=b'z'))
            && key.iter().all(u8::is_ascii_graphic)
        {
            self.was_registered = false;
            return Ok(false);
        }
        let is_one_more = self.integers == Integers::Of(key.len());
        let were_integers = std::mem::replace(&mut self.integers, Integers::No);
        self.was_registered = false;
        let id = framed(key).filter(|(id, body)| !is_one_more && self.ids.contains(id) && !body.is_empty());
        match key {
            // A long or a UUID may begin as a prefix does.
            _ if let Some((id, _)) = id
                && (key.len() != 8 || self.opener.is_of_keys(id)?) =>
            {
                match self.write_datum(key) {
                    Err(error) if error.is_of_a_record() && matches!(key.len(), 8 | 16) => {}
                    outcome => {
                        self.was_registered = outcome.is_ok();
                        return outcome.map(|()| true);
                    }
                }
            }
            _ if is_one_more => {}
            [b'{', rest @ ..] if matches!(rest.trim_ascii_start(), [b'"', ..] | [b'}']) => {
                return self.write_datum(key).map(|()| true);
            }
            [b'"', .., b'"'] if self.write_datum(key).is_ok() => return Ok(true),
            [b'S', b't', b'r', b'u', b'c', b't', b'{', fields @ .., b'}'] if is_text(fields) => {
                self.write_struct(&String::from_utf8_lossy(fields));
                return Ok(true);
            }
            _ => {}
        }
        let Some(number) = java_integer(key).filter(|_| is_one_more || !is_text(key)) else { return Ok(false) };
        if is_one_more || were_integers == Integers::Unknown {
            self.integers = Integers::Of(key.len());
        }
        self.json.clear();
        self.json.extend(number.to_string().bytes());
        Ok(true)
    }

    fn write_datum(&mut self, key: &[u8]) -> Result<()> {
        let (schema, body) = self.opener.open(key, Codec::Json, Ok)?;
        self.json.clear();
        match Datum::whole(schema.as_deref().unwrap_or(Schema::untyped()), body)? {
            Some(object) if object.is_object() && object.of.scalar.is_none() => {
                object.write_object(&|_| true, &mut self.json, &mut self.scratch)
            }
            Some(value) => value.write_json(&mut self.json, &mut self.scratch),
            None => {
                self.json.extend_from_slice(b"null");
                Ok(())
            }
        }
    }

    /// `StringConverter` writes `Struct{a=1,b=x}` and escapes nothing, so a comma ends a value only before another name.
    fn write_struct(&mut self, fields: &str) {
        let mut pairs = Vec::<(&str, String)>::new();
        for piece in fields.split(',') {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            match (piece.split_once('='), pairs.last_mut()) {
                (Some((name, value)), last) if last.is_none() || is_name(name) => pairs.push((name, value.to_owned())),
                (_, Some((_, value))) => value.extend([",", piece]),
                _ => {}
            }
        }
        self.json.clear();
        self.json.push(b'{');
        for (at, (name, value)) in pairs.iter().enumerate() {
            self.json.extend((at > 0).then_some(b','));
            json::write_string(name.as_bytes(), &mut self.json);
            self.json.push(b':');
            json::write_string(value.as_bytes(), &mut self.json);
        }
        self.json.push(b'}');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(keys: &[&[u8]]) -> Vec<Option<String>> {
        let mut decoder = KeyDecoder::new(None);
        keys.iter().map(|key| decoder.text(key).ok().map(|text| String::from_utf8_lossy(text).into())).collect()
    }

    #[test]
    fn each_serialiser_gives_the_same_text() {
        let wrapped = br#"{"schema":{"type":"struct","fields":[{"type":"int32","field":"id"}]},"payload":{"id":7}}"#;
        let forms: [&[u8]; 8] = [
            b"7",
            b"\"7\"",
            br#"{ "id": 7 }"#,
            b"Struct{id=7}",
            wrapped,
            b"\0\0\0\x07",
            &7i64.to_be_bytes(),
            b"\0\0\0\0\x01\"7\" ",
        ];
        assert_eq!(texts(&forms), vec![Some("7".to_owned()); 8]);
    }

    #[test]
    fn other_keys_stay_as_they_are_or_are_refused() {
        let found = texts(&[b"abcd", b"{user}:1", b"Struct{a=x,y,b=2}", br#"{"id":"#, b"\0\0\0\0\x01\x02"]);
        let expected = [Some("abcd"), Some("{user}:1"), Some(r#"{"a":"x,y","b":"2"}"#), None, None];
        assert_eq!(found, expected.map(|text| text.map(str::to_owned)));
    }

    #[test]
    fn an_integer_that_looks_like_text_is_known_by_its_company() {
        assert_eq!(texts(&[&(-2i32).to_be_bytes(), b"1234"]), [Some("-2".into()), Some("825373492".into())]);
    }
}

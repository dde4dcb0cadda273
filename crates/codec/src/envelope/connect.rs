//! `{"schema": …, "payload": …}`, as Connect's JSON converter writes it by default.

use serde_json::Value;
use tenon_core::json::members;
use tenon_core::{Context, Error, Result};

use crate::typed::{Codec, Meaning, Member, Schema, TypeId, Wire};

/// Quick, and wrong only in saying yes.
#[inline]
pub fn may_be_wrapped(record: &[u8]) -> bool {
    let first = record.get(1..).unwrap_or_default().trim_ascii_start();
    first.starts_with(b"\"schema\"") || first.starts_with(b"\"payload\"")
}

/// The schema and the payload, of an object that has nothing else. A record of the user's own may have members of these
/// names, but hardly one whose `type` is Connect's.
pub fn unwrap(record: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut all = members(record);
    let both = [all.next()?.ok()?, all.next()?.ok()?];
    let named = |name: &[u8]| both.iter().find(|member| member.is_named(name)).map(|member| member.value);
    let schema = named(b"schema")?;
    let kind = members(schema).flatten().find(|member| member.is_named(b"type"));
    let is_connects = schema == b"null"
        || kind
            .and_then(|kind| serde_json::from_slice(kind.value).ok())
            .is_some_and(|kind: &str| scalar(kind).is_some() || ["struct", "array", "map"].contains(&kind));
    (is_connects && all.next().is_none() && all.finish().is_ok()).then_some((schema, named(b"payload")?))
}

pub fn parse_schema(text: &[u8]) -> Result<Schema> {
    let mut schema = Schema::new(Codec::Json);
    let root = serde_json::from_slice(text).map_err(Error::failed).and_then(|root| add(&mut schema, &root));
    Ok(schema.rooted_at(root.within("its `schema` cannot be read")?))
}

fn scalar(kind: &str) -> Option<Wire> {
    Some(match kind {
        "boolean" => Wire::Boolean,
        "int8" | "int16" | "int32" => Wire::Int,
        "int64" => Wire::Long,
        "float" | "float32" => Wire::Float,
        "double" | "float64" => Wire::Double,
        "bytes" => Wire::Bytes,
        "string" => Wire::Text,
        _ => return None,
    })
}

fn add(schema: &mut Schema, definition: &Value) -> Result<TypeId> {
    let wire = match definition["type"].as_str().unwrap_or_default() {
        "array" => Wire::Array(add(schema, &definition["items"])?),
        "map" if definition["keys"]["type"] == "string" => Wire::Map(add(schema, &definition["values"])?),
        // It is written as an array of pairs.
        "map" => Wire::Any,
        "struct" => {
            let member = |field: &Value| {
                let name = field["field"].as_str().ok_or_else(|| Error::failed("a field has no name"))?;
                Ok(Member { name: name.to_owned(), of: add(schema, field)? })
            };
            Wire::Record(definition["fields"].as_array().into_iter().flatten().map(member).collect::<Result<_>>()?)
        }
        other => scalar(other).ok_or_else(|| Error::failed(format!("unknown type `{other}`")))?,
    };
    let name = definition["name"].as_str().unwrap_or_default();
    Ok(schema.add(wire, Meaning::of_connect(name, &definition["parameters"])))
}

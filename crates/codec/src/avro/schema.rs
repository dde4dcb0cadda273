//! Reads an Avro schema. The libraries for that drop the attributes in which Connect names its logical types.

use std::collections::HashMap;

use serde_json::Value;
use tenon_core::{Context, Error, Result};

use crate::typed::{Codec, Meaning, Member, Schema, Type, TypeId, Wire};

/// A text may use the named types of those before it. The last is the schema.
pub fn parse_schema(texts: &[String]) -> Result<Schema> {
    let mut parser = Parser { schema: Schema::new(Codec::Avro), named: HashMap::new() };
    let root = texts
        .iter()
        .try_fold(Schema::ANY, |_, text| parser.parse(&serde_json::from_str(text).map_err(Error::failed)?, ""));
    Ok(parser.schema.rooted_at(root.within("its Avro schema cannot be read")?))
}

struct Parser {
    schema: Schema,
    named: HashMap<String, TypeId>,
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn lacks(attribute: &str) -> Error {
    Error::failed(format!("a type lacks its `{attribute}`"))
}

fn list<'a>(definition: &'a Value, attribute: &str) -> Result<&'a Vec<Value>> {
    definition[attribute].as_array().ok_or_else(|| lacks(attribute))
}

fn name_of(definition: &Value) -> Result<&str> {
    definition["name"].as_str().ok_or_else(|| lacks("name"))
}

impl Parser {
    fn parse(&mut self, definition: &Value, namespace: &str) -> Result<TypeId> {
        if let Value::Array(branches) = definition {
            let branches = branches.iter().map(|branch| self.parse(branch, namespace)).collect::<Result<_>>()?;
            return Ok(self.schema.add(Wire::Union(branches), Meaning::Plain));
        }
        let wire = match definition.as_str().or(definition["type"].as_str()) {
            Some("null") => Wire::Null,
            Some("boolean") => Wire::Boolean,
            Some("int") => Wire::Int,
            Some("long") => Wire::Long,
            Some("float") => Wire::Float,
            Some("double") => Wire::Double,
            Some("bytes") => Wire::Bytes,
            Some("string") => Wire::Text,
            Some("array") => Wire::Array(self.parse(&definition["items"], namespace)?),
            Some("map") => Wire::Map(self.parse(&definition["values"], namespace)?),
            Some(kind @ ("record" | "error" | "enum" | "fixed")) => return self.define(kind, definition, namespace),
            Some(name) => {
                let known = self.named.get(&full_name(name, namespace)).or(self.named.get(name));
                return known.copied().ok_or_else(|| Error::failed(format!("the type `{name}` is not defined")));
            }
            None => return self.parse(definition.get("type").ok_or_else(|| lacks("type"))?, namespace),
        };
        Ok(self.schema.add(wire, Meaning::of_avro(definition)))
    }

    /// The name comes first, since a record may contain itself.
    fn define(&mut self, kind: &str, definition: &Value, namespace: &str) -> Result<TypeId> {
        let name = full_name(name_of(definition)?, definition["namespace"].as_str().unwrap_or(namespace));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let id = self.schema.add(Wire::Null, Meaning::Plain);
        self.named.insert(name.clone(), id);
        let wire = match kind {
            "fixed" => Wire::Fixed(definition["size"].as_u64().ok_or_else(|| lacks("size"))? as usize),
            "enum" => {
                let symbols = list(definition, "symbols")?.iter().map(|symbol| symbol.as_str().map(str::to_owned));
                Wire::Enum(symbols.collect::<Option<_>>().ok_or_else(|| lacks("symbols"))?)
            }
            _ => {
                let member =
                    |field| Ok(Member { name: name_of(field)?.to_owned(), of: self.parse(&field["type"], namespace)? });
                Wire::Record(list(definition, "fields")?.iter().map(member).collect::<Result<_>>()?)
            }
        };
        self.schema.types[id] = Type::new(wire, Meaning::of_avro(definition));
        Ok(id)
    }
}
